"""Rebuilding a transition from the single frames and steps around it."""

from typing import NamedTuple

import tensorflow as tf
from tf_agents.trajectories import PolicyStep, StepType, TimeStep, Transition
from tf_agents.typing import types

from pe_agents.replay.interface import Layout


class Record(NamedTuple):
    """All that is stored of a step besides its frame."""

    age: types.Tensor  # The steps before it in its episode.
    action: types.Tensor
    reward: types.Tensor
    discount: types.Tensor
    info: types.NestedTensor  # The policy's.


def record_spec(layout: Layout) -> Record:
    action, _, info = layout.policy_step_spec
    return Record(tf.TensorSpec([], tf.int64), action, tf.TensorSpec([]), tf.TensorSpec([]), info)


def to_transition(frames: types.NestedTensor, records: Record, layout: Layout) -> Transition:
    """Stacks frames and sums rewards, ignoring whatever lies outside the episode.

    Args:
        frames: `[batch, frame_stack + n_step, ...]`: the observation's frames, then the
            frame that each step led to.
        records: `[batch, n_step, ...]`. A step counts if the ages up to it are consecutive.
    """
    age = records.age[:, 0]
    offsets = tf.range(layout.n_step, dtype=age.dtype)
    follows = tf.cast(records.age == age[:, None] + offsets, tf.float32)
    counts = tf.math.cumprod(follows, axis=1) > 0
    length = tf.reduce_sum(tf.cast(counts, age.dtype), axis=1)

    discounts = tf.where(counts, records.discount, 1)
    gammas = tf.where(counts & (offsets > 0), float(layout.gamma), 1)
    weights = tf.math.cumprod(gammas, axis=1) * tf.math.cumprod(discounts, axis=1, exclusive=True)
    reward = tf.reduce_sum(tf.where(counts, weights * records.reward, 0), axis=1)
    discount = tf.reduce_prod(gammas * discounts, axis=1)

    def observation(steps_later: tf.Tensor) -> types.NestedTensor:
        return tf.nest.map_structure(
            lambda leaf: _stack(leaf, steps_later, age + steps_later, layout.frame_stack), frames
        )

    mid = tf.fill(tf.shape(reward), StepType.MID)
    return Transition(
        TimeStep(mid, tf.zeros_like(reward), tf.ones_like(reward), observation(0 * length)),
        tf.nest.map_structure(lambda x: x[:, 0], PolicyStep(records.action, (), records.info)),
        TimeStep(mid, reward, discount, observation(length)),
    )


def _stack(frames: tf.Tensor, start: tf.Tensor, age: tf.Tensor, depth: int) -> tf.Tensor:
    """`depth` frames from `start` on a last axis, with zeros before the episode's first."""
    if depth == 1:
        return tf.gather(frames, start, batch_dims=1)
    offsets = tf.range(depth, dtype=start.dtype)
    stack = tf.gather(frames, start[:, None] + offsets, batch_dims=1)
    return _interleave(stack, depth - 1 - offsets <= age[:, None])


@tf.function(jit_compile=True, autograph=False)  # TensorFlow's own transpose is slow on bytes.
def _interleave(stack: tf.Tensor, exists: tf.Tensor) -> tf.Tensor:
    """`[batch, depth, ...]` as `[batch, ..., depth]`, zeroed unless `exists [batch, depth]`."""
    exists = tf.cast(exists, stack.dtype)[(..., *[None] * (stack.shape.rank - 2))]
    return tf.stack(tf.unstack(stack * exists, axis=1), axis=-1)
