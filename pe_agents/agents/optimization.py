"""Making a Keras optimiser's step fast."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf

from pe_agents import xla

Optimizer: TypeAlias = keras.optimizers.Optimizer | keras.optimizers.legacy.Optimizer


def build(optimizer: Optimizer, weights: Sequence[tf.Variable]) -> None:
    """Makes its variables now: a checkpoint may be read before the first step."""
    if isinstance(optimizer, keras.optimizers.legacy.Optimizer):
        optimizer._create_all_weights(weights)  # It has no public way.
    else:
        optimizer.jit_compile &= xla.is_allowed()  # Keras turns it on where there is a GPU.
        optimizer.build(weights)


def fused_step(
    optimizer: Optimizer, weights: Sequence[tf.Variable]
) -> Callable[[tf.Tensor, tf.GradientTape], None]:
    """Builds `optimizer`, and gives its step down a loss that a tape has recorded."""
    build(optimizer, weights)

    # Unfused, an optimiser makes a dozen passes over every weight.
    @xla.compiled
    def apply(gradients: list[tf.Tensor]) -> None:
        optimizer.apply_gradients(zip(gradients, weights, strict=True))

    return lambda loss, tape: apply(list(map(tf.convert_to_tensor, tape.gradient(loss, weights))))


def copy_before_use(optimizer: Optimizer) -> None:
    """Changes no value. Within a loop, XLA on a CPU vectorises no update made in place.

    A gather is a copy that XLA does not optimise away.
    """
    for variable in optimizer.variables():  # A list that can be called, or a legacy method.
        if variable.shape.rank > 1:
            variable.assign(tf.gather(variable.read_value(), np.arange(variable.shape[0])))
