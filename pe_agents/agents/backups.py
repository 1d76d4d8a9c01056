"""Backups: how a batch of transitions becomes a loss."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Annotated, NamedTuple, Protocol, runtime_checkable

import gin
import tensorflow as tf
from tf_agents.trajectories import Transition
from tf_agents.utils import common

from networks import histograms, keras
from pe_agents import limits
from pe_agents.annotations import Amount, Range, Share, checked
from pe_agents.rules import Rule, q_learning, quantile_loss
from pe_agents.rules.losses import histogram_loss, noise_weighted_loss


class Losses(NamedTuple):
    """A backup's result.

    Attributes:
        per_head: `[batch, heads]`.
        next_q: `[states, heads, actions]`: the online values that the rule was given.
        next_actions: `[states, heads]`: what it chose there.
        td_errors: `[batch, heads]`, for priorities. Without them, each loss's root serves.
        metrics: Scalars to log, by name.
    """

    per_head: tf.Tensor
    next_q: tf.Tensor
    next_actions: tf.Tensor
    td_errors: tf.Tensor | None = None
    metrics: Mapping[str, tf.Tensor] = {}


@runtime_checkable
class Backup(Protocol):
    """The replay builds transitions of `n_step` steps, discounted by `gamma`.

    Called, each network gives Q-values. Its `named_outputs` gives all its outputs, as a dict.
    Under `Experiment.standardize`, values and the transition's rewards are in standard units. A
    backup that takes its rewards from elsewhere says so with a true `computes_rewards`.
    """

    @property
    def gamma(self) -> float: ...

    @property
    def n_step(self) -> int: ...

    @property
    def sum_over_batch(self) -> bool: ...

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses: ...


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class SampledBackup:
    """The n-step TD loss on the transitions as they happened.

    If the network predicts quantiles, it is their regression loss (Dabney et al. 2018), and if
    histograms, their cross-entropy (Farebrother et al. 2024). If it predicts "log_noise", each
    state weighs less the larger its TD errors usually are.

    Attributes:
        gamma: The discount of one step.
        n_step: The rewards that a target adds up before it bootstraps.
        td_loss: `(targets, predictions) -> losses`, element by element, for Q-values.
        sum_over_batch: Sum a batch's losses instead of averaging them. This matters to
            an optimiser with a large ε.
        average_heads: Every head's target takes the heads' mean value of its next action
            (Liang et al. 2022), instead of its own.
        kappa: Where the loss of a quantile turns from quadratic to linear.
    """

    gamma: Share = 0.99
    n_step: Annotated[int, Range(1, limits.N_STEP)] = 1
    td_loss: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] = common.element_wise_huber_loss
    sum_over_batch: bool = False
    average_heads: bool = False
    kappa: Amount = 1.0

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses:
        before, step, after = transition
        future = target.named_outputs(after.observation)
        next_q = future["q_values"] if target is online else online(after.observation)
        next_q = tf.stop_gradient(next_q)
        next_actions = rule(next_q, future["q_values"])

        output = "quantiles" if "quantiles" in future else "q_values"
        present = online.named_outputs(before.observation, training=True)
        difference = q_learning(
            present[output],
            step.action,
            after.reward,
            self.gamma * after.discount,
            _mean_for_every_head(future[output]) if self.average_heads else future[output],
            next_actions,
        )
        errors, metrics = difference.errors, dict[str, tf.Tensor]()
        if output == "quantiles":
            losses, errors = quantile_loss(*difference, self.kappa), tf.reduce_mean(errors, axis=-1)
        elif "bin_logits" in present:
            losses, metrics = _classified(difference.targets, present["bin_logits"], step.action)
        else:
            losses = self.td_loss(*difference)
            if "log_noise" in present:
                losses = noise_weighted_loss(losses, errors, present["log_noise"])
        return Losses(losses, next_q, next_actions, errors, metrics)


def _classified(
    targets: tf.Tensor, bin_logits: tf.Tensor, action: tf.Tensor
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """The histogram losses, and the share of the targets that lie beyond the bins."""
    *_, actions, bins = bin_logits.shape
    logits = (tf.one_hot(action, actions)[:, None, None] @ bin_logits)[:, :, 0]
    symlogs, centres = histograms.symlog(targets), histograms.centres(bins)
    beyond = tf.reduce_mean(tf.cast(tf.abs(symlogs) > centres[-1], tf.float32))
    return histogram_loss(symlogs, logits, centres), {"targets_beyond_bins": beyond}


def _mean_for_every_head(values: tf.Tensor) -> tf.Tensor:
    return tf.broadcast_to(tf.reduce_mean(values, axis=1, keepdims=True), tf.shape(values))
