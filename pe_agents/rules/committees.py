"""Heads as voters who elect a committee of actions (Chourasia and Singla 2019)."""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pe_agents.annotations import Share, checked
from pe_agents.rules.selection import best, for_every_head, is_chosen
from pe_agents.rules.stateful import StatefulRule
from pe_agents.runtime import xla

# Each head's ranking `[batch, heads, actions]`, the committee `[batch, 1, actions]` and the
# number of playable actions `[batch, 1, 1]` -> each head's satisfaction if each action joins.
# Rank 0 is a head's favourite, and 1 is the most satisfaction that one action can give.
Satisfaction = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]


def sntv(ranks: tf.Tensor, members: tf.Tensor, playable: tf.Tensor) -> tf.Tensor:
    """Single non-transferable vote: a head is satisfied if its favourite is in."""
    return _with_each_added(tf.cast(ranks == 0, tf.float32), members)


def bloc(ranks: tf.Tensor, members: tf.Tensor, playable: tf.Tensor) -> tf.Tensor:
    """A head counts the members among as many of its favourites as the committee has seats."""
    seats = tf.reduce_sum(members, axis=-1, keepdims=True) + 1
    return _with_each_added(tf.cast(ranks < seats, tf.float32), members)


def borda(ranks: tf.Tensor, members: tf.Tensor, playable: tf.Tensor) -> tf.Tensor:
    """A head adds up the members' points, which fall evenly with their rank."""
    return _with_each_added(1 - ranks / playable, members)


def chamberlin_courant(ranks: tf.Tensor, members: tf.Tensor, playable: tf.Tensor) -> tf.Tensor:
    """A head counts only the points of the member that it likes best."""
    points = 1 - ranks / playable
    return tf.maximum(points, tf.reduce_max(points * members, axis=-1, keepdims=True))


def _with_each_added(points: tf.Tensor, members: tf.Tensor) -> tf.Tensor:
    return points + tf.reduce_sum(points * members, axis=-1, keepdims=True)


@checked
@dataclasses.dataclass(frozen=True)
class Committee(StatefulRule):
    """Plays a member at random. Ties go by an order of actions that each episode draws.

    Attributes:
        threshold: Actions are elected greedily until the heads' mean satisfaction reaches
            this. At 0 there is one: the winner of a majority or a rank vote.
    """

    satisfaction: Satisfaction = sntv
    threshold: Share = 1.0

    def __call__(self, online_q: tf.Tensor, target_q: tf.Tensor) -> tf.Tensor:
        """The first to be elected. Ties go to the higher Q."""
        online_q = tf.convert_to_tensor(online_q)
        first = dataclasses.replace(self, threshold=0).elect(online_q, tf.reduce_sum(online_q, 1))
        return for_every_head(best(first), online_q)

    def state_spec(self, num_heads: int, num_actions: int) -> tf.TensorSpec:
        return tf.TensorSpec([num_actions], tf.float32, "precedence")

    def initial_state(self, spec: tf.TensorSpec, rng: tf.random.Generator) -> tf.Tensor:
        return rng.uniform(spec.shape)

    def act(
        self, online_q: tf.Tensor, target_q: tf.Tensor, state: tf.Tensor, rng: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor]:
        members = self.elect(online_q, state)
        action = best(members, rng.uniform(tf.shape(members)))
        return for_every_head(action, online_q), state

    def elect(self, q_values: tf.Tensor, precedence: tf.Tensor) -> tf.Tensor:
        """`[batch, actions]`: which are members. Among equals, a higher `precedence` wins."""
        ranks = _ranks(q_values, precedence)
        playable = q_values[:, 0] > float("-inf")
        count = tf.reduce_sum(tf.cast(playable, tf.float32), axis=-1)[:, None, None]

        def add(members: tf.Tensor, is_open: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            seated = tf.cast(members, tf.float32)[:, None]
            scores = tf.reduce_mean(self.satisfaction(ranks, seated, count), axis=1)
            scores = tf.round(scores * _RESOLUTION)  # So that rounding errors break no tie.
            candidates = playable & ~members
            joins = is_chosen(best(candidates, scores, precedence), members) & is_open[:, None]
            is_short = joins & (scores < round(self.threshold * _RESOLUTION))
            is_open = tf.reduce_any(is_short, -1) & tf.reduce_any(candidates & ~joins, -1)
            return members | joins, is_open

        return xla.repeat_while(
            lambda _, is_open: tf.reduce_any(is_open),
            add,
            (tf.zeros_like(playable), tf.ones_like(playable[:, 0])),
            most=1 if self.threshold == 0 else q_values.shape[-1] if _are_few(q_values) else None,
        )[0]


_RESOLUTION = 2**16
_FEW_ACTIONS = 128  # Up to here, comparing all pairs beats sorting, and a GPU unrolls the election.


def _ranks(q_values: tf.Tensor, precedence: tf.Tensor) -> tf.Tensor:
    """How many actions each head prefers to each."""
    if _are_few(q_values):
        own, other = q_values[..., :, None], q_values[..., None, :]
        precedes = precedence[:, None, None, :] > precedence[:, None, :, None]
        is_ahead = (other > own) | ((other == own) & precedes)
        is_another = tf.constant(~np.eye(q_values.shape[-1], dtype=bool))  # See `selection`.
        return tf.reduce_sum(tf.cast(is_ahead & is_another, tf.float32), -1)
    # The sort by value is stable, so among equals it keeps the order of precedence.
    in_turn = _descending(precedence)
    order = _descending(tf.gather(q_values, in_turn, axis=2, batch_dims=1))
    ranks = tf.gather(_inverse(order), _inverse(in_turn), axis=2, batch_dims=1)
    return tf.cast(ranks, tf.float32)


def _descending(values: tf.Tensor) -> tf.Tensor:
    return tf.math.top_k(values, tf.shape(values)[-1]).indices


def _inverse(permutation: tf.Tensor) -> tf.Tensor:
    return _descending(-tf.cast(permutation, tf.float32))


def _are_few(q_values: tf.Tensor) -> bool:
    return q_values.shape[-1] is not None and q_values.shape[-1] <= _FEW_ACTIONS
