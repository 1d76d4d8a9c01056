"""How the ring keeps the frame that each step led to."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.typing import types

from pe_agents.errors import RunError
from pe_agents.replay.interface import Layout

_SPARE_EPISODES = 16  # Each resumption cuts one short.


class NextFrames:
    """Whole, in a column of their own. It costs twice the memory, and assumes nothing."""

    def __init__(self, layout: Layout, rows: int) -> None:
        self.variables: dict[str, tf.Variable] = {}

    @staticmethod
    def column_spec(layout: Layout) -> types.NestedTensorSpec:
        return layout.frame_spec

    @staticmethod
    def other_bytes(layout: Layout, rows: int) -> int:
        return 0

    def keep(self, frames: types.NestedTensor, ages: tf.Tensor) -> types.NestedTensor:
        """What the column gets for this step of each environment."""
        return frames

    def recall(self, kept: Any, goes_on: Callable[[], tuple[tf.Tensor, tf.Tensor]]) -> Any:
        """`goes_on()` tells whether each step has a successor, and the frame that it began with."""
        return kept

    def require_whole(self, column: Any, size: int) -> None:
        """Raises a RunError if one of the first `size` steps has lost its frame."""


class LastFrames(NextFrames):
    """Only each episode's latest. Any other is the frame that the next step began with.

    The column numbers each step's episode, among those of all environments.
    """

    def __init__(self, layout: Layout, rows: int) -> None:
        spec, self._num_envs = layout.frame_spec, layout.num_envs
        self._slots, self._shortest = self._slot_count(layout, rows), layout.shortest_episode
        self._frames = tf.Variable(tf.zeros([self._slots, *spec.shape], spec.dtype), False)
        self._episodes = tf.Variable(tf.range(-self._num_envs, 0, dtype=tf.int64), False)
        self.variables = {"last_frames": self._frames, "episodes": self._episodes}

    @staticmethod
    def _slot_count(layout: Layout, rows: int) -> int:
        return min(rows, rows // layout.shortest_episode + _SPARE_EPISODES) * layout.num_envs

    @staticmethod
    def column_spec(layout: Layout) -> tf.TensorSpec:
        return tf.TensorSpec([], tf.int64)

    @classmethod
    def other_bytes(cls, layout: Layout, rows: int) -> int:
        spec = layout.frame_spec
        return cls._slot_count(layout, rows) * spec.shape.num_elements() * spec.dtype.size

    def keep(self, frames: tf.Tensor, ages: tf.Tensor) -> tf.Tensor:
        episodes = self._episodes.assign_add(self._num_envs * tf.cast(ages == 0, tf.int64))
        self._frames.scatter_nd_update(episodes[:, None] % self._slots, frames)
        return tf.identity(episodes)

    def recall(self, kept: tf.Tensor, goes_on: Callable[[], tuple[tf.Tensor, tf.Tensor]]) -> Any:
        has_successor, frames = goes_on()
        last = tf.gather(self._frames, kept % self._slots)
        return tf.where(has_successor[(..., *[None] * (last.shape.rank - 1))], frames, last)

    def require_whole(self, column: tf.Variable, size: int) -> None:
        held = column[:size].numpy().reshape(-1, self._num_envs)
        if np.any(self._episodes.numpy() - held >= self._slots):
            raise RunError(
                f"episodes last under {self._shortest} steps on average, which is the "
                "environment's shortest_episode, so the ring has lost frames"
            )
