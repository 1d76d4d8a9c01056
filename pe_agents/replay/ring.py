"""A replay made of variables: it compiles under XLA, and its samples follow a seed."""

import functools
import math
from pathlib import Path

import gin
import psutil
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep, Transition
from tf_agents.typing import types

from pe_agents import seeds
from pe_agents.errors import ConfigError
from pe_agents.replay.interface import Layout, Replay, Sample
from pe_agents.replay.sum_tree import SumTree
from pe_agents.replay.windows import Record, record_spec, to_transition

_graph = functools.partial(tf.function, autograph=False)


@gin.configurable(module="pe_agents", denylist=["layout", "seed"])
class RingReplay(Replay):
    """Each row holds one step of every environment, with its frame and the next.

    A transition's key counts the transitions added before it.
    """

    def __init__(self, layout: Layout, seed: int = 0) -> None:
        super().__init__(layout)
        self._sampled_rows = math.ceil(layout.capacity / layout.num_envs)
        self._rows = self._sampled_rows + layout.frame_stack - 1  # The oldest step's history.
        self._capacity = self._sampled_rows * layout.num_envs
        self._specs = (layout.frame_spec, layout.frame_spec, record_spec(layout))
        step = sum(s.shape.num_elements() * s.dtype.size for s in tf.nest.flatten(self._specs))
        self.allocated_bytes = needed = self._rows * layout.num_envs * step
        total = psutil.virtual_memory().total
        if needed > total:
            raise ConfigError(
                f"a ring of {layout.capacity:,} transitions needs {needed / 1e9:.1f} GB, but this "
                f"machine has {total / 1e9:.1f} GB: lower Experiment.replay_capacity"
            )

        def zeros(*shape: int, dtype: tf.DType = tf.int64) -> tf.Variable:
            return tf.Variable(tf.zeros(shape, dtype), trainable=False)

        self._columns = [
            zeros(self._rows * layout.num_envs, *spec.shape, dtype=spec.dtype)
            for spec in tf.nest.flatten(self._specs)
        ]
        self._rows_added = zeros()
        self._ages = zeros(layout.num_envs)
        self._rng = seeds.generator(seed, "replay")
        self._checkpoint = tf.train.Checkpoint(
            columns=self._columns, rows_added=self._rows_added, ages=self._ages, rng=self._rng
        )
        self._tree: SumTree | None = None
        if layout.prioritization:
            self.max_priority = tf.Variable(1.0, trainable=False)
            self._exponent = layout.prioritization.priority_exponent
            self._tree = SumTree(self._capacity)
            self._checkpoint.priorities = self._tree.levels

    def open(self, workspace: Path, saved: Path | None = None) -> None:
        if saved is not None:
            # In format 1, a policy with no info stored a column of it all the same.
            status = self._checkpoint.read(str(saved / "ring")).expect_partial()
            status.assert_existing_objects_matched()

    @_graph
    def add(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        age = self._ages.assign(
            tf.where(time_step.is_first(), tf.constant(0, tf.int64), self._ages + 1)
        )
        row = (
            self.layout.newest_frame(time_step.observation),
            self.layout.newest_frame(outcome.observation),
            Record(age, policy_step.action, outcome.reward, outcome.discount, policy_step.info),
        )
        envs = tf.range(self.layout.num_envs, dtype=tf.int64)
        slots = self._slots(self._rows_added, envs)
        for column, value in zip(self._columns, tf.nest.flatten(row), strict=True):
            column.scatter_nd_update(slots[:, None], value)
        if self._tree:
            weights = tf.fill(envs.shape, tf.pow(self.max_priority, self._exponent))
            self._tree.set((self._added() + envs) % self._capacity, weights)
        self._rows_added.assign_add(1)

    @_graph
    def sample(self) -> Transition:
        if self._tree:
            return self._sample_by_priority().transitions
        draw = self._rng.uniform([self.layout.batch_size, 1], 0, self._size(), tf.int64)
        rows_back, env = draw // self.layout.num_envs, draw % self.layout.num_envs
        return self._transitions(self._rows_added - 1 - rows_back, env)

    def sample_with_keys(self) -> Sample:
        return self._sample_by_priority() if self._tree else super().sample_with_keys()

    @_graph
    def update_priorities(self, keys: tf.Tensor, priorities: tf.Tensor) -> None:
        assert self._tree and self.max_priority is not None
        leaves, is_held = keys % self._capacity, keys >= self._added() - self._capacity
        self._tree.set(
            leaves, tf.where(is_held, priorities**self._exponent, self._tree.get(leaves))
        )
        self.max_priority.assign(tf.maximum(self.max_priority, tf.reduce_max(priorities)))

    def size(self) -> int:
        return int(self._size())

    def save(self, folder: Path) -> None:
        self._checkpoint.write(str(folder / "ring"))

    def close(self) -> None:
        """Variables need no closing."""

    def estimate_bytes(self, frames: types.NestedArray) -> int:
        return self.allocated_bytes

    @_graph
    def _sample_by_priority(self) -> Sample:
        assert self._tree
        leaves, probabilities = self._tree.sample(self.layout.batch_size, self._rng)
        newest = self._added() - 1
        keys, num_envs = newest - (newest - leaves) % self._capacity, self.layout.num_envs
        transitions = self._transitions(keys[:, None] // num_envs, keys[:, None] % num_envs)
        return Sample(transitions, keys, probabilities)

    def _transitions(self, row: tf.Tensor, env: tf.Tensor) -> Transition:
        """Both are `[batch, 1]`."""
        layout, newest = self.layout, self._rows_added - 1

        def read(columns: types.NestedTensor, offsets: range) -> types.NestedTensor:
            # Repeating the newest row breaks the run of ages, which ends the transition.
            slots = self._slots(tf.minimum(row + list(offsets), newest), env)
            return tf.nest.map_structure(lambda column: tf.gather(column, slots), columns)

        frames, next_frames, records = tf.nest.pack_sequence_as(self._specs, self._columns)
        window = tf.nest.map_structure(
            lambda *parts: tf.concat(parts, axis=1),
            read(frames, range(1 - layout.frame_stack, 1)),
            read(next_frames, range(layout.n_step)),
        )
        return to_transition(window, read(records, range(layout.n_step)), layout)

    def _slots(self, row: tf.Tensor, env: tf.Tensor) -> tf.Tensor:
        return row % self._rows * self.layout.num_envs + env

    def _added(self) -> tf.Tensor:
        return self._rows_added * self.layout.num_envs

    def _size(self) -> tf.Tensor:
        return tf.minimum(self._added(), self._capacity)
