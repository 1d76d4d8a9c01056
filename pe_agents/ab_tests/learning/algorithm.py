"""The algorithm that learns to split traffic."""

import gin
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep
from tf_agents.typing import types

from pe_agents.ab_tests.learning.policy import SplitPolicy
from pe_agents.ab_tests.learning.rollouts import RolloutAgent, Rollouts
from pe_agents.agents import Algorithm, Exploration, Setup
from pe_agents.agents.algorithm import State, Statistics
from pe_agents.agents.optimization import copy_before_use
from pe_agents.errors import ConfigError
from pe_agents.replay import Replay


@gin.register("rollout_agent", module="pe_agents", denylist=["setup"])
class SplitLearning(Algorithm):
    """Learns by the configured `Rollouts`, from states that a replay has kept."""

    collect_policy: SplitPolicy
    replay: Replay
    unread_settings = ("Exploration.mask_probability", "Schedule.target_period_steps")

    def __init__(self, setup: Setup) -> None:
        if setup.action_spec.shape.rank != 1:
            raise ConfigError(
                "rollout_agent splits traffic: it needs Experiment.environment=@AbTest"
            )
        (arms,), specs = setup.action_spec.shape, (setup.time_step_spec, setup.action_spec)
        self.network = setup.network(tf.TensorSpec([arms, 4]), arms, 1)
        self.collect_policy = SplitPolicy(*specs, self.network, setup.exploration)
        self.agent = RolloutAgent(self.collect_policy, setup.optimizer, Rollouts(), setup.seed)
        self.replay = setup.make_replay()

    def observe(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        self.replay.add(time_step, policy_step, outcome)

    def update(self) -> Statistics:
        copy_before_use(self.agent.optimizer, self.network.trainable_weights)
        return {"loss": self.agent.train(self.replay.sample()).loss}

    def state(self) -> State:
        return {
            "optimizer": self.agent.optimizer,
            "updates": self.agent.train_step_counter,
            "agent_rng": self.agent.rng,
            **self.collect_policy.named_state(),
        }

    def policy(
        self, time_step_spec: TimeStep, action_spec: types.BoundedTensorSpec, epsilon: float
    ) -> SplitPolicy:
        return SplitPolicy(time_step_spec, action_spec, self.network, Exploration(epsilon, epsilon))
