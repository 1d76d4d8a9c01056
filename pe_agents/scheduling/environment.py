"""The job shop as a compiled environment."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import gin
import numpy as np
import tensorflow as tf

from pe_agents.annotations import Range, checked
from pe_agents.envs import Effect, TensorEnvironment
from pe_agents.errors import ConfigError
from pe_agents.rules.selection import value_of
from pe_agents.scheduling import shop as shops
from pe_agents.scheduling.observation import observe
from pe_agents.scheduling.shop import Shop

_Side = Annotated[int, Range(1, 200)]
_LONGEST_DURATION = 99


class Game(NamedTuple):
    shop: Shop
    first_bound: tf.Tensor  # [batch]


@gin.configurable(module="pe_agents", denylist=["batch_size", "seed"])
@checked
class JobShop(TensorEnvironment[Game]):
    """Random instances like Taillard's: each job visits each machine once, for 1 to 99 units.

    An action picks the candidate that starts next. Where there is only one, it starts with no
    step. The reward is minus the growth of the lower bound, so the return is minus the share by
    which the score `makespan` is above the first bound.

    Args:
        sizes: The (jobs, machines) from which each game draws.
        slots: The most candidates that it shows.
        shows_bounds: Whether a candidate shows lower bounds and the machines ahead of it.
    """

    score_names = ("return", "makespan")

    def __init__(
        self,
        batch_size: int = 1,
        seed: int = 0,
        sizes: Sequence[Sequence[_Side]] = ((10, 10),),
        slots: _Side = 8,
        shows_bounds: bool = True,
    ) -> None:
        if not sizes or any(len(size) != 2 for size in sizes):
            raise ConfigError(f"JobShop.sizes must list pairs of (jobs, machines), not {sizes!r}")
        self._sizes, self._slots, self._shows_bounds = np.array(sizes), slots, shows_bounds
        example = tf.function(
            lambda: self.observe(self._game(tf.ones([1, 2], tf.int64), *[tf.ones([1, 1, 1])] * 2)),
            autograph=False,
        )
        shapes = example.get_concrete_function().structured_outputs
        specs = {name: tf.TensorSpec(x.shape[1:], name=name) for name, x in shapes.items()}
        super().__init__(specs, slots, batch_size, seed)

    def initial_state(self) -> Game:
        drawn = self.rng.uniform([self.batch_size], 0, len(self._sizes), tf.int64)
        keys, chances = tf.unstack(self.rng.uniform([2, self.batch_size, *self._sizes.max(0)]))
        durations = 1 + tf.floor(_LONGEST_DURATION * chances)
        return self._game(tf.gather(self._sizes, drawn), keys, durations)

    def transition(self, state: Game, action: tf.Tensor) -> tuple[Game, Effect]:
        front = shops.front_of(state.shop)
        before = shops.lower_bound(state.shop, front)
        # A network that knows no padding may pick a spare slot: it gets the last candidate.
        slot = tf.minimum(action, shops.count_candidates(front) - 1)
        job = value_of(shops.candidates(front, self._slots), slot)
        shop, front = shops.dispatch_until_choice(state.shop, front, job)
        after, ended = shops.lower_bound(shop, front), shops.count_candidates(front) == 0
        scores = {"makespan": tf.where(ended, after, 0.0)}
        return state._replace(shop=shop), Effect(
            (before - after) / state.first_bound, ended, scores
        )

    def observe(self, state: Game) -> dict[str, tf.Tensor]:
        front = shops.front_of(state.shop)
        return observe(state.shop, front, shops.candidates(front, self._slots), self._shows_bounds)

    @staticmethod
    def _game(size: tf.Tensor, keys: tf.Tensor, durations: tf.Tensor) -> Game:
        """From `[batch, jobs, machines]`, cut to each game's `size`. Keys order the machines."""
        batch, most_jobs, most_machines = keys.shape
        jobs, steps = (tf.range(n, dtype=tf.int64) for n in (most_jobs, most_machines))
        exists = (jobs[:, None] < size[:, :1, None]) & (steps < size[:, 1:, None])
        keys = tf.where(exists, keys, 2.0)
        # Ranks, since XLA on a CPU sorts slowly.
        ranks = sum(tf.cast(keys > x[..., None], tf.float32) for x in tf.unstack(keys, axis=-1))
        machine = tf.cast(ranks, tf.int64)
        duration = tf.where(exists, durations, 0.0)
        is_earlier = np.tri(most_machines, k=-1).T  # Its running sums are slow too.
        by_job = {
            "job": jobs[:, None] + tf.zeros_like(machine),
            "machine": machine,
            "duration": duration,
            "work_before": duration @ np.float32(is_earlier),
            "work_after": duration @ np.float32(is_earlier.T),
        }
        flat = {name: tf.reshape(x, [batch, -1]) for name, x in by_job.items()}
        (load,) = shops.by_machine(
            tf.math.unsorted_segment_sum, flat["machine"], most_machines, flat["duration"]
        )
        first = tf.broadcast_to(jobs * most_machines, [batch, most_jobs])
        shop = Shop(
            **flat,
            mean_duration=tf.reduce_sum(load, 1) / tf.cast(size[:, 0] * size[:, 1], tf.float32),
            next_operation=first,
            end_operation=first + tf.reduce_sum(tf.cast(exists, tf.int64), axis=2),
            job_free=tf.zeros([batch, most_jobs]),
            machine_free=tf.zeros_like(load),
            load=load,
        )
        return Game(shop, shops.lower_bound(shop, shops.front_of(shop)))
