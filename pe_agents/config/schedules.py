"""Keras' learning-rate schedules, which here last as long as the run unless told otherwise."""

import gin
import tensorflow as tf

from networks import keras
from pe_agents.annotations import Amount, Count, Whole
from pe_agents.runtime import clock


@gin.register(module="pe_agents")
class CosineDecay(keras.optimizers.schedules.CosineDecay):
    """Falls along half a cosine.

    Args:
        decay_steps: In optimiser steps. By default it falls over the whole run.
        alpha: The share of the rate that remains at the end.
        warmup_target: If given, the rate first moves to this over `warmup_steps` optimiser steps.
    """

    def __init__(
        self,
        initial_learning_rate: Amount,
        decay_steps: Count | None = None,
        alpha: Amount = 0.0,
        name: str | None = None,
        warmup_target: Amount | None = None,
        warmup_steps: Whole = 0,
    ) -> None:
        rate = float(initial_learning_rate)
        super().__init__(rate, decay_steps or 1, alpha, name, warmup_target, warmup_steps)
        self._follows_run = decay_steps is None

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        if self._follows_run:
            rise = 0 if self.warmup_target is None else self.warmup_steps
            step = tf.cast(step, tf.float32)
            step = tf.where(step < rise, step, rise + clock.current().share_of_learning())
        return super().__call__(step)


@gin.register(module="pe_agents")
class PolynomialDecay(keras.optimizers.schedules.PolynomialDecay):
    """Falls to `end_learning_rate`: with a `power` of 1, in a straight line.

    Args:
        decay_steps: In optimiser steps. By default it falls over the whole run.
    """

    def __init__(
        self,
        initial_learning_rate: Amount,
        decay_steps: Count | None = None,
        end_learning_rate: Amount = 0.0001,
        power: Amount = 1.0,
        cycle: bool = False,
        name: str | None = None,
    ) -> None:
        rate = float(initial_learning_rate)
        super().__init__(rate, decay_steps or 1, end_learning_rate, power, cycle, name)
        self._follows_run = decay_steps is None

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return super().__call__(clock.current().share_of_learning() if self._follows_run else step)
