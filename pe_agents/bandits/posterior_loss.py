"""The arithmetic of `PosteriorBackup`, from arrays alone."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from networks.sets.posterior import posterior
from pe_agents.rules.selection import value_of


class Candidates(NamedTuple):
    """The arms of each state that are backed up, best first. Both are `[batch, arms]`."""

    arms: tf.Tensor
    exists: tf.Tensor  # False once a state has run out of distinct arms.


class GapErrors(NamedTuple):
    """TD errors, split into the best arm's and those of the other arms' advantages over it."""

    value: tf.Tensor  # [batch, heads], for each round left.
    advantage: tf.Tensor  # [batch, arms, heads]
    predicted_advantage: tf.Tensor  # [batch, arms, heads]


def best_distinct_arms(state: tf.Tensor, q_values: tf.Tensor, count: int) -> Candidates:
    """Arms with different records, by `q_values [batch, all arms]`."""
    left, arms, exists = state[..., 0] >= 0, [], []
    for _ in range(count):
        exists.append(tf.reduce_any(left, axis=1))
        arms.append(tf.argmax(tf.where(left, q_values, float("-inf")), axis=1))
        record = tf.gather(state, arms[-1][:, None], batch_dims=1)
        left &= tf.reduce_any(state != record, axis=-1)
    return Candidates(tf.stack(arms, axis=1), tf.stack(exists, axis=1))


def successors(state: tf.Tensor, arms: tf.Tensor) -> tf.Tensor:
    """`[batch × arms × 2, all arms, 3]`: the state after each arm loses, and after it wins."""
    is_played = tf.one_hot(arms, state.shape[1])[:, :, None, :, None]
    outcomes = tf.constant([[1.0, 0, 0], [1, 1, 0]])[:, None]
    before = state[:, None, None]
    after = tf.where(before[..., :1] < 0, before, before + is_played * outcomes - [0, 0, 1])
    return tf.reshape(after, [-1, *state.shape[1:]])


def gap_errors(
    state: tf.Tensor,
    q_values: tf.Tensor,
    candidates: Candidates,
    next_target_q: tf.Tensor,
    next_actions: tf.Tensor,
    prior: Sequence[float],
    commute: bool,
) -> GapErrors:
    """Backs each candidate up over a loss and a win, weighted by its posterior.

    Args:
        state: `[batch, all arms, 3]`.
        q_values: `[batch, heads, all arms]`.
        next_target_q: `[successors, heads, all arms]`, in the order of `successors`.
        next_actions: `[successors, heads]`, from a rule.
    """
    for array, rank in ((state, 3), (q_values, 3), (next_target_q, 3), (next_actions, 2)):
        array.shape.assert_has_rank(rank)
    arms, exists = candidates.arms, candidates.exists[..., None]
    chance = tf.gather(posterior(state, prior)[0], arms, batch_dims=1)  # [batch, arms, 1]
    rounds = state[:, :1, 2:]
    next_value = value_of(next_target_q, next_actions)

    def expected(x: tf.Tensor) -> tf.Tensor:
        """From a row for each successor to `[batch, arms, ...]`; zero after the last round."""
        lost, won = tf.unstack(tf.reshape(x, [-1, arms.shape[1], 2, *x.shape[1:]]), axis=2)
        spare_axes = (..., *[None] * (x.shape.rank - 2))
        mean = (1 - chance[spare_axes]) * lost + chance[spare_axes] * won
        return tf.where(rounds[spare_axes] > 1, mean, 0)

    targets = 2 * chance - 1 + expected(next_value)  # [batch, arms, heads]
    advantages = targets - targets[:, :1]
    if commute:
        # [batch, first arm, heads, second arm]
        after = tf.gather(
            expected(next_target_q - next_value[..., None]), arms, axis=3, batch_dims=1
        )
        commuted = tf.transpose(after[:, 0], [0, 2, 1]) - after[..., 0]
        advantages = tf.where(rounds > 1, commuted, advantages)

    values = tf.transpose(tf.gather(q_values, arms, axis=2, batch_dims=1), [0, 2, 1])
    value_errors = (values[:, 0] - tf.stop_gradient(targets[:, 0])) / rounds[:, 0]
    predicted = tf.where(exists, values - values[:, :1], 0)
    errors = predicted - tf.where(exists, tf.stop_gradient(advantages), 0)
    return GapErrors(value_errors, errors, predicted)


def gap_loss(errors: GapErrors, gap_weight: float, small_gap: float | None) -> tf.Tensor:
    """`[batch, heads]`: the squared errors, with those of small gaps counting most."""
    weights = gap_weight
    if small_gap:
        weights /= 1 + tf.abs(tf.stop_gradient(errors.predicted_advantage)) / small_gap
    return errors.value**2 + tf.reduce_sum(weights * errors.advantage**2, axis=1)
