"""Replay-free Q(λ) with no target network: PQN (Gallici et al. 2024)."""

import functools

import gin
from tf_agents.trajectories import PolicyStep, TimeStep
from tf_agents.typing import types
from tf_agents.utils import common

from pe_agents.agents.algorithm import BACKUP_OUTPUTS, Algorithm, Setup, State, Statistics
from pe_agents.agents.policies import EpsilonGreedyPolicy, EvaluationPolicy
from pe_agents.agents.q_lambda_agent import ElementwiseLoss, QLambdaAgent
from pe_agents.agents.q_network import QNetwork
from pe_agents.agents.rollout_buffer import RolloutBuffer, require_whole_rollouts
from pe_agents.annotations import Count, Share
from pe_agents.errors import ConfigError
from pe_agents.rules import greedy_actions
from pe_agents.runtime.programs import Program


@gin.register("q_lambda", module="pe_agents", denylist=["setup"])
class QLambda(Algorithm):
    """Plays ε-greedily for `Schedule.update_every_steps`, and then learns from that rollout.

    Args:
        epochs: The passes over each rollout, in minibatches of `Schedule.batch_size`.
        gamma: The discount of one step.
        lambda_: 0 bootstraps after one step, and 1 only at the rollout's end.
        td_loss: `(targets, predictions) -> losses`, element by element.
    """

    collect_policy: EpsilonGreedyPolicy
    is_traceable = True
    unread_settings = (
        "Exploration.mask_probability",
        "Schedule.target_period_steps",
        *BACKUP_OUTPUTS,
    )

    def __init__(
        self,
        setup: Setup,
        epochs: Count = 2,
        gamma: Share = 0.99,
        lambda_: Share = 0.65,
        td_loss: ElementwiseLoss = common.element_wise_squared_loss,
    ) -> None:
        require_whole_rollouts("q_lambda", setup)
        if setup.backup is not None:
            raise ConfigError("q_lambda has a backup of its own: bind Experiment.backup=None")
        self.setup, self._gamma = setup, gamma
        network = (
            setup.standardization.network(setup.network) if setup.standardization else setup.network
        )
        self.agent = QLambdaAgent(
            setup.time_step_spec,
            setup.action_spec,
            QNetwork(setup.time_step_spec.observation, setup.action_spec, network, 1),
            setup.optimizer,
            exploration=setup.exploration,
            batch_size=setup.batch_size,
            epochs=epochs,
            gamma=gamma,
            lambda_=lambda_,
            td_loss=td_loss,
            seed=setup.seed,
        )
        self.network, self.collect_policy = self.agent.q_network.model, self.agent.collect_policy
        spec, length = self.agent.data_context.transition_spec, setup.update_every_steps
        self._rollout = RolloutBuffer(spec, setup.num_envs, length // setup.num_envs)

    def observe(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        self._rollout.add(time_step, policy_step, outcome)

    def update(self) -> Statistics:
        return self.learn()

    def _learn(self) -> Statistics:
        steps = self._rollout.transitions()
        if units := self.setup.standardization:
            return units.for_logs(self.agent.learn(units(steps, self._gamma, [self.network])))
        return self.agent.learn(steps)

    @functools.cached_property
    def learn(self) -> Program:
        """`_learn`, traced on first use, which a run that is only evaluated never makes."""
        return Program(self._learn, jit_compile=self.setup.uses_xla(self.network))

    @property
    def statistic_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.learn.outputs)

    def policy(
        self, time_step_spec: TimeStep, action_spec: types.BoundedTensorSpec, epsilon: float
    ) -> EvaluationPolicy:
        q_network = self.agent.q_network
        return EvaluationPolicy(time_step_spec, action_spec, q_network, greedy_actions, epsilon)

    def state(self) -> State:
        return {
            "optimizer": self.setup.optimizer,
            "updates": self.agent.train_step_counter,
            "agent_rng": self.agent.rng,
            "rollout": self._rollout.variables,
            **self.collect_policy.named_state(),
        }
