"""Replaying each episode once when it ends, from its last step to its first (Lin 1992)."""

from collections.abc import Callable

import tensorflow as tf
from tf_agents.trajectories import StepType, Transition

from pe_agents.replay.ring import RingReplay


class BackwardPasses:
    """A reward then reaches the episode's start at once, and not a step for each lucky draw."""

    def __init__(
        self, ring: RingReplay, batch_size: int, learn: Callable[[Transition], object]
    ) -> None:
        self._ring, self._batch_size, self._learn = ring, batch_size, learn
        with tf.device(ring.device):
            # For each environment: the row that is next, and how many are still to come.
            self._rows, self._left = self.variables = [
                tf.Variable(tf.zeros([ring.layout.num_envs], tf.int64), trainable=False)
                for _ in range(2)
            ]

    @tf.function(autograph=False)
    def note(self, step_type: tf.Tensor) -> None:
        """Of the outcome that was added last. An episode takes over from an unfinished pass."""
        has_ended = step_type == StepType.LAST
        row, length = self._ring.newest_steps()
        self._rows.assign(tf.where(has_ended, row, self._rows))
        self._left.assign(tf.where(has_ended, length, self._left))

    @tf.function(autograph=False)
    def replay_pending(self) -> None:
        def learn(batches: tf.Tensor) -> list[tf.Tensor]:
            self._learn(self._next_batch())
            return [batches + 1]

        tf.while_loop(lambda _: tf.reduce_any(self._left > 0), learn, [0])

    def _next_batch(self) -> Transition:
        """Consecutive steps of one episode. Its last batch is filled up with later ones again."""
        size, env = self._batch_size, tf.argmax(self._left)
        back = tf.range(size, dtype=tf.int64) % tf.gather(self._left, env)
        rows = tf.gather(self._rows, env) - back
        taken = size * tf.one_hot(env, self._left.shape[0], dtype=tf.int64)
        self._rows.assign_sub(taken)
        self._left.assign_sub(taken)
        return self._ring.transitions(rows, tf.fill([size], env))
