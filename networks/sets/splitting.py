"""An equivariant network that splits a batch of traffic among the arms of a test."""

from collections.abc import Sequence

import tensorflow as tf

from networks.base import Layer, serializable
from networks.equivariant import Individual, IndividualPooling, pool
from networks.keras_2 import keras
from networks.sets.layers import SetInput, SetOutput, set_input


def noise_variance(mean: tf.Tensor) -> tf.Tensor:
    """Of one trial. It stays positive on padding, and for an imagined mean above 1."""
    return tf.maximum(mean, 1e-12) * tf.maximum(1 - mean, 0.01)


class Standing:
    """Each arm beside the leader. All broadcast to `[batch, arms, 1]`, finite on padding too."""

    def __init__(self, arms: tf.Tensor, mask: tf.Tensor) -> None:
        self.mean, self.pseudo_count, self.remaining, self.batch = tf.split(
            tf.abs(arms), 4, axis=-1
        )
        self.deviation = tf.sqrt(noise_variance(self.mean) / self.pseudo_count)
        self.best_mean = pool("max", self.mean, mask)
        self.gap = tf.maximum(self.best_mean - self.mean, 0)
        self.distance = self.gap / self.deviation
        self.future = 1 - self.batch / self.remaining
        self.contends = 1 / (1 + self.distance**2 / 2) ** 2  # 1 for the leader, 0 if hopeless.
        self.contenders = pool("sum", self.contends, mask)
        self.usual_deviation = pool("sum", self.contends * self.deviation, mask) / self.contenders


@serializable
class SplitFeatures(Layer):
    """Ratios without units, so that a rate of 0.1% is the same problem as one of 30%."""

    def call(self, arms: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        own = Standing(arms, mask)
        features = [
            2 * own.contends - 1,
            tf.math.log(1 + own.distance) - 1,
            tf.math.log(1 + own.gap / own.usual_deviation) - 1,
            tf.math.log(own.deviation / own.usual_deviation),
            4 * tf.minimum(own.deviation / own.mean, 1) - 1,
            tf.math.log(0.01 + own.remaining / own.pseudo_count) / 3,
            tf.math.log(0.01 + own.batch / own.pseudo_count) / 3,
            tf.math.log(own.batch / own.remaining) / 1.5 + 1.5,
            2 * own.future - 1,
            tf.math.log(own.contenders) - 1 + tf.zeros_like(own.mean),
        ]
        return tf.concat(features, axis=-1)


@serializable
class SplitLogits(Layer):
    """`[a level and a slope for each arm, arms]` -> logits that fall with the gap to the leader.

    The slope grows without bound in the last batch, which so goes to the highest mean.
    """

    def call(self, inputs: Sequence[tf.Tensor], mask: Sequence[tf.Tensor]) -> tf.Tensor:
        (level, slope), own = tf.split(inputs[0], 2, axis=-1), Standing(inputs[1], mask[1])
        urgency = tf.math.rsqrt(tf.maximum(own.future, 1e-8))
        return 2 * level - urgency * own.distance * (0.25 + 2 * tf.nn.softplus(slope))


def split_network(
    observation_spec: tf.TensorSpec,
    num_actions: int,
    num_heads: int = 1,
    *,
    units: Sequence[int] = (32, 32),
) -> keras.Model:
    """Gives each arm a logit, whose softmax is its share of the batch.

    An arm's row is its rate's posterior mean, that posterior's pseudo-count (a Beta's
    a + b), the remaining budget and the batch size. Padding is -1.
    """
    if num_heads != 1:
        raise ValueError(f"split_network has one head, not {num_heads}")
    inputs = set_input(observation_spec, num_actions)
    arms = SetInput(1.0, padding_value=-1)(inputs)
    x = Individual(units[0], "relu")(SplitFeatures()(arms))
    for width in units[1:]:
        x = IndividualPooling(width, "max", "relu")(x)
    logits = SplitLogits()([Individual(2)(x), arms])
    return keras.Model(inputs, SetOutput()([logits, arms]), name="split_network")
