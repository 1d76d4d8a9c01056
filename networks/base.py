"""What all of the project's layers share: initial weights and serialisation."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from networks.keras_2 import keras, refuse_keras_3, refuse_keras_3_callers

# Saved models name their layers by this package, so it never changes.
serializable = keras.saving.register_keras_serializable(package="pe_agents")

Activation = str | Callable[[tf.Tensor], tf.Tensor] | None
_DENSE_OPTIONS = [
    f"{weight}_{option}"
    for weight in ("kernel", "bias")
    for option in ("initializer", "regularizer", "constraint")
]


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
            return self._on_rows(inputs) if inputs.shape.rank > 2 else super().call(inputs)
        # oneDNN would fuse a sum in bfloat16 with the product, into a kernel half as fast.
        product = tf.cast(tf.cast(inputs, tf.bfloat16) @ self.kernel, tf.float32)
        return tf.cast(self.activation(product + tf.cast(self.bias, tf.float32)), tf.bfloat16)

    def _on_rows(self, inputs: tf.Tensor) -> tf.Tensor:
        """Keras' `tensordot` gives the same, but is slow to trace: it makes some thirty ops."""
        rows = tf.reshape(tf.cast(inputs, self.compute_dtype), [-1, inputs.shape[-1]])
        shape = tf.concat([tf.shape(inputs)[:-1], [self.units]], 0)
        product = tf.reshape(rows @ self.kernel, shape)
        product.set_shape([*inputs.shape[:-1], self.units])
        return self.activation(product + self.bias if self.use_bias else product)


@serializable
class Conv2D(keras.layers.Conv2D):
    """Adds a bfloat16 bias as `Dense` does. Only training needs it, and it is slower."""

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if self.compute_dtype != "bfloat16" or not self.use_bias or not training:
            return super().call(inputs)
        return self.activation(self.convolution_op(inputs, self.kernel) + self.bias)


@serializable
def elu(x: tf.Tensor) -> tf.Tensor:
    """XLA on a CPU does not vectorise `tf.nn.elu`, which then takes half a small network's time."""
    return tf.where(x > 0, x, tf.exp(tf.where(x > 0, tf.zeros_like(x), x)) - 1)


def dense(units: int, activation: Activation = None, use_bias: bool = True) -> Dense:
    return Dense(units, activation, use_bias=use_bias, kernel_initializer=fan_in_uniform())


def hidden_layers(
    make: Callable[..., keras.layers.Layer],
    sizes: Iterable[Any],
    activation: Activation,
    layer_norm: bool,
) -> list[keras.layers.Layer]:
    """`make(size, activation=...)` for each size, normalised before the activation if asked."""
    if not layer_norm:
        return [make(size, activation=activation) for size in sizes]
    return [x for size in sizes for x in (make(size, activation=None), *normalized(activation))]


def layer_normalization(**options: Any) -> keras.layers.Layer:
    # With an ε this small, Keras avoids a fused kernel that cannot take sets of any size.
    return keras.layers.LayerNormalization(epsilon=1e-6, **options)


def normalized(activation: Activation, **options: Any) -> list[keras.layers.Layer]:
    norm = layer_normalization(**options)
    return [norm, keras.layers.Activation(activation, dtype=norm.dtype_policy)]


def chain(x: tf.Tensor, layers: Iterable[keras.layers.Layer]) -> tf.Tensor:
    for layer in layers:
        x = layer(x)
    return x


class Layer(keras.layers.Layer):
    """A layer that hands a padding mask on to the next.

    Keras derives `get_config` from the constructor's arguments.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if not self.built:
            refuse_keras_3(*tf.nest.flatten(inputs))
            refuse_keras_3_callers()
        return super().__call__(*inputs, **options)


class DenseLayer(Layer):
    """A layer made of `Dense` ones. It takes their options, and saves any activation."""

    def __init__(self, arguments: dict[str, Any], **kwargs: Any) -> None:
        """`arguments` are the subclass's own."""
        options = {name: kwargs.pop(name) for name in _DENSE_OPTIONS if name in kwargs}
        super().__init__(**kwargs)
        self._arguments = lambda: arguments | options  # Keras would track a layer among them.

    def _dense(self, units: int, activation: Activation = None, use_bias: bool = True) -> Dense:
        options = {"kernel_initializer": fan_in_uniform(), **self._options()}
        return Dense(units, activation, use_bias, **options)

    def _options(self) -> dict[str, Any]:
        """For the layers within."""
        options = {name: x for name, x in self._arguments().items() if name in _DENSE_OPTIONS}
        return {"dtype": self.dtype_policy, **options}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | keras.saving.serialize_keras_object(self._arguments())

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "DenseLayer":
        return cls(**keras.saving.deserialize_keras_object(config))
