"""PPO's losses and advantages, from arrays alone."""

import tensorflow as tf

from pe_agents.rules.targets import lambda_returns


def clipped_surrogate_loss(ratio: tf.Tensor, advantage: tf.Tensor, clip: float) -> tf.Tensor:
    """Minus `min(r A, clip(r, 1 ± ε) A)`, element by element (Schulman et al. 2017, eq. 7)."""
    return -tf.minimum(ratio * advantage, tf.clip_by_value(ratio, 1 - clip, 1 + clip) * advantage)


def generalized_advantages(
    reward: tf.Tensor,
    discount: tf.Tensor,
    value: tf.Tensor,
    next_value: tf.Tensor,
    follows: tf.Tensor,
    lambda_: float,
) -> tf.Tensor:
    """GAE (Schulman et al. 2016): the λ-return less `value`. The rest is as in `lambda_returns`."""
    value.shape.assert_has_rank(2)
    return lambda_returns(reward, discount, next_value, follows, lambda_) - tf.stop_gradient(value)


def group_advantages(returns: tf.Tensor) -> tf.Tensor:
    """Each of `[groups, episodes]` as its distance from its group's mean, in deviations."""
    returns.shape.assert_has_rank(2)
    returns -= returns[:, :1]  # So that rounding sets no equal returns apart.
    centred = returns - tf.reduce_mean(returns, axis=1, keepdims=True)
    deviation = tf.sqrt(tf.reduce_mean(centred**2, axis=1, keepdims=True))
    return tf.math.divide_no_nan(centred, deviation)
