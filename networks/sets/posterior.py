"""An equivariant Q-network for Bernoulli bandits that is built on the arms' posteriors."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from networks.base import Layer, chain, dense, hidden_layers, serializable
from networks.equivariant import Individual, pool
from networks.heads import ScaleGradient
from networks.keras_2 import keras
from networks.sets.layers import SetInput, SetOutput, set_input


def posterior(arms: tf.Tensor, prior: Sequence[float]) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and deviation of each rate, from `arms [..., 3]` and a Beta `prior`."""
    played, won = tf.maximum(arms[..., :1], 0), tf.maximum(arms[..., 1:2], 0)
    count = played + sum(prior)
    mean = (won + prior[0]) / count
    return mean, tf.sqrt(mean * (1 - mean) / (count + 1))


class _WithPrior(Layer):
    def __init__(self, prior: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.prior = tuple(prior)


@serializable
class PosteriorFeatures(_WithPrior):
    """What is known of each arm, beside the whole set and the time left, at unit scale."""

    def call(self, arms: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        mean, deviation = posterior(arms, self.prior)
        best_mean = pool("max", mean, mask)
        gap = best_mean - mean
        own = [
            4 * mean - 2,
            8 * deviation - 1,
            tf.math.log(tf.maximum(arms[..., :1], 0) + sum(self.prior)) / 2 - 1,
            4 * gap,
            2 * gap / (gap + deviation),
        ]
        untried = pool("sum", tf.cast(arms[..., :1] == 0, mean.dtype), mask)
        shared = [
            tf.math.log(tf.maximum(pool("max", arms[..., 2:], mask), 1)) / 2 - 2,
            2 * tf.math.rsqrt(untried + 1) - 1,
            4 * best_mean - 3,
            4 * (pool("max", mean + 2 * deviation, mask) - best_mean) - 1,
        ]
        return tf.concat([*own, tf.concat(shared, axis=-1) + tf.zeros_like(mean)], axis=-1)


@serializable
class Shortfall(_WithPrior):
    """`[optimism [batch, arms, heads], arms]` -> how far each arm's score trails the best.

    An arm's score is its mean plus a learned number of deviations.
    """

    def call(self, inputs: Sequence[tf.Tensor], mask: Sequence[tf.Tensor]) -> tf.Tensor:
        (optimism, arms), (_, in_play) = inputs, mask
        mean, deviation = posterior(arms, self.prior)
        # An untrained arm's bonus is about one deviation: softplus(0.5).
        score = mean + _future(arms) * deviation * tf.nn.softplus(optimism + 0.5)
        # Padding trails by any amount but 0, which marks the leader.
        return tf.where(in_play[..., None], pool("max", score, in_play) - score, 1)


@serializable
class Cost(Layer):
    """`[shortfall, features, arms]` -> what playing an arm instead of the leader costs.

    It is the shortfall times a slope, which an MLP reads from the arm and the leader:
    putting off an experiment costs hundreds of times less than making a bad one.
    """

    def __init__(self, units: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mlp = [*(dense(width, "relu") for width in units), dense(1)]

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        shortfall, features, arms = inputs
        is_leader = tf.cast(shortfall == 0, features.dtype)
        weights = is_leader / tf.maximum(pool("sum", is_leader, None), 1)
        leader = tf.matmul(weights, features, transpose_a=True)  # [batch, heads, features]
        # Shortfalls from 0.003 to 1, on a log scale, as about -1.5 to 1.5.
        distance = tf.math.log(tf.stop_gradient(shortfall)[..., None] + 0.003) / 2 + 1.5
        zeros = tf.zeros_like(distance)  # [batch, arms, heads, 1]
        x = tf.concat([features[:, :, None] + zeros, leader[:, None] + zeros, distance], axis=-1)
        for layer in self.mlp:
            x = layer(x)
        slope = 1 + _future(arms) * (tf.nn.softplus(2 * x[..., 0]) - 1)
        # A flat slope would pass no gradient to the scores, so a wrong leader would stay.
        fixed = tf.stop_gradient(shortfall)
        return slope * fixed + tf.maximum(tf.stop_gradient(slope), 0.5) * (shortfall - fixed)


@serializable
class PosteriorValues(_WithPrior):
    """A dueling head: `[cost, value, arms] -> [batch, arms, heads]`."""

    def call(self, inputs: Sequence[tf.Tensor], mask: Sequence[tf.Tensor]) -> tf.Tensor:
        (cost, value, arms), (*_, in_play) = inputs, mask
        rounds = tf.maximum(arms[..., 2:], 1)
        best_mean = pool("max", posterior(arms, self.prior)[0], in_play)
        rate = best_mean + _future(arms) * pool("mean", value, in_play) / 4
        return rounds * (2 * rate - 1) - 2 * cost  # From wins to rewards of ±1.


def _future(arms: tf.Tensor) -> tf.Tensor:
    """0 in the last round, where knowledge is worthless and Q is the expected reward."""
    return 1 - 1 / tf.maximum(arms[..., 2:], 1)


def posterior_network(
    observation_spec: tf.TensorSpec,
    num_actions: int,
    num_heads: int = 1,
    *,
    units: Sequence[int] = (32, 32),
    slope_units: Sequence[int] | None = (16, 16),
    prior: Sequence[float] = (1.0, 1.0),
    layer_norm: bool = False,
) -> keras.Model:
    """Individual layers between pooled posterior features and a dueling head.

    It takes the bandit's observation, padded with -1, and assumes that rates are drawn
    from the Beta distribution `prior`. Without `slope_units`, an arm costs its whole
    shortfall.
    """
    inputs = set_input(observation_spec, num_actions)
    arms = SetInput(1.0, padding_value=-1)(inputs)
    features = PosteriorFeatures(prior)(arms)
    x = chain(features, hidden_layers(Individual, units, "relu", layer_norm))
    x = ScaleGradient(1 / num_heads)(x)
    cost = Shortfall(prior)([Individual(num_heads)(x), arms])
    if slope_units is not None:
        cost = Cost(slope_units)([cost, features, arms])
    q_values = PosteriorValues(prior)([cost, Individual(num_heads)(x), arms])
    return keras.Model(inputs, SetOutput()([q_values, arms]), name="posterior_network")
