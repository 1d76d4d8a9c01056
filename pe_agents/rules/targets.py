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
