"""Several choices as one, for learners that value whole actions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import Transition

from networks import keras
from networks.base import serializable
from pe_agents import limits
from pe_agents.errors import ConfigError
from pe_agents.runtime.actions import ActionLayout


class JointActions:
    """Numbers the combinations of options, with the last choice changing fastest.

    An action that is one choice is its own number.

    Attributes:
        spec: Of such a number.
    """

    def __init__(self, action_spec: tensor_spec.BoundedTensorSpec) -> None:
        if np.any(action_spec.minimum) or not action_spec.dtype.is_integer:
            raise ConfigError(f"actions must be whole numbers that count from 0, not {action_spec}")
        self.layout = ActionLayout.of(action_spec)
        self.count = math.prod(self.layout.sizes.ravel().tolist())
        if self.count > limits.JOINT_ACTIONS and not self.layout.is_single:
            raise ConfigError(
                f"a Q-learner values every combination of the {self.layout.sizes.size:,} choices, "
                f"and there are over {limits.JOINT_ACTIONS:,}: use PPO, as in ppo/gym.gin"
            )
        self.spec = tensor_spec.BoundedTensorSpec(
            [], action_spec.dtype, 0, self.count - 1, action_spec.name
        )

    def action(self, number: tf.Tensor) -> tf.Tensor:
        if self.layout.is_single:
            return number
        table = self._options().reshape(-1, *self.layout.sizes.shape)
        return tf.gather(tf.constant(table, number.dtype), number)

    def numbered(self, steps: Transition) -> Transition:
        """With each action's number in its place."""
        if self.layout.is_single:
            return steps
        sizes, step = self.layout.sizes, steps.action_step
        strides = (self.count // np.cumprod(sizes)).reshape(sizes.shape)
        number = tf.reduce_sum(step.action * strides, axis=list(range(-sizes.ndim, 0)))
        return steps._replace(action_step=step._replace(action=number))

    def mask(self, mask: tf.Tensor) -> tf.Tensor:
        """From a Keras input with an entry for each option, to one for each combination."""
        if self.layout.is_single:
            return mask
        return AllAllowed((self.layout.starts + self._options()).tolist(), dtype="float32")(mask)

    def _options(self) -> np.ndarray:
        """`[combinations, choices]`."""
        sizes = self.layout.sizes.ravel()
        return np.arange(self.count)[:, None] // (self.count // np.cumprod(sizes)) % sizes


@serializable
class AllAllowed(keras.layers.Layer):
    """For each list of places, whether a mask allows them all."""

    def __init__(self, places: Sequence[Sequence[int]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._places = np.array(places)

    def call(self, mask: tf.Tensor) -> tf.Tensor:
        return tf.reduce_min(tf.gather(tf.cast(mask, tf.float32), self._places, axis=1), axis=-1)
