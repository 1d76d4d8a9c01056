"""A bonus for reaching rare states, from counts of hashed observations (Tang et al. 2017)."""

import numpy as np
import tensorflow as tf
from tf_agents.typing import types

from pe_agents.runtime import clock

_SHARE_OF_RUN = 0.5  # The rest learns the values of the task's own rewards.
_COUNTERS = 2**16
_DIRECTIONS = 12
_CELLS_IN_RANGE = 4


class Novelty(tf.Module):
    """Pays `bonus / √(1 + visits)` for a state, and less and less as the run goes on.

    Two states count as one if they share a cell along each of some random directions. The first
    batch fixes the cells' size, so that they depend on no unit. Visits are estimated from the
    replayed batches, so only the learner needs the counts. Each visit is there `replays` times.
    """

    def __init__(
        self, observation_spec: types.NestedTensorSpec, bonus: float, replays: float
    ) -> None:
        super().__init__()
        size = sum(spec.shape.num_elements() for spec in tf.nest.flatten(observation_spec))
        draws = np.random.RandomState(0)  # Its stream is frozen, as stored counts need.
        self._directions = np.float32(draws.normal(0, size**-0.5, [size, _DIRECTIONS]))
        self._shifts = np.float32(draws.uniform(size=_DIRECTIONS))
        self._multipliers = draws.randint(_COUNTERS, size=_DIRECTIONS, dtype=np.int64)
        self._bonus, self._replays = bonus, replays
        self.counts = tf.Variable(tf.zeros([_COUNTERS]), trainable=False)
        self.lows_and_ranges = tf.Variable(tf.fill([2, size], -1.0), trainable=False)

    def __call__(self, observations: types.NestedTensor, env_steps: tf.Tensor) -> tf.Tensor:
        """Counts a batch, and gives its bonuses."""
        cells = tf.floor(self._scaled(observations) @ self._directions + self._shifts)
        counters = tf.reduce_sum(tf.cast(cells, tf.int64) * self._multipliers, axis=1) % _COUNTERS
        self.counts.scatter_nd_add(counters[:, None], tf.ones(counters.shape))
        visits = tf.gather(self.counts, counters) / self._replays
        return self._bonus * clock.share_left(env_steps, None, _SHARE_OF_RUN) / tf.sqrt(1 + visits)

    def _scaled(self, observations: types.NestedTensor) -> tf.Tensor:
        entries = [tf.reshape(x, [x.shape[0], -1]) for x in tf.nest.flatten(observations)]
        rows = tf.concat([tf.cast(x, tf.float32) for x in entries], axis=1)
        low, high = tf.reduce_min(rows, axis=0), tf.reduce_max(rows, axis=0)
        is_first = self.lows_and_ranges[1] < 0
        kept = tf.where(is_first, tf.stack([low, high - low]), self.lows_and_ranges)
        low, width = tf.unstack(self.lows_and_ranges.assign(kept))
        # Any change in a number that was constant is news.
        return _CELLS_IN_RANGE * tf.where(width > 0, (rows - low) / width, 2 * tf.sign(rows - low))
