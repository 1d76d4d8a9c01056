"""An item for each step: every frame is kept once, and every transition has a priority."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import TimeStep
from tf_agents.typing import types

from pe_agents.replay.interface import Layout
from pe_agents.replay.reverb_items import Items, pack, sizes, unpack
from pe_agents.replay.windows import Record, record_spec


class StepItems(Items):
    """Each environment has a stream of rows: the frame that a step led to, and its record."""

    table, transitions = "replay", 1

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        frames = (
            tf.TensorSpec([layout.frame_stack + layout.n_step, *spec.shape], spec.dtype)
            for spec in tf.nest.flatten(layout.frame_spec)
        )
        records = tf.TensorSpec([layout.n_step, sum(sizes(record_spec(layout)))], tf.float64)
        self.signature = (*frames, records)

    def windows(self, columns: Sequence[tf.Tensor]) -> tuple[types.NestedTensor, Record]:
        *frames, records = columns
        return (
            tf.nest.pack_sequence_as(self._layout.frame_spec, frames),
            unpack(records, record_spec(self._layout)),
        )

    def add(self, time_step: TimeStep, records: Record, outcome: TimeStep, priority: float) -> None:
        packed, observations = pack(records), tf.nest.flatten(time_step.observation)
        next_frames = tf.nest.flatten(self._layout.newest_frame(outcome.observation))
        for env, stream in enumerate(self.streams):
            if records.age[env] == 0 or stream.ends_with_blank:
                for frame in self._frames([leaf[env] for leaf in observations]):
                    stream.append(_row(frame, stream.blank[-1]))
            stream.append(_row([leaf[env] for leaf in next_frames], packed[env]), priority)

    def _frames(self, observation: list[np.ndarray]) -> list[list[np.ndarray]]:
        if self._layout.frame_stack == 1:
            return [observation]
        return [[frame] for frame in np.moveaxis(observation[0], -1, 0)]


def _row(frame: list[np.ndarray], record: np.ndarray) -> list[np.ndarray]:
    return [*(np.array(leaf, order="C") for leaf in frame), record]
