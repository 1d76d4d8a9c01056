"""Permutation-equivariant layers (Xu et al. 2024, section IV).

Each maps a set `[batch, elements, features]` of any size to `[batch, elements, units]`,
and takes a Keras mask `[batch, elements]` that is false on padding. Stacks and sums of
them are equivariant too (Theorem III.1). A mask of numbers counts each element that many
times.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record

from networks.base import Activation, DenseLayer, layer_normalization, serializable
from networks.keras_2 import keras

_ROUNDING = 1e-6


def _fill_padding(x: tf.Tensor, mask: tf.Tensor | None, value: float) -> tf.Tensor:
    if mask is None:
        return x
    return tf.where(tf.cast(mask, tf.bool)[..., None], x, tf.constant(value, x.dtype))


def _sum(x: tf.Tensor, mask: tf.Tensor | None, axis: int) -> tf.Tensor:
    if mask is not None and mask.dtype != tf.bool:
        x *= tf.cast(mask, x.dtype)[..., None]
    return tf.reduce_sum(_fill_padding(x, mask, 0), axis, keepdims=True)


def _mean(x: tf.Tensor, mask: tf.Tensor | None, axis: int) -> tf.Tensor:
    size = _sum(tf.ones_like(x[..., :1]), mask, axis)
    return _sum(x, mask, axis) / tf.where(size > 0, size, tf.ones_like(size))


def _max(x: tf.Tensor, mask: tf.Tensor | None, axis: int) -> tf.Tensor:
    lowest = x.dtype.min
    largest = _reduce_max(_fill_padding(x, mask, lowest), axis)
    return tf.where(largest > lowest, largest, tf.zeros_like(largest))  # An empty set.


def _reduce_max(x: tf.Tensor, axis: int) -> tf.Tensor:
    """`tf.reduce_max`'s own gradient is 0 / 0 where XLA computes `x` again, and rounds it anew."""

    def forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        largest = tf.reduce_max(x, axis, keepdims=True)

        def backward(upstream: tf.Tensor) -> tf.Tensor:
            ties = tf.cast(x >= largest - _ROUNDING * (1 + tf.abs(largest)), x.dtype)
            return ties / tf.maximum(tf.reduce_sum(ties, axis, keepdims=True), 1) * upstream

        return largest, backward

    if record.could_possibly_record():  # An export with a custom gradient warns when it is loaded.
        return tf.custom_gradient(forward)(x)
    return forward(x)[0]


_POOLINGS = {"mean": _mean, "max": _max, "sum": _sum}


def poolings(pooling: str | Sequence[str]) -> tuple[str, ...]:
    names = (pooling,) if isinstance(pooling, str) else tuple(pooling)
    if not names or not set(names) <= set(_POOLINGS):
        raise ValueError(f"pooling must be among {list(_POOLINGS)}, not {pooling!r}")
    return names


def pool(name: str, x: tf.Tensor, mask: tf.Tensor | None, axis: int = -2) -> tf.Tensor:
    """`[batch, elements, features] -> [batch, 1, features]`, without the padding."""
    return _POOLINGS[name](x, mask, axis)


@serializable
class Individual(DenseLayer):
    """One dense layer, shared by all elements (Xu et al. 2024, eq. 2)."""

    def __init__(
        self, units: int, activation: Activation = None, use_bias: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(dict(units=units, activation=activation, use_bias=use_bias), **kwargs)
        self.dense = self._dense(units, activation, use_bias)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.dense(inputs)


@serializable
class Pooling(DenseLayer):
    """A dense layer on the pooled set, given to every element (Xu et al. 2024, eq. 3).

    `pooling` is "mean", "max" or "sum", or several of them, which are concatenated.
    """

    def __init__(
        self,
        units: int,
        pooling: str | Sequence[str] = "mean",
        activation: Activation = None,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        arguments = dict(units=units, pooling=pooling, activation=activation, use_bias=use_bias)
        super().__init__(arguments, **kwargs)
        self.poolings = poolings(pooling)
        self.dense = self._dense(units, activation, use_bias)

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        pooled = tf.concat([pool(name, inputs, mask) for name in self.poolings], -1)
        return self.dense(pooled) + tf.zeros_like(inputs[..., :1])


@serializable
class IndividualPooling(DenseLayer):
    """The sum of an `Individual` and a `Pooling` layer (Xu et al. 2024, eq. 4)."""

    def __init__(
        self,
        units: int,
        pooling: str | Sequence[str] = "mean",
        activation: Activation = None,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        arguments = dict(units=units, pooling=pooling, activation=activation, use_bias=use_bias)
        super().__init__(arguments, **kwargs)
        self.individual = Individual(units, use_bias=use_bias, **self._options())
        self.pooling = Pooling(units, pooling, use_bias=False, **self._options())
        self.activation = keras.activations.get(activation)

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        return self.activation(self.individual(inputs) + self.pooling(inputs, mask=mask))


@serializable
class SelfAttention(DenseLayer):
    """Scaled dot-product self-attention (Xu et al. 2024, fig. 2c).

    The output has `num_heads * value_dim` units: unlike Keras' `MultiHeadAttention`,
    and like the paper's layer, it has no output projection.
    """

    def __init__(
        self,
        key_dim: int,
        value_dim: int | None = None,
        num_heads: int = 1,
        activation: Activation = None,
        use_bias: bool = False,
        **kwargs: Any,
    ) -> None:
        sizes = dict(key_dim=key_dim, value_dim=value_dim, num_heads=num_heads)
        super().__init__(dict(sizes, activation=activation, use_bias=use_bias), **kwargs)
        self.key_dim = key_dim
        self.num_heads = num_heads
        self.query = self._dense(num_heads * key_dim, use_bias=use_bias)
        self.key = self._dense(num_heads * key_dim, use_bias=use_bias)
        self.value = self._dense(num_heads * (value_dim or key_dim), use_bias=use_bias)
        self.activation = keras.activations.get(activation)

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        inputs = _fill_padding(inputs, mask, 0)
        query, key, value = (
            tf.stack(tf.split(projection(inputs), self.num_heads, axis=-1))
            for projection in (self.query, self.key, self.value)
        )
        logits = tf.matmul(query, key, transpose_b=True) / self.key_dim**0.5
        if mask is not None and mask.dtype != tf.bool:
            logits += tf.math.log(tf.cast(mask, logits.dtype))[..., None, :]
        if mask is not None:
            logits = tf.where(tf.cast(mask, tf.bool)[..., None, :], logits, logits.dtype.min)
        attended = tf.matmul(tf.nn.softmax(logits), value)
        # TFLite's converter would take `concat(unstack(...))` for a reshape, and mix the heads.
        return self.activation(tf.squeeze(tf.concat(tf.split(attended, self.num_heads), -1), 0))


@serializable
class AttentionBlock(DenseLayer):
    """Self-attention and then an MLP, each normalised before and added to its input.

    It keeps the number of features, which must be a multiple of `num_heads`.
    """

    def __init__(self, num_heads: int = 1, **kwargs: Any) -> None:
        super().__init__(dict(num_heads=num_heads), **kwargs)
        self.num_heads = num_heads

    def build(self, input_shape: tf.TensorShape) -> None:
        width = input_shape[-1]
        if width % self.num_heads:
            raise ValueError(f"{width} features cannot be split among {self.num_heads} heads")
        self.norms = [layer_normalization(dtype=self.dtype_policy) for _ in range(2)]
        self.attention = SelfAttention(
            width // self.num_heads, num_heads=self.num_heads, **self._options()
        )
        self.projection, self.hidden, self.readout = (
            self._dense(width),
            self._dense(width, "relu"),
            self._dense(width),
        )

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        x = inputs + self.projection(self.attention(self.norms[0](inputs), mask=mask))
        return x + self.readout(self.hidden(self.norms[1](x)))
