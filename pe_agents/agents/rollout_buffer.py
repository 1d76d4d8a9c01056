"""The latest steps of each environment, in order, for learning without a replay."""

import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep, Transition
from tf_agents.typing import types

from pe_agents.agents.algorithm import Setup
from pe_agents.envs.spaces import require_batch
from pe_agents.errors import ConfigError


class RolloutBuffer:
    """Holds `length` steps, each with its own outcome: a time limit's observation is not lost."""

    def __init__(self, spec: Transition, num_envs: int, length: int) -> None:
        self._spec, self._num_envs, self._length = spec, num_envs, length
        self._steps_added = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._columns = [
            tf.Variable(tf.zeros([length, num_envs, *leaf.shape], _stored(leaf)), trainable=False)
            for leaf in tf.nest.flatten(spec)
        ]

    @property
    def variables(self) -> list[tf.Variable]:
        return [self._steps_added, *self._columns]

    @tf.function(autograph=False)
    def add(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        # Given one index for the whole row, XLA on a CPU would write the whole column anew.
        envs = tf.range(self._num_envs, dtype=tf.int64)
        cells = tf.stack([self._steps_added % self._length + 0 * envs, envs], axis=1)
        values = tf.nest.flatten(Transition(time_step, policy_step, outcome))
        for column, value in zip(self._columns, values, strict=True):
            column.scatter_nd_update(cells, tf.cast(value, column.dtype))
        self._steps_added.assign_add(1)

    def transitions(self) -> Transition:
        """`[envs, length, ...]`, oldest first. Until it is full, its first step repeats."""
        rows = self._rows()

        def read(column: tf.Variable, spec: tf.TensorSpec) -> tf.Tensor:
            by_env = tf.transpose(tf.gather(column, rows), [1, 0, *range(2, column.shape.rank)])
            return tf.cast(by_env, spec.dtype)

        columns = tf.nest.pack_sequence_as(self._spec, self._columns)
        return tf.nest.map_structure(read, columns, self._spec)

    def places(self) -> tf.Tensor:
        """`[envs, length]`: where each step of `transitions` is in `unordered`."""
        envs = tf.range(self._num_envs, dtype=tf.int64)[:, None]
        return self._rows() * self._num_envs + envs

    def unordered(self) -> Transition:
        """As one batch, which costs no copy."""
        columns = tf.nest.pack_sequence_as(self._spec, self._columns)
        return merge_time(
            tf.nest.map_structure(lambda x, y: tf.cast(x, y.dtype), columns, self._spec)
        )

    def is_written(self) -> tf.Tensor:
        """`[length]`: false where `transitions` repeats its first step."""
        return self._held_steps() >= 0

    def _rows(self) -> tf.Tensor:
        return tf.maximum(self._held_steps(), 0) % self._length

    def _held_steps(self) -> tf.Tensor:
        return self._steps_added + tf.range(-self._length, 0, dtype=tf.int64)


def merge_time(nest: types.NestedTensor) -> types.NestedTensor:
    """`[envs, length, ...]` as one batch."""
    return tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), nest)


def require_whole_rollouts(algorithm: str, setup: Setup) -> None:
    steps = setup.update_every_steps
    parts = {"Experiment.num_envs": setup.num_envs, "Schedule.batch_size": setup.batch_size}
    for name, part in parts.items():
        if steps % part:
            raise ConfigError(
                f"{algorithm} learns from rollouts of Schedule.update_every_steps ({steps}), "
                f"which must be a multiple of {name} ({part})"
            )
    require_batch("Schedule.update_every_steps", steps, setup.time_step_spec.observation)


def _stored(spec: types.TensorSpec) -> tf.DType:
    return tf.int64 if spec.dtype == tf.int32 else spec.dtype  # No GPU holds int32 variables.
