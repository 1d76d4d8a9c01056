"""Q(λ)'s learning step, as a TF-Agents agent."""

from collections.abc import Callable

import tensorflow as tf
from tf_agents.agents import data_converter, tf_agent
from tf_agents.trajectories import TimeStep, Transition
from tf_agents.typing import types
from tf_agents.utils import common

from pe_agents.agents.algorithm import Statistics
from pe_agents.agents.optimization import Optimizer, fused_step, update_counter
from pe_agents.agents.policies import EpsilonGreedyPolicy, EvaluationPolicy, Exploration
from pe_agents.agents.q_network import QNetwork
from pe_agents.agents.rollout_buffer import merge_time
from pe_agents.annotations import Count, Share, checked
from pe_agents.errors import ConfigError
from pe_agents.rules import greedy_actions, lambda_returns
from pe_agents.rules.selection import mean_best_value, value_of
from pe_agents.runtime import seeds

ElementwiseLoss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


@checked
class QLambdaAgent(tf_agent.TFAgent):
    """Fits one Q-head to the λ-returns of its own latest steps.

    `train` takes a `Trajectory` or a `Transition` of `[batch, time]` consecutive steps. It
    computes their returns once, and then makes `epochs` passes in shuffled minibatches of
    at least `batch_size`. The loss is the mean over those optimiser steps. With no target
    network, it is layer normalisation that keeps learning stable.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: tf.TensorSpec,
        q_network: QNetwork,
        optimizer: Optimizer,
        *,
        exploration: Exploration,
        batch_size: Count,
        epochs: Count = 2,
        gamma: Share = 0.99,
        lambda_: Share = 0.65,
        td_loss: ElementwiseLoss = common.element_wise_squared_loss,
        seed: int = 0,
    ) -> None:
        tf.Module.__init__(self, name="q_lambda_agent")
        if q_network.num_heads != 1:
            raise ConfigError(f"Q(λ) learns one head, not {q_network.num_heads}")
        self.q_network = q_network
        self.optimizer = optimizer
        self.rng = seeds.generator(seed, "minibatches")
        self._batch_size, self._epochs = batch_size, epochs
        self._gamma, self._lambda, self._td_loss = gamma, lambda_, td_loss

        specs = (time_step_spec, action_spec)
        super().__init__(
            *specs,
            policy=EvaluationPolicy(*specs, q_network, greedy_actions, seed=seed + 1),
            collect_policy=EpsilonGreedyPolicy(*specs, q_network, exploration, seed),
            train_sequence_length=None,
            train_step_counter=update_counter(),
        )
        self._as_transition = data_converter.AsTransition(self.data_context)
        self._descend = fused_step(optimizer, q_network.model.trainable_weights)

    def learn(self, steps: Transition, weights: tf.Tensor | None = None) -> Statistics:
        """Every epoch over `[batch, time]` consecutive steps. Gives all that a run logs."""
        examples, next_q = self._examples(steps, weights)
        minibatches = self._minibatches(tf.size(examples[-1]))

        def step(totals: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
            minibatch = tf.nest.map_structure(lambda x: tf.gather(x, indices), examples)
            with tf.GradientTape() as tape:
                loss = self._regression_loss(*minibatch)
            return totals + tf.stack([loss, self._descend(loss, tape)])

        totals = tf.foldl(step, minibatches, tf.zeros([2]), parallel_iterations=1)
        loss, gradient_norm = tf.unstack(totals / tf.cast(tf.shape(minibatches)[0], tf.float32))
        self.train_step_counter.assign_add(1)
        return {"loss": loss, "mean_q": mean_best_value(next_q), "gradient_norm": gradient_norm}

    def _train(
        self, experience: types.NestedTensor, weights: tf.Tensor | None
    ) -> tf_agent.LossInfo:
        statistics = self.learn(self._as_transition(experience), weights)
        return tf_agent.LossInfo(statistics["loss"], statistics)

    def _loss(
        self, experience: types.NestedTensor, weights: tf.Tensor | None, training: bool = False
    ) -> tf_agent.LossInfo:
        examples, _ = self._examples(self._as_transition(experience), weights)
        return tf_agent.LossInfo(self._regression_loss(*examples), ())

    def _examples(self, steps: Transition, weights: tf.Tensor | None) -> tuple:
        """Each step's observation, action, return and weight along one axis, and the next Q."""
        time_step, policy_step, outcome = self.q_network.joint.numbered(steps)
        next_q = self.q_network.model(merge_time(outcome.observation))
        next_values = tf.reshape(tf.reduce_max(next_q[:, 0], axis=-1), tf.shape(outcome.reward))
        returns = lambda_returns(
            outcome.reward,
            self._gamma * outcome.discount,
            next_values,
            time_step.is_mid(),
            self._lambda,
        )
        # In a Trajectory, the step from one episode to the next is no transition.
        counts = tf.cast(~time_step.is_last(), tf.float32)
        if weights is not None:
            counts *= tf.reshape(weights, [tf.shape(counts)[0], -1])
        examples = (time_step.observation, policy_step.action, returns, counts)
        return merge_time(examples), next_q

    def _regression_loss(
        self,
        observation: types.NestedTensor,
        action: tf.Tensor,
        returns: tf.Tensor,
        weights: tf.Tensor,
    ) -> tf.Tensor:
        model = self.q_network.model
        predictions = value_of(model(observation, training=True)[:, 0], action)
        errors = self._td_loss(*(tf.where(weights > 0, x, 0) for x in (returns, predictions)))
        return tf.reduce_mean(weights * errors) + sum(model.losses)

    def _minibatches(self, size: tf.Tensor) -> tf.Tensor:
        """`[optimiser steps, examples]` indices. Each epoch leaves any remainder out."""
        count = tf.maximum(size // self._batch_size, 1)
        order = tf.argsort(self.rng.uniform([self._epochs, size]), stable=True)
        return tf.reshape(order[:, : size - size % count], [self._epochs * count, size // count])
