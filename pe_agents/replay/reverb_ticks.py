"""An item for each tick: small observations are written and read in bulk."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import TimeStep
from tf_agents.typing import types

from pe_agents.replay.interface import Layout
from pe_agents.replay.reverb_items import Items, pack, sizes, unpack
from pe_agents.replay.windows import Record, record_spec

_MAX_ENVS = 16  # Batches are drawn this many at a time, and grow stale while they wait.
_MAX_OBSERVATION_VALUES = 64


class TickItems(Items):
    """One stream, whose rows have each environment's record and both its observations.

    Reverb's cost is by the item, whatever its size. Each batch takes one transition from
    every item of a read, so that within a batch they are as independent as ever.
    """

    table = "ticks"

    @staticmethod
    def suits(layout: Layout) -> bool:
        is_small = sum(sizes(layout.observation_spec)) <= _MAX_OBSERVATION_VALUES
        is_plain = layout.frame_stack == 1 and not layout.prioritization
        return is_small and is_plain and 1 < layout.num_envs <= _MAX_ENVS

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.transitions = layout.num_envs
        self._specs = (layout.frame_spec, layout.frame_spec, record_spec(layout))
        shape = [layout.n_step, layout.num_envs, sum(sizes(self._specs))]
        self.signature = (tf.TensorSpec(shape, tf.float64),)

    def windows(self, columns: Sequence[tf.Tensor]) -> tuple[types.NestedTensor, Record]:
        size = self._layout.batch_size
        batch, item = np.divmod(np.arange(self.transitions * size), size)
        places = np.stack([item, (item + batch) % self.transitions], axis=1)
        rows = tf.gather_nd(tf.transpose(columns[0], [0, 2, 1, 3]), places)
        observations, outcomes, records = unpack(rows, self._specs)
        frames = tf.nest.map_structure(
            lambda before, after: tf.concat([before[:, :1], after], axis=1), observations, outcomes
        )
        return frames, records

    def add(self, time_step: TimeStep, records: Record, outcome: TimeStep, priority: float) -> None:
        row = pack((time_step.observation, outcome.observation, records))
        self.streams[0].append([row], priority)
