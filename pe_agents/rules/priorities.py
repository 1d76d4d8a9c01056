"""The arithmetic of prioritised replay (Schaul et al. 2016)."""

import tensorflow as tf


def priorities(td_errors: tf.Tensor, min_priority: float) -> tf.Tensor:
    """`|δ| + ε` (section 3.3). A NaN must reach the loss's own check, and not the replay."""
    return tf.where(tf.math.is_finite(td_errors), tf.abs(td_errors), 0) + min_priority


def importance_weights(probabilities: tf.Tensor, exponent: float | tf.Tensor) -> tf.Tensor:
    """`(N P)^-β` over the batch's largest (section 3.4), in which the replay's size N cancels."""
    probabilities.shape.assert_has_rank(1)
    return (tf.reduce_min(probabilities) / probabilities) ** exponent
