"""Picking along the last axis.

XLA may compute one tensor twice and round it differently, so that a float does not equal itself.
Whatever is picked by comparing floats must therefore be picked by its index too.
"""

import tensorflow as tf


def best(candidates: tf.Tensor, *keys: tf.Tensor) -> tf.Tensor:
    """The index of the candidate with the highest first key, then second key, and so on."""
    for key in keys:
        candidates &= is_highest(tf.where(candidates, key, key.dtype.min))
    return tf.argmax(tf.cast(candidates, tf.float32), axis=-1)  # No GPU kernel takes int32.


def is_highest(values: tf.Tensor) -> tf.Tensor:
    """True at least once along the last axis."""
    found = values >= tf.reduce_max(values, axis=-1, keepdims=True)
    return found | is_chosen(tf.argmax(values, -1), values) if values.dtype.is_floating else found


def is_chosen(actions: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """`actions [...]` as booleans `[..., actions]`, with as many actions as `like`."""
    return tf.range(tf.shape(like, actions.dtype)[-1]) == actions[..., None]


def value_of(q_values: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """Picks `actions [...]`, which may broadcast, from `q_values [..., actions]`."""
    chosen = tf.where(is_chosen(actions, q_values), q_values, tf.zeros_like(q_values))
    return tf.reduce_sum(chosen, axis=-1)


def for_every_head(action: tf.Tensor, q_values: tf.Tensor) -> tf.Tensor:
    """`[batch] -> [batch, heads]`."""
    return tf.broadcast_to(action[:, None], tf.shape(q_values)[:2])


def mean_best_value(q_values: tf.Tensor) -> tf.Tensor:
    """Over states and heads, for the logs."""
    return tf.reduce_mean(tf.reduce_max(tf.cast(q_values, tf.float32), axis=-1))
