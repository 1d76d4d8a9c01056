"""What all of the project's layers share: initial weights and serialisation."""

from typing import Any

import keras
import tensorflow as tf

# Saved models name their layers by this package, so it never changes.
serializable = keras.saving.register_keras_serializable(package="pe_agents")


def fan_in_uniform(stacked: int = 1) -> keras.initializers.Initializer:
    """Uniform in ±1/√fan-in, for `stacked` kernels along a leading axis.

    Each weight needs an instance of its own: one instance repeats its values.
    """
    return keras.initializers.VarianceScaling(stacked / 3, "fan_in", "uniform")


@serializable
class Dense(keras.layers.Dense):
    """Adds a bfloat16 bias with `+`: on a CPU, `tf.nn.bias_add` sums its gradient in
    bfloat16 too, where 256 + 1 is 256.
    """

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.compute_dtype != "bfloat16" or not self.use_bias:
            return super().call(inputs)
        return self.activation(tf.cast(inputs, tf.bfloat16) @ self.kernel + self.bias)


@serializable
class Conv2D(keras.layers.Conv2D):
    """Adds a bfloat16 bias as `Dense` does. Only training needs it, and it is slower."""

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if self.compute_dtype != "bfloat16" or not self.use_bias or not training:
            return super().call(inputs)
        return self.activation(self.convolution_op(inputs, self.kernel) + self.bias)


def dense(units: int, activation: str | None = None, use_bias: bool = True) -> Dense:
    return Dense(units, activation, use_bias=use_bias, kernel_initializer=fan_in_uniform())


class Layer(keras.layers.Layer):
    """A layer that hands a padding mask on to the next.

    Keras derives `get_config` from the constructor's arguments.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
