"""The rules that make one multi-head agent Double, Bootstrapped, Voting or Swarm DQN."""

from collections.abc import Callable

import tensorflow as tf

from pe_agents.annotations import Amount
from pe_agents.rules.cover import assign_cover
from pe_agents.rules.selection import best, for_every_head, is_chosen, value_of

Rule = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def greedy_actions(online_q: tf.Tensor, target_q: tf.Tensor) -> tf.Tensor:
    """Each head's own best action (Chourasia 2018, eq. 2.12)."""
    del target_q
    return tf.argmax(online_q, axis=-1)


def vote_actions(online_q: tf.Tensor, target_q: tf.Tensor) -> tf.Tensor:
    """For every head, the action that most heads rank first. Ties go to the higher Q."""
    online_q = tf.convert_to_tensor(online_q)
    greedy = greedy_actions(online_q, target_q)
    votes = tf.reduce_sum(tf.cast(is_chosen(greedy, online_q), tf.int32), axis=1)
    winner = best(votes > 0, votes, tf.reduce_sum(online_q, axis=1))
    return winner[:, None] + tf.zeros_like(greedy)


def swarm_actions(online_q: tf.Tensor, target_q: tf.Tensor, exact: bool = True) -> tf.Tensor:
    """Agglomerate: as few distinct actions as the heads allow (Chourasia 2018, algorithm 1).

    A head accepts every action that it values at least as highly as its target
    network's favourite (eq. 4.4). Ties between covers go to larger groups
    (Theorem 5.0.1), then to higher online values.

    Args:
        online_q: `[batch, heads, actions]`.
        target_q: `[batch, heads, actions]`.
        exact: False asks for a greedy cover at any size. Otherwise the cover is a
            smallest one within the limits of `cover.can_be_exact`, and greedy past them.

    Returns:
        `[batch, heads]` int64 actions.
    """
    online_q, target_q = tf.convert_to_tensor(online_q), tf.convert_to_tensor(target_q)
    online_q.shape.assert_has_rank(3)
    online_q.shape.assert_is_compatible_with(target_q.shape)
    if online_q.shape[1] == 1:  # Its own favourite is always acceptable.
        return greedy_actions(online_q, target_q)
    favourite = tf.argmax(target_q, axis=-1)
    accepts = online_q >= value_of(online_q, favourite)[..., None]
    return assign_cover(accepts | is_chosen(favourite, online_q), online_q, exact)


def upper_bound_actions(online_q: tf.Tensor, target_q: tf.Tensor, scale: Amount = 1.0) -> tf.Tensor:
    """For every head, the highest mean plus `scale` deviations over heads (Chen et al. 2017)."""
    del target_q
    online_q = tf.convert_to_tensor(online_q)
    playable = online_q > float("-inf")
    mean, variance = tf.nn.moments(tf.where(playable, online_q, 0), axes=1)
    return for_every_head(best(playable[:, 0], mean + scale * tf.sqrt(variance)), online_q)


def average_actions(online_q: tf.Tensor, target_q: tf.Tensor) -> tf.Tensor:
    """For every head, the action of the highest mean value."""
    del target_q
    return for_every_head(tf.argmax(tf.reduce_mean(online_q, axis=1), axis=-1), online_q)


def optimistic_actions(online_q: tf.Tensor, target_q: tf.Tensor) -> tf.Tensor:
    """For every head, the action that the most hopeful head hopes most of."""
    del target_q
    return for_every_head(tf.argmax(tf.reduce_max(online_q, axis=1), axis=-1), online_q)


def agreement_statistics(online_q: tf.Tensor, actions: tf.Tensor) -> dict[str, tf.Tensor]:
    """How much the heads differ, and what a rule's `actions` did about it; batch means."""
    greedy = greedy_actions(online_q, online_q)
    in_use = tf.reduce_any(is_chosen(actions, online_q), axis=1)
    statistics = {
        "head_disagreement": greedy != vote_actions(online_q, online_q),
        "cover_size": tf.reduce_sum(tf.cast(in_use, tf.int32), axis=-1),
        "cover_override_rate": value_of(online_q, actions) < tf.reduce_max(online_q, axis=-1),
    }
    return {name: tf.reduce_mean(tf.cast(x, tf.float32)) for name, x in statistics.items()}
