"""Backups: how a batch of transitions becomes a loss."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Protocol

import gin
import keras
import tensorflow as tf
from tf_agents.trajectories import Transition
from tf_agents.utils import common

from pe_agents.errors import require_integer, require_number
from pe_agents.rules import Rule, td_targets
from pe_agents.rules.selection import value_of


class Losses(NamedTuple):
    """A backup's result."""

    per_head: tf.Tensor  # [batch, heads]
    next_q: tf.Tensor  # [states, heads, actions]: online values where the rule was applied.
    next_actions: tf.Tensor  # [states, heads]: what the rule chose there.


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
@dataclasses.dataclass(frozen=True)
class SampledBackup:
    """The n-step TD loss on the transitions as they happened.

    Attributes:
        td_loss: `(targets, predictions) -> losses`, element by element.
        sum_over_batch: Sum a batch's losses instead of averaging them. This matters to
            an optimiser with a large ε.
    """

    gamma: float = 0.99
    n_step: int = 1
    td_loss: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] = common.element_wise_huber_loss
    sum_over_batch: bool = False

    def __post_init__(self) -> None:
        require_number("SampledBackup.gamma", self.gamma, high=1)
        require_integer("SampledBackup.n_step", self.n_step)

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses:
        time_step, policy_step, outcome = transition
        next_q = tf.stop_gradient(online(outcome.observation))
        next_target_q = target(outcome.observation)
        next_actions = rule(next_q, next_target_q)
        targets = td_targets(
            outcome.reward, self.gamma * outcome.discount, next_target_q, next_actions
        )
        q_values = online(time_step.observation, training=True)
        losses = self.td_loss(targets, value_of(q_values, policy_step.action[:, None]))
        return Losses(losses, next_q, next_actions)
