"""A self-predictive loss, which `atari_screening` tries and the library lacks."""

from typing import Any

import gin
import tensorflow as tf
from tf_agents.trajectories import Transition

from networks import keras
from networks.base import dense
from networks.ensembles import NetworkFactory
from pe_agents.agents.backups import Losses, SampledBackup
from pe_agents.rules import Rule

_WEIGHT = 2


@gin.configurable
def with_predictor(
    spec: tf.TensorSpec, num_actions: int, num_heads: int, network: NetworkFactory = gin.REQUIRED
) -> keras.Model:
    """`network`, which also names its first dense layer, and holds an MLP to predict that."""
    plain = network(spec, num_actions, num_heads)
    hidden = next(x for x in plain.layers if isinstance(x, keras.layers.Dense)).output
    model = keras.Model(plain.input, plain.output | {"hidden": _in_float32(hidden)})
    state_and_action = keras.Input([hidden.shape[-1] + num_actions])
    guess = _in_float32(dense(hidden.shape[-1])(dense(128, "relu")(state_and_action)))
    model.predictor = keras.Model(state_and_action, guess, name="predictor")
    return model


with_predictor.suits_mixed_precision = True


@gin.configurable
class SelfPredictiveBackup:
    """Adds to `SampledBackup` a loss for predicting the target network's hidden layer, n steps on,
    from the present one and the action (compare Schwarzer et al. 2021).
    """

    def __init__(self) -> None:
        self._backup = backup = SampledBackup()
        self.gamma, self.n_step, self.sum_over_batch = backup.gamma, backup.n_step, False

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses:
        present, future = _Remembering(online), _Remembering(target)
        losses = self._backup(transition, present, future, rule)
        _, heads, actions = losses.next_q.shape
        (predictor,) = (x for x in online.other_layers if x.name == "predictor")
        action = 4 * tf.one_hot(transition.action_step.action, actions)
        guess = predictor(tf.concat([_centred(present.outputs["hidden"]), action], axis=1))
        truth = tf.stop_gradient(tf.nn.l2_normalize(_centred(future.outputs["hidden"]), axis=1))
        cosine = tf.reduce_sum(tf.nn.l2_normalize(guess, axis=1) * truth, axis=1)
        return losses._replace(per_head=losses.per_head + _WEIGHT * (1 - cosine)[:, None] / heads)


class _Remembering:
    """A network that keeps its last named outputs, which saves a second pass."""

    def __init__(self, network: keras.Model) -> None:
        self._network = network

    def __call__(self, observation: tf.Tensor) -> tf.Tensor:
        return self._network(observation)

    def named_outputs(self, observation: tf.Tensor, **options: Any) -> dict[str, tf.Tensor]:
        self.outputs = self._network.named_outputs(observation, **options)
        return self.outputs


def _centred(hidden: tf.Tensor) -> tf.Tensor:
    """Over the batch: what all screens share would be too easy to predict."""
    hidden -= tf.reduce_mean(hidden, axis=0)
    return hidden * tf.math.rsqrt(tf.reduce_mean(hidden * hidden) + 1e-8)


def _in_float32(x: tf.Tensor) -> tf.Tensor:
    return keras.layers.Activation("linear", dtype="float32")(x)
