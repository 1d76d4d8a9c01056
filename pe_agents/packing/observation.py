"""What a packer sees, in training and in `pack` alike. All sizes are shares of the capacity."""

import math

import tensorflow as tf

HORIZON = 200  # More items left than this all look alike.
_ROUNDING = 1e-7  # An exact fit may come out just under 0.


def observe(
    rooms: tf.Tensor, counts: tf.Tensor, item: tf.Tensor, items_left: tf.Tensor
) -> dict[str, tf.Tensor]:
    """`rooms [batch, kinds]` are those of the open bins, and `counts` how many have each."""
    after = rooms - item[:, None]
    left = tf.minimum(items_left, HORIZON)
    clocks = [left / HORIZON, tf.math.log1p(left) / math.log1p(HORIZON), tf.exp(-left / 10)]
    fits = tf.cast(after > -_ROUNDING, tf.float32)
    return {
        "bins": tf.stack([rooms, tf.maximum(after, 0), fits], axis=-1),
        "bins_count": counts,
        "item": tf.stack([item, *clocks], axis=-1),
    }
