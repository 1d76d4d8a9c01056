"""Set cover as batched tensor operations: the fewest actions that satisfy every head.

Both methods hand out one action a round, to the largest group of waiting heads that
accepts it. The exact method considers only actions that still lead to a smallest cover.
It finds them by counting covers with inclusion-exclusion (Björklund, Husfeldt and
Koivisto 2009): if `n(X)` actions are refused by all heads in X, then the waiting heads
have `Σ_X (-1)^|X| n(X)^m` covers of m actions, over their subsets X.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pe_agents.rules.selection import best, is_chosen
from pe_agents.runtime import xla

MAX_EXACT_HEADS = 12

# (waiting heads [batch, heads], actions handed out so far) -> [batch, actions]
_Candidates = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def can_be_exact(num_heads: int, num_actions: int | tf.Tensor) -> tf.Tensor:
    """Whether the 2^heads subsets are few, and float64 counts their covers exactly."""
    num_actions = tf.cast(num_actions, tf.float64)
    largest_sum = 2.0**num_heads * num_actions ** tf.minimum(num_actions, num_heads)
    return (largest_sum <= 2.0**53) & (num_heads <= MAX_EXACT_HEADS)


def assign_cover(accepts: tf.Tensor, values: tf.Tensor, exact: bool = True) -> tf.Tensor:
    """Gives each head an action that it accepts, from a cover of all heads.

    Args:
        accepts: `[batch, heads, actions]` booleans, at least one for each head.
        values: `[batch, heads, actions]`. Among groups of one size, the one that gives
            up least against its heads' best values wins, then the one of highest value.
        exact: Whether to find a smallest cover where `can_be_exact`, or always be greedy.

    Returns:
        `[batch, heads]` actions.
    """
    _, num_heads, num_actions = accepts.shape
    # Greedy covers are smallest with three heads or two actions.
    needs_counting = exact and 3 < num_heads <= MAX_EXACT_HEADS and num_actions not in (1, 2)
    if needs_counting and num_actions is not None:
        with tf.init_scope():
            needs_counting = bool(can_be_exact(num_heads, num_actions))
    candidates = _smallest_cover_actions(accepts) if needs_counting else None
    advantages = values - tf.reduce_max(values, axis=-1, keepdims=True)

    def hand_out(used: tf.Tensor, waiting: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, ...]:
        groups = accepts & waiting[..., None]
        size, advantage, value = (
            tf.reduce_sum(tf.where(groups, tf.cast(x, tf.float64), 0), axis=1)
            for x in (groups, advantages, values)
        )
        allowed = size > 0
        if candidates is not None:
            allowed &= candidates(waiting, used)
        action = best(allowed, size, advantage, value)[:, None]
        served = tf.reduce_any(groups & is_chosen(action, groups), axis=-1)
        return used + 1, waiting & ~served, tf.where(served, action, actions)

    everyone = tf.ones_like(accepts[..., 0])
    return xla.repeat_while(
        lambda used, waiting, _: (used < num_heads) & tf.reduce_any(waiting),
        hand_out,
        (tf.constant(0, tf.float64), everyone, tf.zeros_like(everyone, tf.int64)),
        most=min(num_heads, num_actions or num_heads),
    )[-1]


def _smallest_cover_actions(accepts: tf.Tensor) -> _Candidates:
    """A test for the actions that belong to a smallest cover of the waiting heads."""
    num_heads = accepts.shape[1]
    members = (np.arange(2**num_heads) >> np.arange(num_heads)[:, None]) & 1
    subsets = tf.constant(members, tf.float32)  # [heads, subsets]
    signs = tf.constant((-1.0) ** members.sum(axis=0), tf.float64)

    accepting_heads = tf.einsum("bka,kx->bax", tf.cast(accepts, tf.float32), subsets)
    refused = tf.cast(accepting_heads == 0, tf.float64)  # [batch, actions, subsets]
    num_refused = tf.reduce_sum(refused, axis=1)

    # terms[m] sums to the number of covers of m actions. Products are exact; pow is not.
    terms = [signs * tf.ones_like(num_refused)]
    for _ in range(num_heads):
        terms.append(terms[-1] * num_refused)
    terms = tf.stack(terms, axis=1)
    too_small = tf.math.cumprod(tf.cast(tf.reduce_sum(terms, axis=-1) <= 0, tf.int32), axis=1)
    smallest_size = tf.reduce_sum(too_small, axis=1)
    is_exact = can_be_exact(num_heads, tf.shape(accepts)[-1])

    def candidates(waiting: tf.Tensor, used: tf.Tensor) -> tf.Tensor:
        others = tf.clip_by_value(smallest_size - tf.cast(used, tf.int32) - 1, 0, num_heads)
        all_waiting = tf.matmul(tf.cast(~waiting, tf.float32), subsets) == 0
        weights = tf.where(all_waiting, tf.gather(terms, others, batch_dims=1), 0)
        covers_starting_with = tf.linalg.matvec(refused, weights)
        return (covers_starting_with > 0) | ~is_exact

    return candidates
