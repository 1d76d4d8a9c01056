"""Sampling in proportion to weights, in time that grows with the logarithm of their number."""

import math

import tensorflow as tf

_WIDTH = 16  # A wide tree has few levels, and each level costs several operations.


class SumTree:
    """Each level is `[nodes, children]`, leaves first. All of it compiles under XLA."""

    def __init__(self, size: int) -> None:
        self.levels: list[tf.Variable] = []
        while not self.levels or size > 1:
            size = math.ceil(size / _WIDTH)
            self.levels.append(tf.Variable(tf.zeros([size, _WIDTH]), trainable=False))

    def get(self, leaves: tf.Tensor) -> tf.Tensor:
        siblings = tf.gather(self.levels[0], leaves // _WIDTH)
        return tf.gather(siblings, leaves % _WIDTH, batch_dims=1)

    def set(self, leaves: tf.Tensor, weights: tf.Tensor) -> None:
        nodes = leaves
        for level in self.levels:
            level.scatter_nd_update(tf.stack([nodes // _WIDTH, nodes % _WIDTH], axis=1), weights)
            nodes //= _WIDTH
            # Summed anew, since added differences would pile up rounding errors.
            weights = tf.reduce_sum(tf.gather(level, nodes), axis=1)

    def sample(self, count: int, rng: tf.random.Generator) -> tuple[tf.Tensor, tf.Tensor]:
        """Leaves, drawn independently, and the probability of each."""
        nodes = tf.zeros([count], tf.int64)
        # A draw for each level, since one float32 could not tell millions of leaves apart.
        draws = tf.unstack(rng.uniform([len(self.levels), count, 1]))
        for level, draw in zip(reversed(self.levels), draws, strict=True):
            children = tf.gather(level, nodes)
            sums = tf.cumsum(children, axis=1)
            is_reached = (sums > draw * sums[:, -1:]) & (children > 0)
            nodes = nodes * _WIDTH + tf.argmax(tf.cast(is_reached, tf.float32), axis=1)
        return nodes, self.get(nodes) / tf.reduce_sum(self.levels[-1])
