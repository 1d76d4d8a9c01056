"""Temporal-difference targets."""

import tensorflow as tf

from pe_agents.rules.selection import value_of


def td_targets(
    reward: tf.Tensor, discount: tf.Tensor, next_target_q: tf.Tensor, next_actions: tf.Tensor
) -> tf.Tensor:
    """`r + γ T_k(s', a_k)` for each head k (Chourasia 2018, algorithm 1).

    Args:
        reward: `[batch]`.
        discount: `[batch]`, γ included; zero where the episode terminated.
        next_target_q: `[batch, heads, actions]`.
        next_actions: `[batch, heads]`, from a rule.

    Returns:
        `[batch, heads]`, without a gradient.
    """
    # A terminal state may have no playable action, and so the value -inf.
    future = tf.math.multiply_no_nan(value_of(next_target_q, next_actions), discount[:, None])
    return tf.stop_gradient(reward[:, None] + future)


def lambda_returns(
    reward: tf.Tensor,
    discount: tf.Tensor,
    next_value: tf.Tensor,
    follows: tf.Tensor,
    lambda_: float,
) -> tf.Tensor:
    """Peng's Q(λ): `G_t = r_t + γ ((1 − λ) V(s_{t+1}) + λ G_{t+1})`, all `[batch, time]`.

    A step with no successor, at a time limit or the rollout's end, takes all of `V`.

    Args:
        discount: γ included; zero where the episode terminated.
        next_value: Of the state that each step led to.
        follows: Whether each step goes on from the one before, in the same episode.
    """
    for array in (reward, discount, next_value, follows):
        array.shape.assert_has_rank(2)
    has_successor = tf.pad(follows[:, 1:], [[0, 0], [0, 1]])
    trace = tf.where(has_successor, lambda_ * discount, 0)
    # A terminal state may have no playable action, and so the value -inf.
    own_part = reward + tf.math.multiply_no_nan(next_value, discount - trace)
    returns = tf.scan(
        lambda later, step: step[0] + step[1] * later,
        (tf.transpose(own_part), tf.transpose(trace)),
        tf.zeros_like(reward[:, 0]),
        reverse=True,
    )
    return tf.stop_gradient(tf.transpose(returns))
