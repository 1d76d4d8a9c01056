"""Backups: how a batch of transitions becomes a loss."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple, Protocol

import gin
import keras
import tensorflow as tf
from tf_agents.trajectories import Transition
from tf_agents.utils import common

from pe_agents import limits
from pe_agents.annotations import Range, Share, checked
from pe_agents.rules import Rule, q_learning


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
        td_loss: `(targets, predictions) -> losses`, element by element.
        sum_over_batch: Sum a batch's losses instead of averaging them. This matters to
            an optimiser with a large ε.
    """

    gamma: Share = 0.99
    n_step: Annotated[int, Range(1, limits.N_STEP)] = 1
    td_loss: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] = common.element_wise_huber_loss
    sum_over_batch: bool = False

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses:
        time_step, policy_step, outcome = transition
        next_q = tf.stop_gradient(online(outcome.observation))
        next_target_q = target(outcome.observation)
        next_actions = rule(next_q, next_target_q)
        difference = q_learning(
            online(time_step.observation, training=True),
            policy_step.action,
            outcome.reward,
            self.gamma * outcome.discount,
            next_target_q,
            next_actions,
        )
        return Losses(self.td_loss(*difference), next_q, next_actions, difference.errors)
