"""Learning that does not depend on the units of rewards or observations."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
from tf_agents.trajectories import Transition

from networks import keras, standardization
from networks.ensembles import NetworkFactory
from pe_agents.runtime import clock

_LONGEST_HORIZON = 1_000  # In transitions. With γ = 1, a batch may show no end at all.
_GAIN = 0.3  # A fine scale resolves the small gaps between actions sooner.
_RARE_GAIN = 0.05  # Of a rare reward, which hardly shows in a deviation.
_LEAST_SCALE = 1e-4  # Of the mean reward. Where every reward is alike, only rounding is left.
_LEAST_WEIGHT = 1e-3  # Updates may come at or past the planned last step.


class Standardization:
    """Lets a network learn `(value - offset) / scale`, from standardised observations.

    Both numbers come from the batches' rewards and discounts, and not from the network. The
    usual value is the constant that solves Bellman's equation on average. The scale follows the
    TD errors that this constant leaves. The offset lies one scale above the usual value, so that
    what the network has not learned yet looks worth trying.

    Attributes:
        statistics: A count, and the means of the reward, of 1 - discount, and of those errors'
            sizes and squares.
    """

    def __init__(self) -> None:
        self.statistics = tf.Variable(tf.zeros([5]), trainable=False, name="value_statistics")

    @staticmethod
    def network(factory: NetworkFactory) -> NetworkFactory:
        def build(*arguments: Any) -> keras.Model:
            with standardization.standardizing():
                return factory(*arguments)

        return build

    def __call__(
        self,
        steps: Transition,
        gamma: float,
        networks: Sequence[keras.Model],
        weight: tf.Tensor | float = 1.0,
    ) -> Transition:
        """Adds the steps to all statistics, and gives them back with standardised rewards.

        Each step counts `weight` times.
        """
        before, _, after = steps
        axes = after.reward.shape.rank
        batch = tf.nest.map_structure(
            lambda x: tf.reshape(x, [-1, *x.shape[axes:]]), before.observation
        )
        for network in dict.fromkeys(networks):
            standardization.adapt(network, batch, weight)
        leak = 1 - gamma * after.discount
        self._add(after.reward, leak, weight)
        offset, scale = self._offset_and_scale()
        reward = (after.reward - leak * offset) / scale
        return steps._replace(next_time_step=after._replace(reward=reward))

    def start_anew(self) -> None:
        """The next batch replaces the statistics of values. Until then, they hold."""
        self.statistics[0].assign(0)

    def in_users_units(self, values: tf.Tensor) -> tf.Tensor:
        offset, scale = self._offset_and_scale()
        # TFLite's arithmetic would make a masked action's −inf finite.
        return tf.where(values == float("-inf"), values, offset + scale * values)

    def for_logs(self, statistics: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """With `mean_q` in the user's units. Losses and gradients stay in the learner's."""
        return {k: self.in_users_units(x) if k == "mean_q" else x for k, x in statistics.items()}

    def _add(self, reward: tf.Tensor, leak: tf.Tensor, weight: tf.Tensor | float) -> None:
        # Old means may be so much larger than the new that their rounding would swamp them.
        count, *means = tf.unstack(tf.where(self.statistics[0] > 0, self.statistics, 0))
        size = weight * tf.cast(tf.size(reward), tf.float32)
        total = tf.minimum(count, standardization.MEMORY) + size

        def moved(index: int, values: tf.Tensor) -> tf.Tensor:
            return means[index] + weight * tf.reduce_sum(values - means[index]) / total

        mean_reward, mean_leak = moved(0, reward), moved(1, leak)
        errors = reward - leak * mean_reward * _horizon(mean_leak)
        spread = moved(2, tf.abs(errors)), moved(3, errors**2)
        self.statistics.assign(tf.stack([total, mean_reward, mean_leak, *spread]))

    def _offset_and_scale(self) -> tuple[tf.Tensor, tf.Tensor]:
        _, reward, leak, size, variance = tf.unstack(self.statistics)
        rare_size = tf.math.divide_no_nan(variance, size)  # The same however rare it is.
        scale = tf.reduce_max(
            [_GAIN * tf.sqrt(variance), _RARE_GAIN * rare_size, _LEAST_SCALE * tf.abs(reward)]
        )
        scale = tf.where(scale > 0, scale, 1)
        return reward * _horizon(leak) + scale, scale


def statistics_weight(env_steps: tf.Tensor) -> tf.Tensor:
    """Slows the statistics over a run, much as a cosine slows the learning rate.

    They would otherwise shift when a replay drops its first, random steps, and late in a run
    the network can no longer follow.
    """
    return tf.maximum(clock.share_left(env_steps, None) ** 2, _LEAST_WEIGHT)


def _horizon(leak: tf.Tensor) -> tf.Tensor:
    return 1 / tf.maximum(leak, 1 / _LONGEST_HORIZON)
