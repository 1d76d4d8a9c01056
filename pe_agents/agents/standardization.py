"""Learning that does not depend on the units of rewards or observations."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf
from tf_agents.trajectories import Transition

from networks import standardization
from networks.ensembles import NetworkFactory

_LONGEST_HORIZON = 1_000  # In transitions. With γ = 1, a batch may show no end at all.
_GAIN = 0.3  # A fine scale resolves the small gaps between actions sooner.
_LEAST_SCALE = 0.01  # Of the usual value. Where every reward is alike, no error is left.
_OPTIMISM = 1.0


class Standardization:
    """Lets a network learn `(value - offset) / scale`, from standardised observations.

    Both numbers come from rewards and discounts alone, and so cannot chase the network's own
    errors. The usual value is the constant that solves Bellman's equation on average. The scale
    follows the TD errors that this constant leaves. The offset lies one scale above the usual
    value, so that what the network has not learned yet looks worth trying.

    Attributes:
        statistics: A count, and the means of the reward, of 1 - discount, and of those errors'
            squares.
    """

    def __init__(self) -> None:
        self.statistics = tf.Variable(tf.zeros([4]), trainable=False, name="value_statistics")

    @staticmethod
    def network(factory: NetworkFactory) -> NetworkFactory:
        def build(*arguments: Any) -> keras.Model:
            with standardization.standardizing():
                return factory(*arguments)

        return build

    def __call__(
        self, steps: Transition, gamma: float, networks: Sequence[keras.Model]
    ) -> Transition:
        """Adds the steps to all statistics, and gives them back with standardised rewards."""
        before, _, after = steps
        axes = after.reward.shape.rank
        batch = tf.nest.map_structure(
            lambda x: tf.reshape(x, [-1, *x.shape[axes:]]), before.observation
        )
        for network in dict.fromkeys(networks):
            standardization.adapt(network, batch)
        leak = 1 - gamma * after.discount
        self._add(after.reward, leak)
        offset, scale = self._offset_and_scale()
        reward = (after.reward - leak * offset) / scale
        return steps._replace(next_time_step=after._replace(reward=reward))

    def in_users_units(self, values: tf.Tensor) -> tf.Tensor:
        offset, scale = self._offset_and_scale()
        return offset + scale * values

    def for_logs(self, statistics: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """With `mean_q` in the user's units. Losses and gradients stay in the learner's."""
        return {k: self.in_users_units(x) if k == "mean_q" else x for k, x in statistics.items()}

    def _add(self, reward: tf.Tensor, leak: tf.Tensor) -> None:
        count, *means = tf.unstack(self.statistics)
        size = tf.cast(tf.size(reward), tf.float32)
        total = tf.minimum(count, standardization.MEMORY) + size

        def moved(index: int, values: tf.Tensor) -> tf.Tensor:
            return means[index] + tf.reduce_sum(values - means[index]) / total

        mean_reward, mean_leak = moved(0, reward), moved(1, leak)
        errors = reward - leak * mean_reward * _horizon(mean_leak)
        self.statistics.assign(tf.stack([total, mean_reward, mean_leak, moved(2, errors**2)]))

    def _offset_and_scale(self) -> tuple[tf.Tensor, tf.Tensor]:
        _, reward, leak, variance = tf.unstack(self.statistics)
        usual = reward * _horizon(leak)
        scale = tf.maximum(_GAIN * tf.sqrt(variance), _LEAST_SCALE * tf.abs(usual))
        return usual + _OPTIMISM * scale, tf.where(scale > 0, scale, 1)


def _horizon(leak: tf.Tensor) -> tf.Tensor:
    return 1 / tf.maximum(leak, 1 / _LONGEST_HORIZON)
