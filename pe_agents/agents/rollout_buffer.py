"""The latest steps of each environment, in order, for learning without a replay."""

import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep, Transition
from tf_agents.typing import types


class RolloutBuffer:
    """Holds `length` steps, each with its own outcome: a time limit's observation is not lost."""

    def __init__(self, spec: Transition, num_envs: int, length: int) -> None:
        self._spec, self._length = spec, length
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
        row = [[self._steps_added % self._length]]
        values = tf.nest.flatten(Transition(time_step, policy_step, outcome))
        for column, value in zip(self._columns, values, strict=True):
            column.scatter_nd_update(row, tf.cast(value, column.dtype)[None])
        self._steps_added.assign_add(1)

    def transitions(self) -> Transition:
        """`[envs, length, ...]`, oldest first. Until it is full, its first step repeats."""
        steps = self._steps_added + tf.range(-self._length, 0, dtype=tf.int64)
        rows = tf.maximum(steps, 0) % self._length

        def read(column: tf.Variable, spec: tf.TensorSpec) -> tf.Tensor:
            by_env = tf.transpose(tf.gather(column, rows), [1, 0, *range(2, column.shape.rank)])
            return tf.cast(by_env, spec.dtype)

        columns = tf.nest.pack_sequence_as(self._spec, self._columns)
        return tf.nest.map_structure(read, columns, self._spec)


def _stored(spec: types.TensorSpec) -> tf.DType:
    return tf.int64 if spec.dtype == tf.int32 else spec.dtype  # No GPU holds int32 variables.
