"""Heads that predict each value as a histogram, and so learn by classification.

The bins are equally wide in the symlog of a value, `sign(v) ln(1 + |v|)`, and lie evenly around 0.
So more bins reach further: 40 hold values within about ±70, and 64 within ±1,000.
"""

import numpy as np
import tensorflow as tf

from networks.base import serializable
from networks.keras_2 import keras

_BIN_WIDTH = 0.22
_PRIOR_SLOPE = 1.5  # Logits fall away from 0, or far bins would make a new network's values noisy.


def centres(bins: int) -> np.ndarray:
    """As symlogs."""
    return _BIN_WIDTH * (np.arange(bins, dtype=np.float32) - (bins - 1) / 2)


def symlog(values: tf.Tensor) -> tf.Tensor:
    return tf.sign(values) * tf.math.log1p(tf.abs(values))


def with_values(bin_logits: tf.Tensor) -> dict[str, tf.Tensor]:
    """A network's `bin_logits [batch, heads, actions, bins]`, and the Q-values that they give."""
    logits, q_values = HistogramValues(dtype="float32")(bin_logits)
    return {"q_values": q_values, "bin_logits": logits}


@serializable
class HistogramValues(keras.layers.Layer):
    """Gives the logits with a bias towards 0, and the value of each histogram's mean symlog."""

    def call(self, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        symlogs = centres(inputs.shape[-1])
        logits = tf.nn.bias_add(inputs, -_PRIOR_SLOPE * np.abs(symlogs))
        mean = tf.tensordot(tf.nn.softmax(logits), symlogs, axes=1)
        return logits, tf.exp(tf.nn.relu(mean)) - tf.exp(tf.nn.relu(-mean))


@serializable
class DuelingLogits(keras.layers.Layer):
    """`Dueling` for each bin of `[..., 1 + actions, bins]`, as a product, which is far faster."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        actions = inputs.shape[-2] - 1
        mixing = np.hstack([np.ones([actions, 1]), np.eye(actions) - 1 / actions])
        return tf.constant(mixing, inputs.dtype) @ inputs
