"""Inputs in standard units, whatever the user's, by statistics that a learner gathers."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from networks.base import Layer, serializable
from networks.keras_2 import keras

MEMORY = 100_000  # Statistics are of about this many of the latest examples, at a weight of 1.
MOMENTS = "count_mean_deviation"  # The name of the weight that holds them.
_CLIP = 8.0  # In deviations.
_IS_WANTED = contextvars.ContextVar("is_wanted", default=False)
# None, except within `adapt`.
_EXAMPLE_WEIGHT = contextvars.ContextVar[tf.Tensor | float | None]("example_weight", default=None)


def standardizing() -> contextlib.AbstractContextManager:
    """Networks built within scale their amounts with `Standardize`, and not by their bounds."""
    return _set_to(_IS_WANTED, True)


def is_standardizing() -> bool:
    return _IS_WANTED.get()


def adapt(network: keras.Model, observations: Any, weight: tf.Tensor | float = 1.0) -> None:
    """Adds a batch to the statistics of every `Standardize` layer in the network.

    Each example counts `weight` times. In a traced program, the rest of this forward pass is
    dropped as unused.
    """
    if any(isinstance(layer, Standardize) for layer in network.submodules):
        with _set_to(_EXAMPLE_WEIGHT, weight):
            network(observations)


@serializable
class Standardize(Layer):
    """Gives each feature on the last axis mean 0 and deviation 1, and clips it to ±8.

    All other axes share the statistics, so a set's elements stay interchangeable. Elements whose
    `mask` is 0 are padding, and add nothing. A feature that has never varied becomes 0.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32"} | kwargs)
        self.supports_masking = True

    def build(self, input_shape: tf.TensorShape) -> None:
        # One weight, since each costs a few microseconds in every call of a program.
        self.moments = self.add_weight(
            MOMENTS, [3, input_shape[-1]], initializer="zeros", trainable=False
        )

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        inputs = tf.cast(inputs, tf.float32)
        if (weight := _EXAMPLE_WEIGHT.get()) is not None:
            exists = tf.cast(tf.ones_like(inputs[..., 0]) if mask is None else mask, tf.bool)
            rows = tf.reshape(inputs, [-1, inputs.shape[-1]])
            self._add(rows, tf.reshape(exists, [-1, 1]), weight)
        _, mean, deviation = tf.unstack(self.moments)
        scale = tf.cast(deviation > 0, tf.float32) / tf.maximum(deviation, 1e-30)
        return tf.clip_by_value((inputs - mean) * scale, -_CLIP, _CLIP)

    def _add(self, rows: tf.Tensor, exists: tf.Tensor, weight: tf.Tensor | float) -> None:
        count, mean, deviation = tf.unstack(self.moments)
        # Measured from one of its own values, a constant has a deviation of exactly 0.
        # Taking the first row instead would keep XLA compiling for minutes.
        highest = tf.reduce_max(tf.where(exists, rows, rows.dtype.min), axis=0)
        size = weight * tf.reduce_sum(tf.cast(exists, tf.float32))
        origin = tf.where((count == 0) & (size > 0), highest, mean)
        offsets = tf.where(exists, rows - origin, 0)
        total = tf.minimum(count, MEMORY) + size
        shift = tf.math.divide_no_nan(weight * tf.reduce_sum(offsets, axis=0), total)
        squares = (total - size) * deviation**2 + weight * tf.reduce_sum(offsets**2, axis=0)
        variance = tf.maximum(tf.math.divide_no_nan(squares, total) - shift**2, 0)
        self.moments.assign(tf.stack([total, origin + shift, tf.sqrt(variance)]))


@contextlib.contextmanager
def _set_to(variable: contextvars.ContextVar, value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
