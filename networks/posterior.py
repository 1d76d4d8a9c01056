"""An equivariant Q-network for Bernoulli bandits that is built on the arms' posteriors."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from networks.base import Layer, serializable
from networks.equivariant import Individual, IndividualPooling, pool
from networks.heads import ScaleGradient
from networks.set_networks import SetInput, SetOutput, set_input


def posterior(arms: tf.Tensor, prior: Sequence[float]) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and deviation of each rate, from `arms [..., 3]` and a Beta `prior`."""
    played, won = tf.maximum(arms[..., :1], 0), tf.maximum(arms[..., 1:2], 0)
    count = played + sum(prior)
    mean = (won + prior[0]) / count
    return mean, tf.sqrt(mean * (1 - mean) / (count + 1))


@serializable
class PosteriorFeatures(Layer):
    """What is known of each arm, against the best one and the time left, at unit scale."""

    def __init__(self, prior: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.prior = tuple(prior)

    def call(self, arms: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        mean, deviation = posterior(arms, self.prior)
        gap = pool("max", mean, mask) - mean
        log_count = tf.math.log(tf.maximum(arms[..., :1], 0) + sum(self.prior))
        log_rounds = tf.math.log(tf.maximum(arms[..., 2:], 1))
        log_arms = tf.math.log(pool("sum", tf.ones_like(mean), mask)) + tf.zeros_like(mean)
        features = [
            4 * mean - 2,
            8 * deviation - 1,
            log_count / 2 - 1,
            log_rounds / 2 - 2,
            log_arms - 2,
            4 * gap,
            2 * gap / (gap + deviation),
        ]
        return tf.concat(features, axis=-1)


@serializable
class PosteriorValues(Layer):
    """A dueling head: `[outputs [batch, arms, 3 × heads], arms] -> [batch, arms, heads]`.

    An arm's score is its mean plus a learned number of deviations. Its Q-value falls
    short of the state's value by its score's shortfall times a learned slope: putting
    off an experiment costs far less than making a bad one.
    """

    def __init__(self, prior: Sequence[float], learn_slope: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.prior = tuple(prior)
        self.learn_slope = learn_slope

    def call(self, inputs: Sequence[tf.Tensor], mask: Sequence[tf.Tensor]) -> tf.Tensor:
        outputs, arms = inputs
        optimism, slope, value = tf.split(outputs, 3, axis=-1)
        mean, deviation = posterior(arms, self.prior)
        rounds = tf.maximum(arms[..., 2:], 1)
        # In the last round, knowledge is worthless and Q is the expected reward.
        future = 1 - 1 / rounds
        score = mean + future * deviation * (1 + optimism)
        advantage = score - pool("max", score, mask[1])
        if self.learn_slope:
            advantage *= 1 - future * tf.sigmoid(2 * slope - 1)
        rate = pool("max", mean, mask[1]) + future * pool("mean", value, mask[1]) / 4
        return 2 * (rounds * rate + advantage) - rounds  # From wins to rewards of ±1.

    def compute_mask(self, inputs: Sequence[tf.Tensor], mask: Sequence[tf.Tensor]) -> tf.Tensor:
        return mask[1]


def posterior_network(
    observation_spec: tf.TensorSpec,
    num_actions: int,
    num_heads: int = 1,
    *,
    units: Sequence[int] = (32, 32),
    prior: Sequence[float] = (1.0, 1.0),
    learn_slope: bool = True,
) -> keras.Model:
    """Individual + pooling layers between posterior features and a dueling head.

    It takes the bandit's observation, padded with -1, and assumes that rates are drawn
    from the Beta distribution `prior`.
    """
    inputs = set_input(observation_spec, num_actions)
    arms = SetInput(1.0, padding_value=-1)(inputs)
    x = PosteriorFeatures(prior)(arms)
    for width in units:
        x = IndividualPooling(width, ["mean", "max"], "relu")(x)
    x = Individual(3 * num_heads)(ScaleGradient(1 / num_heads)(x))
    q_values = PosteriorValues(prior, learn_slope)([x, arms])
    return keras.Model(inputs, SetOutput()([q_values, arms]), name="posterior_network")
