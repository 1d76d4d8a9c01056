"""What a packer sees, in training and in `pack` alike. All sizes are shares of the capacity."""

import math
from typing import NamedTuple

import tensorflow as tf

_ROUNDING = 2e-7  # Equal shares may differ by this in float32.


class View(NamedTuple):
    """The settings of `BinPacking` that decide its observation."""

    countdown: int
    shows_counts: bool

    def observe(
        self, rooms: tf.Tensor, counts: tf.Tensor, item: tf.Tensor, items_left: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """`rooms [batch, kinds]` are a new bin's and the open bins', `counts` of each."""
        after = rooms - item[:, None]
        features = [rooms, tf.maximum(after, 0), tf.cast(after > -_ROUNDING, tf.float32)]
        if self.shows_counts:
            alike = tf.where(rooms < 1, counts, 0)
            is_joined = tf.abs(after[:, None] - rooms[:, :, None]) < _ROUNDING
            alike_after = tf.reduce_sum(tf.where(is_joined, alike[:, :, None], 0), axis=1)
            features += [n / (n + 1) for n in (alike, alike_after)]
        left = tf.minimum(items_left, self.countdown)
        clocks = [
            left / self.countdown,
            tf.math.log1p(left) / math.log1p(self.countdown),
            tf.exp(-left / 10),
        ]
        return {
            "bins": tf.stack(features, axis=-1),
            "bins_count": counts,
            "item": tf.stack([item, *clocks], axis=-1),
        }
