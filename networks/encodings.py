"""Layers that make numbers easy to learn from. Each works on the last axis."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from networks.base import Layer, serializable


@serializable
class ScaleByBounds(Layer):
    """Maps each feature from its `low` and `high` to [-1, 1].

    The bounds are kept as weights. A network that is loaded for a larger task, whose
    spaces may be wider, then still reads its inputs as it learned to.
    """

    def __init__(self, low: Sequence[float], high: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._bounds = np.array([low, high], np.float32)
        if not (self._bounds[0] < self._bounds[1]).all():
            raise ValueError(f"each low must be below its high, unlike {low} and {high}")

    def build(self, input_shape: tf.TensorShape) -> None:
        initializer = keras.initializers.Constant(self._bounds)
        self.bounds = self.add_weight(
            "bounds", self._bounds.shape, initializer=initializer, trainable=False
        )
        super().build(input_shape)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        low, high = tf.unstack(self.bounds)
        return 2 * (tf.cast(inputs, self.compute_dtype) - low) / (high - low) - 1


@serializable
class FourierFeatures(Layer):
    """Each feature x, then sin and cos of 2^k π (x + 1) / 2 for k < `frequencies`.

    A dense layer on x alone is slow to tell near values apart (Tancik et al. 2020).
    On [-1, 1], the fastest wave has 2^(frequencies - 2) periods.
    """

    def __init__(self, frequencies: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.frequencies = frequencies

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        angles = (inputs + 1) * (np.pi / 2)
        sine, cosine, features = tf.sin(angles), tf.cos(angles), [inputs]
        for _ in range(self.frequencies):
            features += [sine, cosine]
            sine, cosine = 2 * sine * cosine, 1 - 2 * sine**2  # Cheaper than another sine.
        return tf.concat(features, axis=-1)
