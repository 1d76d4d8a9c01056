"""Temporal-difference errors, from arrays alone."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from pe_agents.rules.selection import value_of
from pe_agents.rules.targets import td_targets

_LEAST_NOISE = 0.3  # In standard units. Without it, what is learned already would weigh most.
_MOST_LOG_NOISE = 8.0
_SURPRISE_WEIGHT = 0.4
_SMOOTHING = 0.75  # In bins, as HL-Gauss' authors advise.


class TemporalDifference(NamedTuple):
    """The two sides of a TD error, in the order that an element-wise loss takes them."""

    targets: tf.Tensor
    predictions: tf.Tensor

    @property
    def errors(self) -> tf.Tensor:
        return self.targets - self.predictions


def q_learning(
    q_values: tf.Tensor,
    action: tf.Tensor,
    reward: tf.Tensor,
    discount: tf.Tensor,
    next_target_q: tf.Tensor,
    next_actions: tf.Tensor,
) -> TemporalDifference:
    """`r + γ T_k(s', a_k)` against `Q_k(s, a)`, as `[batch, heads]`.

    Both kinds of values may have an axis of quantiles before their last, which the result keeps.

    Args:
        q_values: `[batch, heads, actions]`.
        action: `[batch]`.
        reward: `[batch]`.
        discount: `[batch]`, γ included; zero where the episode terminated.
        next_target_q: `[batch, heads, actions]`.
        next_actions: `[batch, heads]`, from a rule.
    """
    arrays = (q_values, action, reward, discount, next_target_q, next_actions)
    values_rank = max(len(q_values.shape), 3)
    for array, rank in zip(arrays, (values_rank, 1, 1, 1, values_rank, 2), strict=True):
        tf.TensorShape(array.shape).assert_has_rank(rank)
    over_quantiles = (..., *[None] * (values_rank - 3))
    action, reward, discount, next_actions = (
        x[over_quantiles] for x in (action, reward, discount, next_actions)
    )
    targets = td_targets(reward, discount, next_target_q, next_actions)
    return TemporalDifference(targets, value_of(q_values, action[:, None]))


def quantile_loss(targets: tf.Tensor, predictions: tf.Tensor, kappa: float = 1.0) -> tf.Tensor:
    """The quantile Huber loss (Dabney et al. 2018, eq. 10), from `[..., quantiles]` to `[...]`.

    It is summed over the predicted quantiles, and averaged over the targets.
    """
    count = predictions.shape[-1]
    levels = (tf.range(count, dtype=tf.float32)[:, None] + 0.5) / count
    errors = targets[..., None, :] - predictions[..., :, None]
    size = tf.abs(errors)
    near = tf.minimum(size, kappa)
    huber = near * (size - near / 2) if kappa else size
    weights = tf.where(errors < 0, 1 - levels, levels)
    return tf.reduce_sum(tf.reduce_mean(weights * huber, axis=-1), axis=-1)


def histogram_loss(targets: tf.Tensor, logits: tf.Tensor, centres: np.ndarray) -> tf.Tensor:
    """Cross-entropy with a Gaussian around each target (HL-Gauss; Farebrother et al. 2024).

    `logits` have a last axis more than `targets`, for bins with these evenly spaced `centres`.
    A target beyond them counts as the outermost.
    """
    deviation = _SMOOTHING * (centres[1] - centres[0])
    distances = centres - tf.clip_by_value(targets, centres[0], centres[-1])[..., None]
    labels = tf.nn.softmax(-0.5 * tf.square(distances / deviation))
    return tf.nn.softmax_cross_entropy_with_logits(labels, logits)


def noise_weighted_loss(losses: tf.Tensor, errors: tf.Tensor, log_noise: tf.Tensor) -> tf.Tensor:
    """Each loss over the size that its state's errors usually have, plus the loss of that size.

    Returns that chance decides then take little of the network's effort (compare Mai et al.
    2022). No weight depends on its own error, so the values that are learned are still means.
    """
    noise = _LEAST_NOISE + tf.exp(tf.minimum(log_noise, _MOST_LOG_NOISE))
    # The negative log-likelihood of a Laplace distribution, shifted to stay positive.
    surprise = tf.stop_gradient(tf.abs(errors)) / noise + tf.math.log(noise / _LEAST_NOISE)
    return losses / tf.stop_gradient(noise) + _SURPRISE_WEIGHT * surprise


def mean_error_of_heads(errors: tf.Tensor, learns: tf.Tensor) -> tf.Tensor:
    """`[batch]`: the mean size of `errors [batch, heads]`, over the heads that learn from each."""
    total = tf.reduce_sum(tf.where(learns, tf.abs(errors), 0), axis=1)
    return tf.math.divide_no_nan(total, tf.reduce_sum(tf.cast(learns, total.dtype), axis=1))
