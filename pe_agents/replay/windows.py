"""Rebuilding a transition from the single frames and steps around it."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf
from tf_agents.trajectories import PolicyStep, StepType, TimeStep, Transition
from tf_agents.typing import types

from pe_agents.replay.interface import Layout, Marked
from pe_agents.runtime import xla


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


# `[batch]` steps, counted from a transition's first -> a frame `[batch, ...]` for each.
FrameReader = Callable[[tf.Tensor], types.NestedTensor]


def from_window(frames: types.NestedTensor, records: Record, layout: Layout) -> Transition:
    """`frames` are `[batch, frame_stack + n_step, ...]`: the observation's, then each step's."""

    def before(step: tf.Tensor) -> types.NestedTensor:
        place = step + layout.frame_stack - 1
        return tf.nest.map_structure(lambda leaf: tf.gather(leaf, place, batch_dims=1), frames)

    return to_transition(before, lambda step: before(step + 1), records, layout)


def to_transition(
    before: FrameReader, after: FrameReader, records: Record, layout: Layout
) -> Transition:
    """Stacks frames and sums rewards, ignoring whatever lies outside the episode.

    Args:
        before: Reads the frame that a step began with.
        after: Reads the frame that it led to.
        records: `[batch, n_step, ...]`. A step counts if the ages up to it are consecutive.
    """
    age = records.age[:, 0]
    offsets = tf.range(layout.n_step, dtype=age.dtype)
    follows = records.age == age[:, None] + offsets
    gamma = float(layout.gamma)
    if layout.horizon:
        n_step, gamma = layout.horizon()
        follows &= offsets < n_step
    if isinstance(records.info, Marked):
        follows &= (offsets == 0) | ~records.info.cuts
    counts = tf.math.cumprod(tf.cast(follows, tf.float32), axis=1) > 0
    length = tf.reduce_sum(tf.cast(counts, age.dtype), axis=1)

    discounts = tf.where(counts, records.discount, 1)
    gammas = tf.where(counts & (offsets > 0), gamma, 1)
    weights = tf.math.cumprod(gammas, axis=1) * tf.math.cumprod(discounts, axis=1, exclusive=True)
    reward = tf.reduce_sum(tf.where(counts, weights * records.reward, 0), axis=1)
    discount = tf.reduce_prod(gammas * discounts, axis=1)
    if layout.horizon:
        discount *= tf.math.divide_no_nan(gamma, layout.gamma)  # The agent applies the layout's.

    def observation(newest: types.NestedTensor, step: tf.Tensor) -> types.NestedTensor:
        if layout.frame_stack == 1:
            return newest
        older = [before(step + back) for back in range(1 - layout.frame_stack, 0)]
        return _stack([*older, newest], age + step)

    mid, first = tf.fill(tf.shape(reward), StepType.MID), tf.zeros_like(length)
    return Transition(
        TimeStep(
            mid, tf.zeros_like(reward), tf.ones_like(reward), observation(before(first), first)
        ),
        tf.nest.map_structure(lambda x: x[:, 0], PolicyStep(records.action, (), records.info)),
        TimeStep(mid, reward, discount, observation(after(length - 1), length)),
    )


def _stack(frames: list[tf.Tensor], age: tf.Tensor) -> tf.Tensor:
    """On a last axis, with zeros before the episode's first. `age` is the last frame's."""
    if len(frames) == 4 and frames[0].dtype == tf.uint8:
        return tf.bitcast(_as_words(frames, age), tf.uint8)
    return tf.stack(_within_episode(frames, age), axis=-1)


@xla.compiled
def _as_words(frames: list[tf.Tensor], age: tf.Tensor) -> tf.Tensor:
    """Each pixel's four bytes as one number, far faster than a transpose."""
    words = (tf.cast(frame, tf.int32) for frame in _within_episode(frames, age))
    return sum(tf.bitwise.left_shift(word, 8 * place) for place, word in enumerate(words))


def _within_episode(frames: list[tf.Tensor], age: tf.Tensor) -> list[tf.Tensor]:
    age = age[(..., *[None] * (frames[0].shape.rank - 1))]
    backs = reversed(range(len(frames)))
    return [x * tf.cast(back <= age, x.dtype) for x, back in zip(frames, backs, strict=True)]
