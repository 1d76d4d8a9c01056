"""Layers for K heads on one torso, computed together."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from networks.base import (
    Activation,
    DenseLayer,
    Layer,
    chain,
    fan_in_uniform,
    normalized,
    serializable,
)
from networks.keras_2 import keras


@serializable
class ScaleGradient(Layer):
    """The identity, with its gradient multiplied by `scale`."""

    def __init__(self, scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.scale == 1:
            return inputs
        if inputs.dtype == tf.bfloat16:  # Whose arithmetic is slow, and which no export has.
            return tf.custom_gradient(lambda x: (x, lambda grad: self.scale * grad))(inputs)
        # A custom gradient would make every export warn when it is loaded.
        constant = tf.stop_gradient(inputs)
        return constant + self.scale * (inputs - constant)


@serializable
class HeadDense(DenseLayer):
    """A dense layer for each head: `[..., heads, features] -> [..., heads, units]`."""

    def __init__(self, units: int, activation: Activation = None, **kwargs: Any) -> None:
        super().__init__(dict(units=units, activation=activation), **kwargs)
        self.supports_masking = False
        self.units = units
        self.activation = keras.activations.get(activation)

    def build(self, input_shape: tf.TensorShape) -> None:
        heads, features = input_shape[-2:]
        self.kernel = self._weight("kernel", [heads, features, self.units], fan_in_uniform(heads))
        self.bias = self._weight("bias", [heads, self.units], "zeros")

    def _weight(self, name: str, shape: list[int], initializer: Any) -> tf.Variable:
        options = {key: x for key, x in self._options().items() if key.startswith(name)}
        options = {key.removeprefix(f"{name}_"): x for key, x in options.items()}
        return self.add_weight(name, shape, **{"initializer": initializer} | options)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        # With an ellipsis, the kernel's gradient is made for each example and then summed.
        batch = "abcde"[: inputs.shape.rank - 2]
        product = tf.einsum(f"{batch}kf,kfu->{batch}ku", inputs, self.kernel)
        return self.activation(product + self.bias)


@serializable
class Dueling(keras.layers.Layer):
    """A state's value, followed by its actions' advantages, as Q-values (Wang et al. 2016)."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        value, advantages = inputs[..., :1], inputs[..., 1:]
        return value + advantages - tf.reduce_mean(advantages, axis=-1, keepdims=True)


def separate_heads(
    first_layer: Callable[[int, str], tf.Tensor],
    num_heads: int,
    hidden_units: Sequence[int],
    num_actions: int,
    dueling: bool,
    layer_norm: bool = False,
    outputs_per_head: int = 1,
) -> tf.Tensor:
    """The Q-values of `num_heads` MLPs, for a state or for each element of a set.

    Their first layers share an input, so together they are one wide layer, whose output
    `first_layer(units, activation)` gives. The rest stays float32 under mixed precision,
    where rounded Q-values would tie.
    """
    outputs = num_actions + 1 if dueling else num_actions
    hidden_activation = "linear" if layer_norm else "relu"
    sizes = [
        *((units, hidden_activation) for units in hidden_units),
        (outputs_per_head * outputs, "linear"),
    ]
    (units, activation), *later = sizes
    x = first_layer(num_heads * units, activation)
    x = keras.layers.Reshape([*[-1] * (x.shape.rank - 2), num_heads, units], dtype="float32")(x)
    for units, activation in later:
        if layer_norm:  # With no gain or offset, which the heads would share.
            x = chain(x, normalized("relu", center=False, scale=False, dtype="float32"))
        x = HeadDense(units, activation, dtype="float32")(x)
    if outputs_per_head > 1:
        x = keras.layers.Reshape([num_heads * outputs_per_head, outputs], dtype="float32")(x)
    return Dueling(dtype="float32")(x) if dueling else x
