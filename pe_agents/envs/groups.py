"""Episodes in groups that share a seed: see `Environment.play_in_groups`."""

import tensorflow as tf
from tf_agents.typing import types


def episode_numbers(latest: types.Int, begins: types.Bool, group_size: int) -> tf.Tensor:
    """For each copy that `begins` an episode, the next number after `latest`.

    A number's group is its quotient by `group_size`. When all copies begin at once, as after a
    restart, so does a new group.
    """
    latest = tf.cast(latest, tf.int64)
    skipped = tf.cast(tf.reduce_all(begins), tf.int64) * (-(latest + 1) % group_size)
    return latest + skipped + tf.cumsum(tf.cast(begins, tf.int64))


class SharedStarts(tf.Module):
    """Hands each first state of a compiled environment to a whole group."""

    def __init__(self, group_size: int, like: types.NestedTensor) -> None:
        super().__init__()
        self._size = group_size
        self.latest_number = tf.Variable(-1, dtype=tf.int64, trainable=False)
        self.latest_state = [tf.Variable(x[:1], trainable=False) for x in tf.nest.flatten(like)]

    def hand_out(self, drawn: types.NestedTensor, begins: tf.Tensor) -> types.NestedTensor:
        """From a batch of new states, one for each copy that `begins` an episode."""
        latest = self.latest_number.read_value()
        numbers = episode_numbers(latest, begins, self._size)
        rows = numbers // self._size - latest // self._size  # Row 0 is the latest group's.
        pairs = zip(self.latest_state, tf.nest.flatten(drawn), strict=True)
        leaves = [tf.gather(tf.concat(pair, axis=0), rows) for pair in pairs]
        self.latest_number.assign(numbers[-1])
        for variable, leaf in zip(self.latest_state, leaves, strict=True):
            variable.assign(leaf[-1:])
        return tf.nest.pack_sequence_as(drawn, leaves)
