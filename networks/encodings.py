"""Layers that make numbers easy to learn from. Each works on the last axis.

They compute in float32 under mixed precision too: bfloat16 cannot tell 1000 from 1001.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from networks.base import Layer, serializable
from networks.keras_2 import keras


@serializable
class ScaleByBounds(Layer):
    """Maps each feature from its `low` and `high` to `lowest` and 1.

    With `as_weights`, the bounds are stored with the network. Loaded for a larger task, whose
    spaces may be wider, it then still reads its inputs as it learned to.
    """

    def __init__(
        self,
        low: Sequence[float],
        high: Sequence[float],
        lowest: float = -1.0,
        as_weights: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32"} | kwargs)
        self.bounds, self.lowest, self.as_weights = np.array([low, high], float), lowest, as_weights
        if not (self.bounds[0] < self.bounds[1]).all():
            raise ValueError(f"each low must be below its high, unlike {low} and {high}")

    @classmethod
    def where(
        cls, wanted: np.ndarray, low: np.ndarray, high: np.ndarray, lowest: float, as_weights: bool
    ) -> "ScaleByBounds":
        """Leaves the other features as they are."""
        low, high = np.where(wanted, low, lowest), np.where(wanted, high, 1)
        return cls(low.tolist(), high.tolist(), lowest, as_weights)

    def build(self, input_shape: tf.TensorShape) -> None:
        if self.as_weights:
            initializer = keras.initializers.Constant(self.bounds)
            self.bounds = self.add_weight(
                "bounds", self.bounds.shape, initializer=initializer, trainable=False
            )
        super().build(input_shape)

    def origin_and_scale(self) -> tuple[Any, Any]:
        low, high = self.bounds[0], self.bounds[1]
        unit = (high - low) / (1 - self.lowest)
        return low - self.lowest * unit, 1 / unit

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        origin, scale = self.origin_and_scale()
        return (tf.cast(inputs, self.compute_dtype) - origin) * scale


@serializable
class CountFrom(keras.layers.Layer):
    """Subtracts `first`. Keras does not reliably save an operation that is in no layer."""

    def __init__(self, first: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.first = first

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs - tf.constant(np.array(self.first), inputs.dtype)


@serializable
class OneHot(keras.layers.Layer):
    """On a new last axis. XLA would compile Keras' `CategoryEncoding` anew for every batch."""

    def __init__(self, depth: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.depth = depth

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(inputs, self.depth)


@serializable
class Labels(OneHot):
    """One-hots of the labels from 1 to `depth`, which stands for higher ones too. 0 has none."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return super().call(tf.minimum(tf.cast(inputs, tf.int32), self.depth) - 1)


@serializable
class FourierFeatures(Layer):
    """For each feature x: itself, then sin and cos of 2^k π (x + 1) / 2 for k < `frequencies`.

    A dense layer on x alone is slow to tell near values apart (Tancik et al. 2020).
    On [-1, 1], the fastest wave has 2^(frequencies - 2) periods.
    """

    def __init__(self, frequencies: int, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32"} | kwargs)
        self.frequencies = frequencies

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        rates = np.repeat(2.0 ** np.arange(self.frequencies) / 4, 2)
        phases = rates + np.tile([0, 0.25], self.frequencies)
        # One expression for all columns, since XLA on a CPU vectorises no concatenation.
        x = inputs[..., None] * np.append(1, rates) + np.append(0, phases)
        columns = tf.where(np.arange(x.shape[-1]) > 0, _sine(x), x)
        width = inputs.shape[-1] * x.shape[-1]
        return tf.reshape(columns, tf.concat([tf.shape(inputs)[:-1], [width]], axis=0))


def _sine(turns: tf.Tensor) -> tf.Tensor:
    """sin(2π turns) to within 0.002. `tf.sin` would take most of a small network's time."""
    turns -= tf.floor(turns + 0.5)
    parabola = 8 * turns * (1 - 2 * tf.abs(turns))
    return parabola * (0.775 + 0.225 * tf.abs(parabola))
