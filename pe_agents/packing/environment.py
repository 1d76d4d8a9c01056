"""Online bin packing as a compiled environment."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import gin
import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec

from pe_agents.annotations import Count, Range, checked
from pe_agents.envs import Effect, TensorEnvironment
from pe_agents.envs.draws import Choices
from pe_agents.packing.observation import View
from pe_agents.packing.sizes import distribution
from pe_agents.rules.selection import best, is_chosen, value_of


class Packing(NamedTuple):
    rooms: tf.Tensor  # [batch, slots]. The first slot is a new bin.
    counts: tf.Tensor  # [batch, slots]: the open bins with that room.
    item: tf.Tensor  # [batch]
    items_left: tf.Tensor  # [batch], counting this one.
    opened: tf.Tensor  # [batch]: bins so far.
    lost: tf.Tensor  # [batch]: the room of those that have closed.


@gin.configurable(module="pe_agents", denylist=["batch_size", "seed"])
@checked
class BinPacking(TensorEnvironment[Packing]):
    """An action picks the room of the bin that takes the item; action 0 opens a new one.

    A bin closes once under 1% of items can fit, and all do at the end. The reward is minus
    the room that is lost so, in bins. The score `bins` counts those opened, and `excess` is
    the percentage by which that is above ⌈total size / capacity⌉.

    Args:
        sizes: "or", "weibull", or a list of past sizes, which are whole numbers.
        num_items: A number, or a list from which each game draws.
        slots: The most different rooms among open bins. Past that, the fullest bins close.
        countdown: The agent sees how many items are left, up to this many. 1 hides the end.
        shows_counts: Whether it sees how many bins share a bin's room, before and after the item.
    """

    score_names = ("return", "bins", "excess")

    def __init__(
        self,
        batch_size: int = 1,
        seed: int = 0,
        capacity: Annotated[int, Range(1, 2**24)] = 150,  # Whole in float32.
        sizes: str | Sequence[Count] = "or",
        num_items: Count | Sequence[Count] = 120,
        slots: Annotated[int, Range(2, 1_000)] = 32,
        countdown: Count = 64,
        shows_counts: bool = True,
    ) -> None:
        self._sizes = distribution(sizes, capacity)
        self._lengths = Choices("BinPacking.num_items", num_items)
        self._capacity, self._slots = float(capacity), slots
        self._view = View(countdown, shows_counts)
        features = 5 if shows_counts else 3
        specs = {
            "bins": tensor_spec.BoundedTensorSpec([slots, features], tf.float32, 0, 1, "bins"),
            "bins_count": tf.TensorSpec([slots], tf.float32, "bins_count"),
            "item": tensor_spec.BoundedTensorSpec([4], tf.float32, 0, 1, "item"),
        }
        super().__init__(specs, slots, batch_size, seed)

    def initial_state(self) -> Packing:
        new_bin = tf.one_hot([0] * self.batch_size, self._slots)
        length = self._lengths.draw(self.rng, self.batch_size)
        none = tf.zeros_like(length)
        return Packing(self._capacity * new_bin, new_bin, self._draw_item(), length, none, none)

    def transition(self, state: Packing, action: tf.Tensor) -> tuple[Packing, Effect]:
        # A run without action masks may pick a bin that cannot take the item: it gets a new one.
        is_playable = tf.reduce_any(
            is_chosen(action, state.rooms) & self.action_mask(state), axis=1
        )
        action = tf.where(is_playable, action, 0)
        is_old = np.arange(self._slots) > 0
        counts = state.counts - tf.cast(is_chosen(action, state.rooms) & is_old, tf.float32)
        room = (value_of(state.rooms, action) - state.item)[:, None]

        # The bin joins others of its room, or else takes a free slot, or else the fullest one's.
        is_alike = (state.rooms == room) & (counts > 0)
        preferences = (
            tf.cast(is_alike, tf.float32),
            tf.cast(counts == 0, tf.float32),
            -state.rooms,
        )
        slot = best(is_old | tf.zeros_like(is_alike), *preferences)
        is_home = is_chosen(slot, counts) & (room >= float(self._sizes.least_useful_room()))
        rooms = tf.where(is_home, room, state.rooms)
        counts = tf.where(is_home, tf.where(is_alike, counts, 0) + 1, counts)

        ended, opened = state.items_left <= 1, tf.cast(action == 0, tf.float32)
        kept = tf.where(ended, 0.0, _open_room(rooms, counts))
        available = _open_room(state.rooms, state.counts) + opened * self._capacity - state.item
        totals = (state.opened + opened, state.lost + available - kept)
        state = Packing(rooms, counts, self._draw_item(), state.items_left - 1, *totals)
        spare = (state.lost + 0.5) // self._capacity  # XLA's division is not exact.
        excess = tf.where(ended, 100 * spare / (state.opened - spare), 0.0)
        scores = {"bins": opened, "excess": excess}
        return state, Effect((kept - available) / self._capacity, ended, scores)

    def observe(self, state: Packing) -> dict[str, tf.Tensor]:
        rooms = tf.where(state.counts > 0, state.rooms, 0) / self._capacity
        item = state.item / self._capacity
        return self._view.observe(rooms, state.counts, item, state.items_left)

    def action_mask(self, state: Packing) -> tf.Tensor:
        return (state.counts > 0) & (state.rooms >= state.item[:, None])

    def _draw_item(self) -> tf.Tensor:
        values, cumulative = (x.astype(np.float32) for x in self._sizes)
        is_past = self.rng.uniform([self.batch_size, 1]) >= cumulative[:-1]
        return tf.gather(values, tf.reduce_sum(tf.cast(is_past, tf.int64), axis=1))


def _open_room(rooms: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum((rooms * counts)[:, 1:], axis=1)
