"""The multi-head agent behind Double, Bootstrapped, Voting and Optimal Swarm DQN."""

import dataclasses
from typing import Annotated

import gin
import tensorflow as tf
from tf_agents.agents import data_converter, tf_agent
from tf_agents.trajectories import TimeStep, Transition
from tf_agents.typing import types

from pe_agents.agents.algorithm import Statistics
from pe_agents.agents.backups import Backup, Losses, SampledBackup
from pe_agents.agents.collect_policy import CollectPolicy
from pe_agents.agents.optimization import Optimizer, fused_step, update_counter
from pe_agents.agents.policies import EvaluationPolicy, Exploration
from pe_agents.agents.q_network import QNetwork
from pe_agents.annotations import Count, Range, checked
from pe_agents.errors import ConfigError
from pe_agents.replay.interface import Marked
from pe_agents.rules import Rule, StatefulRule, swarm_actions, vote_actions
from pe_agents.rules.actions import agreement_statistics
from pe_agents.rules.losses import mean_error_of_heads
from pe_agents.rules.selection import mean_best_value
from pe_agents.runtime import xla


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Rules:
    """Which algorithm the agent is. The defaults make it Optimal Swarm DQN.

    Attributes:
        acting: Picks the action in training.
        target: Picks each head's next action in the TD target.
        evaluation: Picks the trained policy's action. It cannot be a cover.
    """

    acting: Rule = swarm_actions
    target: Rule = swarm_actions
    evaluation: Rule = vote_actions

    def __post_init__(self) -> None:
        for use, rule in vars(self).items():
            if isinstance(rule, type) and issubclass(rule, StatefulRule):
                raise ConfigError(f"Rules.{use} needs @{rule.__name__}(), with parentheses")


# Made before any binding can be, so that the agent's constructor reads nothing from gin.
_RULES, _BACKUP, _EXPLORATION = Rules(), SampledBackup(), Exploration()
_agreement_statistics = xla.compiled(agreement_statistics)


@checked
class EnsembleAgent(tf_agent.TFAgent):
    """K Q-heads that share a replay, each learning from the transitions of its mask.

    `train` takes a `Trajectory` of `n_step + 1` steps or a `Transition`. The loss is the
    sum of the heads' losses. `LossInfo.extra` holds what a run logs, such as `cover_size`.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: tf.TensorSpec,
        q_network: QNetwork,
        optimizer: Optimizer,
        *,
        target_update_period: Count,
        target_update_tau: Annotated[float, Range(1e-9, 1)] | None = 1.0,
        rules: Rules | None = None,
        backup: Backup | None = None,
        exploration: Exploration | None = None,
        seed: int = 0,
        cut_returns: bool = False,
        acts_with_target: bool = False,
    ) -> None:
        """Every `target_update_period` updates, the target network moves the share `tau` of the
        way to the online one, as in TF-Agents. With a `tau` of None there is no target network.
        `cut_returns` is as for `DQN`. Only our own replays honour it. With `acts_with_target`, the
        two networks swap places in both policies.
        """
        tf.Module.__init__(self, name="ensemble_agent")
        self.q_network = q_network
        self._tau = target_update_tau
        self.target_network = q_network.copy(name="target_network") if self._tau else q_network
        self.optimizer = optimizer
        self._rules = rules or _RULES
        self._backup = backup or _BACKUP
        self._target_update_period = target_update_period

        specs, networks = (time_step_spec, action_spec), (q_network, self.target_network)
        acting, other = reversed(networks) if acts_with_target else networks
        super().__init__(
            *specs,
            policy=EvaluationPolicy(*specs, acting, self._rules.evaluation, seed=seed + 1),
            collect_policy=CollectPolicy(
                *specs,
                acting,
                other,
                self._rules.acting,
                exploration or _EXPLORATION,
                seed,
                cut_returns,
            ),
            train_sequence_length=self._backup.n_step + 1,
            train_step_counter=update_counter(),
        )
        self._as_transition = data_converter.AsNStepTransition(
            self.data_context, self._backup.gamma, self._backup.n_step
        )
        self._descend = fused_step(optimizer, q_network.model.trainable_weights)
        self.initialize()

    def learn(
        self, transition: Transition, weights: tf.Tensor | None = None
    ) -> tuple[Statistics, tf.Tensor]:
        """One optimiser step. Gives all that a run logs, and each transition's mean |TD error|."""
        online, target = self.q_network.model, self.target_network.model
        transition = self._for_backup(transition)
        with tf.GradientTape() as tape:
            losses = self._backup(transition, online, target, self._rules.target)
            statistics, td_errors = self._summed(losses, transition, weights)
        gradient_norm = self._descend(statistics["loss"], tape)
        updates = self.train_step_counter.assign_add(1)
        if self._tau:
            is_due = updates % self._target_update_period == 0
            xla.move_if(is_due, target.weights, online.weights, self._tau)
        return {**statistics, "gradient_norm": gradient_norm}, td_errors

    def _for_backup(self, transition: Transition) -> Transition:
        """Its action is one number and its info the heads' mask, whatever the replay has held."""
        step = transition.action_step
        if isinstance(step.info, Marked):
            transition = transition._replace(action_step=step._replace(info=step.info.info))
        return self.q_network.joint.numbered(transition)

    def _summed(
        self, losses: Losses, transition: Transition, weights: tf.Tensor | None
    ) -> tuple[Statistics, tf.Tensor]:
        """Over the heads that learn from each transition, and over the batch."""
        self.collect_policy.watch(self._rules.target, losses.next_q, losses.next_actions)
        # In a Trajectory, the step from one episode to the next is no transition.
        learns = transition.action_step.info & ~transition.time_step.is_last()[:, None]
        per_example = tf.reduce_sum(tf.where(learns, losses.per_head, 0), axis=1)
        if weights is not None:
            per_example *= weights
        reduce = tf.reduce_sum if self._backup.sum_over_batch else tf.reduce_mean
        statistics = {"loss": reduce(per_example) + sum(self.q_network.model.losses)}
        if self.q_network.num_heads > 1:
            statistics |= _agreement_statistics(losses.next_q, losses.next_actions)
        statistics["mean_q"] = mean_best_value(losses.next_q)
        if taken := statistics.keys() & losses.metrics.keys():
            raise ConfigError(f"a backup's metric cannot be called {min(taken)}: the logs have one")
        errors = tf.sqrt(tf.abs(losses.per_head)) if losses.td_errors is None else losses.td_errors
        return {**statistics, **losses.metrics}, mean_error_of_heads(errors, learns)

    def _initialize(self) -> None:
        online, target = self.q_network.model, self.target_network.model
        for source, copy in zip(online.weights, target.weights, strict=True):
            copy.assign(source)

    def _train(
        self, experience: types.NestedTensor, weights: tf.Tensor | None
    ) -> tf_agent.LossInfo:
        statistics, _ = self.learn(self._as_transition(experience), weights)
        return tf_agent.LossInfo(statistics["loss"], statistics)

    def _loss(
        self, experience: types.NestedTensor, weights: tf.Tensor | None, training: bool = False
    ) -> tf_agent.LossInfo:
        transition = self._for_backup(self._as_transition(experience))
        networks = self.q_network.model, self.target_network.model
        losses = self._backup(transition, *networks, self._rules.target)
        statistics, _ = self._summed(losses, transition, weights)
        return tf_agent.LossInfo(statistics["loss"], statistics)
