"""Losses that `atari_screening` tries, and the network that they need. The library has neither."""

import dataclasses

import gin
import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Transition
from tf_agents.utils import common

from networks import keras
from networks.base import dense
from networks.heads import Dueling, ScaleGradient, separate_heads
from networks.multi_head import Torso
from pe_agents.agents.backups import Losses
from pe_agents.rules import Rule
from pe_agents.rules.losses import noise_weighted_loss
from pe_agents.rules.selection import value_of

_HEAD_UNITS = 64
_EDGES = np.linspace(-2.4, 4.7, 33, dtype=np.float32)  # Values from −10 to 109, as symlogs.
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2
_SMOOTHING = 0.75 * (_EDGES[1] - _EDGES[0])
_FIRST_LOGITS = -1.5 * np.abs(_CENTRES)  # So that values start near 0.


class HistogramValue(keras.layers.Layer):
    def call(self, logits: tf.Tensor) -> tf.Tensor:
        symlog = tf.reduce_sum(tf.nn.softmax(logits) * _CENTRES, axis=-1)
        return tf.sign(symlog) * (tf.exp(tf.abs(symlog)) - 1)


@gin.configurable
def candidate_network(
    spec: tf.TensorSpec,
    num_actions: int,
    num_heads: int,
    torso: Torso = gin.REQUIRED,
    histograms: bool = False,
    predicts_noise: bool = False,
    predicts_itself: bool = False,
) -> keras.Model:
    """The dueling heads of `multi_head_network`, which also name their hidden layer."""
    frames, width = keras.Input(spec.shape, dtype=spec.dtype), num_heads * _HEAD_UNITS
    hidden = dense(width, "linear")(ScaleGradient(1 / num_heads)(torso(frames, spec)))

    def heads(size: int) -> tf.Tensor:
        return separate_heads(lambda *_: hidden, num_heads, [_HEAD_UNITS], size, False, True)

    if histograms:
        shape = [num_heads, num_actions + 1, len(_CENTRES)]
        rows = keras.layers.Reshape(shape, dtype="float32")(heads(shape[1] * shape[2]))
        value, advantages = rows[:, :, :1], rows[:, :, 1:]
        logits = value + advantages - tf.reduce_mean(advantages, 2, keepdims=True) + _FIRST_LOGITS
        outputs = {"logits": logits, "q_values": HistogramValue(dtype="float32")(logits)}
    elif predicts_noise:
        columns = heads(num_actions + 2)
        outputs = {"q_values": Dueling(dtype="float32")(columns[..., :-1])}
        outputs["log_noise"] = columns[..., -1]
    else:
        outputs = {"q_values": Dueling(dtype="float32")(heads(num_actions + 1))}
    model = keras.Model(frames, outputs | {"hidden": _in_float32(hidden)})
    if predicts_itself:
        state_and_action = keras.Input([width + num_actions])
        guess = _in_float32(dense(width)(dense(128, "relu")(state_and_action)))
        model.predictor = keras.Model(state_and_action, guess, name="predictor")
    return model


candidate_network.suits_mixed_precision = True


@gin.configurable
@dataclasses.dataclass(frozen=True)
class CandidateBackup:
    """`SampledBackup`, with whichever losses the network has outputs for.

    Attributes:
        gap_share: A target falls by this share of its action's gap to the best (advantage
            learning, Bellemare et al. 2016), which is Munchausen DQN at a temperature of 0.
        prediction_weight: Of the loss for predicting the target network's hidden layer, n steps
            on, from the present one and the action (compare Schwarzer et al. 2021).
    """

    gamma: float = 0.98
    n_step: int = 5
    gap_share: float = 0
    prediction_weight: float = 0
    sum_over_batch: bool = False

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses:
        before, step, after = transition
        future = target.named_outputs(after.observation)
        next_q = tf.stop_gradient(online(after.observation))
        next_actions = rule(next_q, future["q_values"])
        present = online.named_outputs(before.observation, training=True)
        action = tf.one_hot(step.action, next_q.shape[-1])
        values = tf.reduce_sum(present["q_values"] * action[:, None], axis=-1)

        next_values = value_of(future["q_values"], next_actions)
        targets = after.reward[:, None] + (self.gamma * after.discount)[:, None] * next_values
        if self.gap_share:
            gaps = tf.reduce_max(present["q_values"], axis=-1) - values
            targets -= self.gap_share * tf.minimum(gaps, 1)
        targets = tf.stop_gradient(targets)
        errors = targets - values

        if "logits" in present:
            logits = tf.reduce_sum(present["logits"] * action[:, None, :, None], axis=2)
            losses = tf.nn.softmax_cross_entropy_with_logits(_histogram(targets), logits)
        else:
            losses = common.element_wise_huber_loss(targets, values)
        if "log_noise" in present:
            losses = noise_weighted_loss(losses, errors, present["log_noise"])
        if self.prediction_weight:
            (predictor,) = (x for x in online.other_layers if x.name == "predictor")
            guess = predictor(tf.concat([_centred(present["hidden"]), 4 * action], axis=1))
            truth = tf.stop_gradient(tf.nn.l2_normalize(_centred(future["hidden"]), axis=1))
            cosine = tf.reduce_sum(tf.nn.l2_normalize(guess, axis=1) * truth, axis=1)
            losses += self.prediction_weight * (1 - cosine)[:, None] / losses.shape[1]
        return Losses(losses, next_q, next_actions, errors)


def _histogram(values: tf.Tensor) -> tf.Tensor:
    """A Gaussian around each value (HL-Gauss, Farebrother et al. 2024)."""
    symlogs = tf.sign(values) * tf.math.log1p(tf.abs(values))
    symlogs = tf.clip_by_value(symlogs, _CENTRES[0], _CENTRES[-1])
    return tf.nn.softmax(-0.5 * ((_CENTRES - symlogs[..., None]) / _SMOOTHING) ** 2)


def _centred(hidden: tf.Tensor) -> tf.Tensor:
    """Over the batch: what all screens share would be too easy to predict."""
    hidden -= tf.reduce_mean(hidden, axis=0)
    return hidden * tf.math.rsqrt(tf.reduce_mean(hidden * hidden) + 1e-8)


def _in_float32(x: tf.Tensor) -> tf.Tensor:
    return keras.layers.Activation("linear", dtype="float32")(x)
