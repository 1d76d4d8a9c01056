"""Action masks, which travel inside Q-values."""

from collections.abc import Sequence

import tensorflow as tf

from networks.base import serializable
from networks.keras_2 import keras


def mask_actions(q_values: tf.Tensor, playable: tf.Tensor) -> tf.Tensor:
    """`[batch, heads, actions]`, with `-inf` where `playable [batch, actions]` is false."""
    # A state with no action ends an episode, and DqnAgent multiplies its value by zero.
    is_empty = ~tf.reduce_any(playable, axis=-1, keepdims=True)
    return tf.where((playable | is_empty)[:, None, :], q_values, float("-inf"))


@serializable
class MaskActions(keras.layers.Layer):
    """`[Q-values, a mask of any type]` -> masked Q-values."""

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return mask_actions(inputs[0], tf.cast(inputs[1], tf.bool))
