"""Backups: how a batch of transitions becomes a loss."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple, Protocol

import gin
import keras
import tensorflow as tf
from tf_agents.trajectories import Transition
from tf_agents.utils import common

from networks.quantiles import values_and_quantiles
from pe_agents import limits
from pe_agents.annotations import Amount, Range, Share, checked
from pe_agents.rules import Rule, q_learning, quantile_loss
from pe_agents.rules.selection import value_of


class _Losses(NamedTuple):
    per_head: tf.Tensor  # [batch, heads]
    next_q: tf.Tensor  # [states, heads, actions]: online values where the rule was applied.
    next_actions: tf.Tensor  # [states, heads]: what the rule chose there.


class Losses(_Losses):
    """A backup's result, which unpacks as three values.

    Attributes:
        td_errors: `[batch, heads]`, for priorities. Without them, each loss's root serves.
    """

    td_errors: tf.Tensor | None = None

    def __new__(
        cls,
        per_head: tf.Tensor,
        next_q: tf.Tensor,
        next_actions: tf.Tensor,
        td_errors: tf.Tensor | None = None,
    ) -> "Losses":
        losses = super().__new__(cls, per_head, next_q, next_actions)
        losses.td_errors = td_errors
        return losses

    def _replace(self, **changes: tf.Tensor) -> "Losses":  # type: ignore[misc, override]
        return Losses(**{**self._asdict(), "td_errors": self.td_errors, **changes})


class Backup(Protocol):
    """The replay builds transitions of `n_step` steps, discounted by `gamma`."""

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

    Attributes:
        gamma: The discount of one step.
        n_step: The rewards that a target adds up before it bootstraps.
        td_loss: `(targets, predictions) -> losses`, element by element.
        sum_over_batch: Sum a batch's losses instead of averaging them. This matters to
            an optimiser with a large ε.
        average_heads: Every head's target takes the heads' mean value of its next action
            (Liang et al. 2022), instead of its own.
    """

    gamma: Share = 0.99
    n_step: Annotated[int, Range(1, limits.N_STEP)] = 1
    td_loss: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] = common.element_wise_huber_loss
    sum_over_batch: bool = False
    average_heads: bool = dataclasses.field(default=False, kw_only=True)

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses:
        time_step, policy_step, outcome = transition
        next_q = tf.stop_gradient(online(outcome.observation))
        next_target_q = next_q if target is online else target(outcome.observation)
        next_actions = rule(next_q, next_target_q)
        if self.average_heads:
            next_target_q = _mean_for_every_head(next_target_q)
        difference = q_learning(
            online(time_step.observation, training=True),
            policy_step.action,
            outcome.reward,
            self.gamma * outcome.discount,
            next_target_q,
            next_actions,
        )
        return Losses(self.td_loss(*difference), next_q, next_actions, difference.errors)


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class QuantileBackup:
    """Quantile regression (Dabney et al. 2018). Rules and exports see each head's mean.

    A setting that it shares with `SampledBackup`, if left unbound, takes the config's value there.

    Attributes:
        kappa: Where the loss turns from quadratic to linear.
        average_heads: As in `SampledBackup`, quantile by quantile.
    """

    gamma: Share = 0.99
    n_step: Annotated[int, Range(1, limits.N_STEP)] = 1
    quantiles: Annotated[int, Range(2, limits.HEADS)] = 32
    kappa: Amount = 1.0
    sum_over_batch: bool = False
    average_heads: bool = False

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses:
        time_step, policy_step, outcome = transition
        next_target_q, next_quantiles = values_and_quantiles(target, outcome.observation)
        next_q = tf.stop_gradient(
            next_target_q if target is online else online(outcome.observation)
        )
        next_actions = rule(next_q, next_target_q)
        if self.average_heads:
            next_quantiles = _mean_for_every_head(next_quantiles)
        future = value_of(next_quantiles, next_actions[..., None])
        reward, discount = (x[:, None, None] for x in (outcome.reward, outcome.discount))
        targets = tf.stop_gradient(reward + tf.math.multiply_no_nan(future, self.gamma * discount))
        _, quantiles = values_and_quantiles(online, time_step.observation, training=True)
        predictions = value_of(quantiles, policy_step.action[:, None, None])
        losses = quantile_loss(targets, predictions, self.kappa)
        return Losses(losses, next_q, next_actions, tf.reduce_mean(targets - predictions, axis=-1))


def _mean_for_every_head(values: tf.Tensor) -> tf.Tensor:
    return tf.broadcast_to(tf.reduce_mean(values, axis=1, keepdims=True), tf.shape(values))
