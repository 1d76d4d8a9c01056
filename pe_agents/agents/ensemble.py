"""The multi-head agent behind Double, Bootstrapped, Voting and Optimal Swarm DQN."""

import dataclasses

import gin
import keras
import tensorflow as tf
from tf_agents.agents import data_converter, tf_agent
from tf_agents.trajectories import TimeStep
from tf_agents.typing import types

from pe_agents.agents.backups import Backup, SampledBackup
from pe_agents.agents.policies import CollectPolicy, EvaluationPolicy, Exploration
from pe_agents.agents.q_network import QNetwork
from pe_agents.errors import require_integer
from pe_agents.rules import Rule, swarm_actions, vote_actions
from pe_agents.rules.actions import agreement_statistics


@gin.configurable(module="pe_agents")
@dataclasses.dataclass(frozen=True)
class Rules:
    """Which algorithm the agent is. The defaults make it Optimal Swarm DQN."""

    acting: Rule = swarm_actions
    target: Rule = swarm_actions
    evaluation: Rule = vote_actions


class EnsembleAgent(tf_agent.TFAgent):
    """K Q-heads that share a replay, each learning from the transitions of its mask.

    `train` takes a `Trajectory` of `n_step + 1` steps or a `Transition`. The loss is the
    sum of the heads' losses. With several heads, `LossInfo.extra` holds
    `head_disagreement`, `cover_size` and `cover_override_rate` at the next states.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: types.BoundedTensorSpec,
        q_network: QNetwork,
        optimizer: keras.optimizers.Optimizer,
        *,
        target_update_period: int,
        rules: Rules | None = None,
        backup: Backup | None = None,
        exploration: Exploration | None = None,
        seed: int = 0,
    ) -> None:
        """`target_update_period` counts updates, as it does in TF-Agents."""
        tf.Module.__init__(self, name="ensemble_agent")
        require_integer("target_update_period", target_update_period)
        self.q_network = q_network
        self.target_network = q_network.copy(name="target_network")
        self.optimizer = optimizer
        self._rules = rules or Rules()
        self._backup = backup or SampledBackup()
        self._target_update_period = target_update_period

        specs = (time_step_spec, action_spec)
        super().__init__(
            *specs,
            policy=EvaluationPolicy(*specs, q_network, self._rules.evaluation, seed=seed + 1),
            collect_policy=CollectPolicy(
                *specs,
                q_network,
                self.target_network,
                self._rules.acting,
                exploration or Exploration(),
                seed,
            ),
            train_sequence_length=self._backup.n_step + 1,
            train_step_counter=tf.Variable(0, dtype=tf.int64, trainable=False, name="updates"),
        )
        self._as_transition = data_converter.AsNStepTransition(
            self.data_context, self._backup.gamma, self._backup.n_step
        )
        optimizer.build(q_network.model.trainable_weights)
        # Unfused, an optimiser makes a dozen passes over every weight.
        self._apply_gradients = tf.function(self._apply, jit_compile=True, autograph=False)
        self.initialize()

    def _initialize(self) -> None:
        online, target = self.q_network.model, self.target_network.model
        for source, copy in zip(online.weights, target.weights, strict=True):
            copy.assign(source)

    def _loss(
        self, experience: types.NestedTensor, weights: tf.Tensor | None, training: bool = False
    ) -> tf_agent.LossInfo:
        transition = self._as_transition(experience)
        losses = self._backup(
            transition, self.q_network.model, self.target_network.model, self._rules.target
        )
        # In a Trajectory, the step from one episode to the next is no transition.
        learns = transition.action_step.info & ~transition.time_step.is_last()[:, None]
        per_example = tf.reduce_sum(tf.where(learns, losses.per_head, 0), axis=1)
        if weights is not None:
            per_example *= weights
        reduce = tf.reduce_sum if self._backup.sum_over_batch else tf.reduce_mean
        statistics = {}
        if self.q_network.num_heads > 1:
            statistics = agreement_statistics(losses.next_q, losses.next_actions)
        return tf_agent.LossInfo(reduce(per_example) + sum(self.q_network.model.losses), statistics)

    def _train(
        self, experience: types.NestedTensor, weights: tf.Tensor | None
    ) -> tf_agent.LossInfo:
        with tf.GradientTape() as tape:
            loss_info = self._loss(experience, weights, training=True)
        gradients = tape.gradient(loss_info.loss, self.q_network.model.trainable_weights)
        self._apply_gradients([tf.convert_to_tensor(gradient) for gradient in gradients])
        updates = self.train_step_counter.assign_add(1)
        tf.cond(updates % self._target_update_period == 0, self._initialize, lambda: None)
        return loss_info

    def _apply(self, gradients: list[tf.Tensor]) -> None:
        weights = self.q_network.model.trainable_weights
        self.optimizer.apply_gradients(zip(gradients, weights, strict=True))
