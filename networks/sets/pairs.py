"""Layers on the pairs of two sets, `[batch, first, second, features]` (Hartford et al. 2018).

Each is equivariant in either set, and takes any two sizes. The Keras mask `[batch, first, second]`
counts each pair, and is 0 where either element is padding.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from networks.base import DenseLayer, Layer, serializable
from networks.equivariant import pool, poolings
from networks.keras_2 import keras


@serializable
class Pairs(DenseLayer):
    """`[a set, its counts, another set, its counts]` -> a dense layer on each pair of elements.

    Args:
        set_names: What the observation calls the two, for an export's messages.
    """

    def __init__(self, units: int, set_names: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(dict(units=units, set_names=list(set_names)), **kwargs)
        self.set_names = tuple(set_names)
        self.first, self.second = self._dense(units), self._dense(units, use_bias=False)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return self.first(inputs[0])[:, :, None] + self.second(inputs[2])[:, None]

    def compute_mask(self, inputs: Sequence[tf.Tensor], mask: Any = None) -> tf.Tensor:
        return _pair_counts(inputs[1], inputs[3])


@serializable
class Gaps(Layer):
    """`[a set, another]` -> for each pair, distances between learned mixes of their numbers.

    Each begins as the distance between one number of each, such as two coordinates. A dense layer
    alone is very slow to find those.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = False
        self.units = units

    def build(self, input_shape: Sequence[tf.TensorShape]) -> None:
        widths = [shape[-1] for shape in input_shape]
        # Numbers in like places come first, since there may be more pairs than units.
        pairs = sorted(np.ndindex(*widths), key=lambda x: abs(x[0] - x[1]))
        picks = np.resize(pairs, [self.units, 2]).T
        self.kernels = [
            self.add_weight(
                name,
                [width, self.units],
                initializer=keras.initializers.Constant(np.eye(width)[:, x]),
            )
            for name, width, x in zip(("first", "second"), widths, picks, strict=True)
        ]
        super().build(input_shape)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        first, second = (
            tf.einsum("bnf,fu->bnu", *x) for x in zip(inputs, self.kernels, strict=True)
        )
        return tf.abs(first[:, :, None] - second[:, None])


@serializable
class PairCounts(keras.layers.Layer):
    """Two sets' counts -> `[batch, first, second]`."""

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return _pair_counts(*inputs)


@serializable
class PairPooling(DenseLayer):
    """Adds to each pair a ReLU layer on itself, its pooled row and its pooled column."""

    def __init__(self, pooling: str | Sequence[str] = "max", **kwargs: Any) -> None:
        super().__init__(dict(pooling=pooling), **kwargs)
        self.poolings = poolings(pooling)

    def build(self, input_shape: tf.TensorShape) -> None:
        self.own = self._dense(input_shape[-1])
        self.row, self.column = (self._dense(input_shape[-1], use_bias=False) for _ in range(2))

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        row, column = (
            tf.concat([pool(name, inputs, mask, axis) for name in self.poolings], axis=-1)
            for axis in (2, 1)
        )
        return inputs + tf.nn.relu(self.own(inputs) + self.row(row) + self.column(column))


@serializable
class PairsAsSet(keras.layers.Layer):
    """`[pairs, their counts]` -> `[a set, its counts]`, row by row."""

    def call(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        pairs, counts = inputs
        batch = tf.shape(pairs)[0]
        return [tf.reshape(pairs, [batch, -1, pairs.shape[-1]]), tf.reshape(counts, [batch, -1])]


def _pair_counts(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.cast(first, tf.float32)[:, :, None] * tf.cast(second, tf.float32)[:, None]
