"""Advantages with no critic: an episode's return, beside those of others from the same seed."""

from typing import NamedTuple

import tensorflow as tf
from tf_agents.trajectories import StepType, TimeStep

from pe_agents.envs.groups import episode_numbers
from pe_agents.rules.policy_gradients import group_advantages


class Episode(NamedTuple):
    """Of each step."""

    number: tf.Tensor  # In order of beginning, as `Environment.play_in_groups` counts.
    return_so_far: tf.Tensor  # With this step's reward.


EPISODE_SPEC = Episode(tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.float64))


class Groups(tf.Module):
    """Follows which episode each copy of the environment is playing."""

    def __init__(self, size: int, num_envs: int) -> None:
        super().__init__()
        self._size = size
        self.numbers = tf.Variable(tf.fill([num_envs], tf.constant(-1, tf.int64)), trainable=False)
        self.returns = tf.Variable(tf.zeros([num_envs], tf.float64), trainable=False)

    def follow(self, time_step: TimeStep, outcome: TimeStep) -> Episode:
        begins = tf.equal(time_step.step_type, StepType.FIRST)
        numbers = episode_numbers(tf.reduce_max(self.numbers), begins, self._size)
        numbers = tf.where(begins, numbers, self.numbers)
        returns = tf.where(begins, tf.zeros_like(self.returns), self.returns)
        returns += tf.cast(outcome.reward, tf.float64)
        self.numbers.assign(numbers)
        self.returns.assign(returns)
        return Episode(numbers, returns)

    def advantages(
        self, episodes: Episode, ends: tf.Tensor, new_steps: int
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """For `[envs, time]` steps, each one's advantage, and whether to learn from it now.

        A group is learned from once: when its last episode has ended within the `new_steps`.
        """
        envs, length = ends.shape
        # A step begins at most one episode, and a restart skips fewer than it begins.
        slots = 2 * envs * length
        oldest = (tf.reduce_max(episodes.number) // self._size + 1) * self._size - slots
        is_recent = episodes.number >= oldest
        place, ends = tf.maximum(episodes.number - oldest, 0), ends & is_recent

        def at_ends(values: tf.Tensor) -> tf.Tensor:
            values = tf.where(ends, tf.cast(values, tf.float64), tf.constant(0, tf.float64))
            return tf.reshape(tf.math.unsorted_segment_sum(values, place, slots), [-1, self._size])

        is_whole = tf.reduce_all(at_ends(1) == 1, axis=1)
        is_new = tf.reduce_any(at_ends(tf.range(length) >= length - new_steps) > 0, axis=1)
        advantages = tf.reshape(group_advantages(at_ends(episodes.return_so_far)), [-1])
        is_due = tf.gather(is_whole & is_new, place // self._size) & is_recent
        return tf.cast(tf.gather(advantages, place), tf.float32), is_due
