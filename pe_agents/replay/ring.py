"""A replay made of variables: it compiles under XLA, and its samples follow a seed."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gin
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, StepType, TimeStep, Transition
from tf_agents.typing import types

from pe_agents.errors import ConfigError
from pe_agents.replay.interface import Layout, Replay, Sample
from pe_agents.replay.next_frames import LastFrames, NextFrames
from pe_agents.replay.sum_tree import SumTree
from pe_agents.replay.windows import Record, record_spec, to_transition
from pe_agents.runtime import devices, seeds
from pe_agents.runtime.programs import Program, batched


@gin.configurable(module="pe_agents", denylist=["layout", "seed"])
class RingReplay(Replay):
    """Each row holds one step of every environment, with the frame that it began with.

    A transition's key counts the transitions added before it.
    """

    def __init__(self, layout: Layout, seed: int = 0) -> None:
        super().__init__(layout)
        self._sampled_rows = math.ceil(layout.capacity / layout.num_envs)
        self._rows = self._sampled_rows + layout.frame_stack - 1  # The oldest step's history.
        self._capacity = self._sampled_rows * layout.num_envs
        self._specs = _column_specs(layout)
        self.allocated_bytes = needed = self.bytes_needed(layout)
        if needed > (usable := devices.usable_memory()):
            raise ConfigError(
                f"a ring of {layout.capacity:,} transitions needs {needed / 1e9:.1f} GB, but this "
                f"process may use {usable / 1e9:.1f} GB: lower Experiment.replay_capacity"
            )

        def zeros(*shape: int, dtype: tf.DType = tf.int64) -> tf.Variable:
            return tf.Variable(tf.zeros(shape, dtype), trainable=False)

        self._columns = [
            zeros(self._rows * layout.num_envs, *spec.shape, dtype=spec.dtype)
            for spec in tf.nest.flatten(self._specs)
        ]
        self._next_frames = _next_frames(layout)(layout, self._rows)
        self._rows_added = zeros()
        self._ages = zeros(layout.num_envs)
        self.device = self._ages.device
        self._programs: dict[tuple, Program] = {}
        self._rng = seeds.generator(seed, "replay")
        self._checkpoint = tf.train.Checkpoint(
            columns=self._columns,
            rows_added=self._rows_added,
            ages=self._ages,
            rng=self._rng,
            **self._next_frames.variables,
        )
        self._tree: SumTree | None = None
        if layout.prioritization:
            self.max_priority = tf.Variable(1.0, trainable=False)
            self._exponent = layout.prioritization.priority_exponent
            self._tree = SumTree(self._capacity)
            self._checkpoint.priorities = self._tree.levels

    @staticmethod
    def bytes_needed(layout: Layout) -> int:
        """What its transitions take, all of which it allocates at once."""
        rows = math.ceil(layout.capacity / layout.num_envs) + layout.frame_stack - 1
        specs = tf.nest.flatten(_column_specs(layout))
        step_bytes = sum(x.shape.num_elements() * x.dtype.size for x in specs)
        return rows * layout.num_envs * step_bytes + _next_frames(layout).other_bytes(layout, rows)

    def open(self, workspace: Path, saved: Path | None = None) -> None:
        if saved is None:
            return
        names = {name.split("/")[0] for name, _ in tf.train.list_variables(str(saved / "ring"))}
        if names >= self._next_frames.variables.keys():
            # In format 1, a policy with no info stored a column of it all the same.
            status = self._checkpoint.read(str(saved / "ring")).expect_partial()
            status.assert_existing_objects_matched()
        else:
            self._open_with_whole_next_frames(workspace, saved)

    def add(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        frames = [self.layout.newest_frame(x.observation) for x in (time_step, outcome)]
        record = Record((), policy_step.action, outcome.reward, outcome.discount, policy_step.info)
        frame_spec, _, records = self._specs
        specs = (tf.TensorSpec([], tf.int32), (frame_spec, frame_spec), records._replace(age=()))
        self._run(self._add, (time_step.step_type, frames, record), specs, self.layout.num_envs)

    def sample_with_keys(self) -> Sample:
        return self._run(self._sample)

    def update_priorities(self, keys: tf.Tensor, priorities: tf.Tensor) -> None:
        specs = (tf.TensorSpec([], tf.int64), tf.TensorSpec([]))
        keys, priorities = tf.convert_to_tensor(keys, tf.int64), tf.convert_to_tensor(priorities)
        self._run(self._update_priorities, (keys, priorities), specs, keys.shape[0])

    def size(self) -> int:
        return int(self._size())

    def save(self, folder: Path) -> None:
        self._next_frames.require_whole(self._columns[1], self.size())
        self._checkpoint.write(str(folder / "ring"))

    def close(self) -> None:
        """Variables need no closing."""

    def estimate_bytes(self, frames: types.NestedArray) -> int:
        return self.allocated_bytes

    def _open_with_whole_next_frames(self, workspace: Path, saved: Path) -> None:
        """Such as any Atari run of release 0.2."""
        whole = RingReplay(dataclasses.replace(self.layout, shortest_episode=1))
        whole.open(workspace, saved)
        for own, stored in zip(self._variables(), whole._variables(), strict=True):
            if own is not self._columns[1]:
                own.assign(stored)
        _, frames, records = tf.nest.pack_sequence_as(whole._specs, whole._columns)
        envs, added = tf.range(self.layout.num_envs, dtype=tf.int64), int(self._rows_added)

        @tf.function(autograph=False)
        def keep(slots: tf.Tensor) -> None:
            kept = self._next_frames.keep(tf.gather(frames, slots), tf.gather(records.age, slots))
            self._columns[1].scatter_nd_update(slots[:, None], kept)

        for row in range(max(added - self._rows, 0), added):
            keep(self._slots(row, envs))

    def _variables(self) -> list[tf.Variable]:
        levels = self._tree.levels if self._tree else []
        return [*self._columns, self._rows_added, self._ages, self._rng.state, *levels]

    def _run(
        self, method: Callable[..., Any], arguments: tuple = (), specs: tuple = (), size: int = 0
    ) -> Any:
        """Where the data is, so that only a finished batch travels to another device."""
        if tf.inside_function():
            return method(*arguments)
        with tf.device(self.device):
            if (key := (method.__name__, size)) not in self._programs:
                self._programs[key] = Program(method, *batched(specs, size), jit_compile=False)
            return self._programs[key](*arguments)

    def _add(self, step_type: tf.Tensor, frames: Sequence[Any], record: Record) -> None:
        ages = tf.where(step_type == StepType.FIRST, tf.constant(0, tf.int64), self._ages + 1)
        kept = self._next_frames.keep(frames[1], ages)
        row = (frames[0], kept, record._replace(age=self._ages.assign(ages)))
        envs = tf.range(self.layout.num_envs, dtype=tf.int64)
        slots = self._slots(self._rows_added, envs)
        for column, value in zip(self._columns, tf.nest.flatten(row), strict=True):
            column.scatter_nd_update(slots[:, None], value)
        if self._tree:
            weights = tf.fill(envs.shape, tf.pow(self.max_priority, self._exponent))
            self._tree.set((self._added() + envs) % self._capacity, weights)
        self._rows_added.assign_add(1)

    def _sample(self) -> Sample:
        size, num_envs = self.layout.batch_size, self.layout.num_envs
        if not self._tree:
            draw = self._rng.uniform([size], 0, self._size(), tf.int64)
            return Sample(
                self.transitions(self._rows_added - 1 - draw // num_envs, draw % num_envs)
            )
        leaves, probabilities = self._tree.sample(size, self._rng)
        newest = self._added() - 1
        keys = newest - (newest - leaves) % self._capacity
        return Sample(self.transitions(keys // num_envs, keys % num_envs), keys, probabilities)

    def _update_priorities(self, keys: tf.Tensor, priorities: tf.Tensor) -> None:
        assert self._tree and self.max_priority is not None
        leaves, is_held = keys % self._capacity, keys >= self._added() - self._capacity
        self._tree.set(
            leaves, tf.where(is_held, priorities**self._exponent, self._tree.get(leaves))
        )
        self.max_priority.assign(tf.maximum(self.max_priority, tf.reduce_max(priorities)))

    def newest_steps(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Their row, and for each environment the steps of its episode that are held."""
        return self._rows_added - 1, tf.minimum(self._ages + 1, self._sampled_rows)

    def transitions(self, row: tf.Tensor, env: tf.Tensor) -> Transition:
        """Both are `[batch]`. Rows count from the first that was ever added."""

        def read(columns: types.NestedTensor, rows: tf.Tensor, envs: tf.Tensor) -> Any:
            # Repeating the newest row breaks the run of ages, which ends the transition.
            slots = self._slots(tf.minimum(rows, self._rows_added - 1), envs)
            return tf.nest.map_structure(lambda column: tf.gather(column, slots), columns)

        frames, next_frames, records = tf.nest.pack_sequence_as(self._specs, self._columns)

        def after(step: tf.Tensor) -> types.NestedTensor:
            def goes_on() -> tuple[tf.Tensor, tf.Tensor]:
                age, frame = read((records.age, frames), row + step + 1, env)
                return age > read(records.age, row + step, env), frame

            return self._next_frames.recall(read(next_frames, row + step, env), goes_on)

        return to_transition(
            lambda step: read(frames, row + step, env),
            after,
            read(records, row[:, None] + list(range(self.layout.n_step)), env[:, None]),
            self.layout,
        )

    def _slots(self, row: tf.Tensor, env: tf.Tensor) -> tf.Tensor:
        return row % self._rows * self.layout.num_envs + env

    def _added(self) -> tf.Tensor:
        return self._rows_added * self.layout.num_envs

    def _size(self) -> tf.Tensor:
        return tf.minimum(self._added(), self._capacity)


def _column_specs(layout: Layout) -> tuple[types.NestedTensorSpec, types.NestedTensorSpec, Record]:
    return layout.frame_spec, _next_frames(layout).column_spec(layout), record_spec(layout)


def _next_frames(layout: Layout) -> type[NextFrames]:
    return LastFrames if layout.shortest_episode > 1 and layout.frame_stack > 1 else NextFrames
