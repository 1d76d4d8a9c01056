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
from pe_agents.replay.interface import Layout, Replay
from pe_agents.replay.windows import Record, to_transition

_graph = functools.partial(tf.function, autograph=False)


@gin.configurable(module="pe_agents", denylist=["layout", "seed"])
class RingReplay(Replay):
    """Each row holds one step of every environment, with its frame and the next."""

    def __init__(self, layout: Layout, seed: int = 0) -> None:
        super().__init__(layout)
        self._sampled_rows = math.ceil(layout.capacity / layout.num_envs)
        self._rows = self._sampled_rows + layout.frame_stack - 1  # The oldest step's history.
        integer, number = tf.TensorSpec([], tf.int64), tf.TensorSpec([])
        mask = tf.TensorSpec([layout.num_heads], bool)
        record = Record(integer, layout.action_spec, number, number, mask)
        self._specs = (layout.frame_spec, layout.frame_spec, record)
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

    def open(self, workspace: Path, saved: Path | None = None) -> None:
        if saved is not None:
            self._checkpoint.read(str(saved / "ring")).assert_consumed()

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
        slots = self._slots(self._rows_added, tf.range(self.layout.num_envs, dtype=tf.int64))
        for column, value in zip(self._columns, tf.nest.flatten(row), strict=True):
            column.scatter_nd_update(slots[:, None], value)
        self._rows_added.assign_add(1)

    @_graph
    def sample(self) -> Transition:
        layout = self.layout
        newest = self._rows_added - 1
        draw = self._rng.uniform([layout.batch_size, 1], 0, self._size(), tf.int64)
        row, env = newest - draw // layout.num_envs, draw % layout.num_envs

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

    def size(self) -> int:
        return int(self._size())

    def save(self, folder: Path) -> None:
        self._checkpoint.write(str(folder / "ring"))

    def close(self) -> None:
        """Variables need no closing."""

    def estimate_bytes(self, frames: types.NestedArray) -> int:
        return self.allocated_bytes

    def _slots(self, row: tf.Tensor, env: tf.Tensor) -> tf.Tensor:
        return row % self._rows * self.layout.num_envs + env

    def _size(self) -> tf.Tensor:
        return tf.minimum(self._rows_added, self._sampled_rows) * self.layout.num_envs
