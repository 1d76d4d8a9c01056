"""Making a Keras optimiser's step fast."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf


def fused_step(
    optimizer: keras.optimizers.Optimizer, weights: Sequence[tf.Variable]
) -> Callable[[tf.Tensor, tf.GradientTape], None]:
    """Builds `optimizer`, and gives its step down a loss that a tape has recorded."""
    optimizer.build(weights)

    # Unfused, an optimiser makes a dozen passes over every weight.
    @tf.function(jit_compile=True, autograph=False)
    def apply(gradients: list[tf.Tensor]) -> None:
        optimizer.apply_gradients(zip(gradients, weights, strict=True))

    return lambda loss, tape: apply(list(map(tf.convert_to_tensor, tape.gradient(loss, weights))))


def copy_before_use(variables: Sequence[tf.Variable]) -> None:
    """Changes no value. Within a loop, XLA on a CPU vectorises no update made in place.

    A gather is a copy that XLA does not optimise away.
    """
    for variable in variables:
        if variable.shape.rank > 1:
            variable.assign(tf.gather(variable.read_value(), np.arange(variable.shape[0])))
