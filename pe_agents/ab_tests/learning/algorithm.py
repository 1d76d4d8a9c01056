"""The algorithm that learns to split traffic."""

import gin
import tensorflow as tf
from tf_agents.trajectories import TimeStep
from tf_agents.typing import types

from pe_agents.ab_tests.learning.policy import SplitPolicy
from pe_agents.ab_tests.learning.rollouts import RolloutAgent, Rollouts
from pe_agents.agents import Algorithm, Exploration, Setup
from pe_agents.agents.agent_algorithm import ReplayAlgorithm
from pe_agents.agents.algorithm import State
from pe_agents.errors import ConfigError


@gin.configurable(module="pe_agents", denylist=["setup"])
def rollout_agent(setup: Setup) -> Algorithm:
    """A `RolloutAgent`, under the configured `Rollouts`."""
    if setup.action_spec.shape.rank != 1:
        raise ConfigError("rollout_agent splits traffic: it needs Experiment.environment=@AbTest")
    return _SplitLearning(setup, Rollouts())


class _SplitLearning(ReplayAlgorithm):
    """Its replay serves only as a store of states to roll out from."""

    def __init__(self, setup: Setup, rollouts: Rollouts) -> None:
        (arms,) = setup.action_spec.shape
        network = setup.network(tf.TensorSpec([arms, 4]), arms, 1)
        policy = SplitPolicy(setup.time_step_spec, setup.action_spec, network, setup.exploration)
        agent = RolloutAgent(policy, setup.optimizer, rollouts, setup.seed)
        super().__init__(setup, agent, network, policy, setup.make_replay())

    def state(self) -> State:
        return {**super().state(), "agent_rng": self.agent.rng}

    def policy(
        self, time_step_spec: TimeStep, action_spec: types.BoundedTensorSpec, epsilon: float
    ) -> SplitPolicy:
        return SplitPolicy(time_step_spec, action_spec, self.network, Exploration(epsilon, epsilon))
