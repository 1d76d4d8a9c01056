"""The kinds of agent that a gin file can pick."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import gin
import keras
import tensorflow as tf
from tf_agents.agents import DqnAgent, TFAgent
from tf_agents.agents.dqn.dqn_agent import DdqnAgent
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import TimeStep
from tf_agents.typing import types

from networks.ensembles import NetworkFactory, separately, with_priors
from pe_agents.ab_tests.learning.policy import SplitPolicy
from pe_agents.ab_tests.learning.rollouts import RolloutAgent, Rollouts
from pe_agents.agents.backups import Backup, SampledBackup
from pe_agents.agents.ensemble import EnsembleAgent, Rules
from pe_agents.agents.policies import CollectPolicy, EvaluationPolicy, Exploration
from pe_agents.agents.q_network import QNetwork
from pe_agents.errors import ConfigError, require_bool, require_number
from pe_agents.rules import Rule, greedy_actions


@dataclasses.dataclass(frozen=True)
class Ingredients:
    """What a run gives to any kind of agent."""

    time_step_spec: TimeStep
    action_spec: types.BoundedTensorSpec
    network: NetworkFactory
    optimizer: keras.optimizers.Optimizer
    backup: Backup
    exploration: Exploration
    target_update_period: int
    seed: int

    def q_network(self, network: NetworkFactory, num_heads: int | None = None) -> QNetwork:
        return QNetwork(self.time_step_spec.observation, self.action_spec, network, num_heads)


TrainedPolicy = EvaluationPolicy | SplitPolicy
# (an environment's time step spec, its action spec, ε) -> the policy that is scored and exported
PolicyFactory = Callable[[TimeStep, types.BoundedTensorSpec, float], TrainedPolicy]


class AgentParts(NamedTuple):
    """What a run needs back."""

    agent: TFAgent
    collect_policy: CollectPolicy | SplitPolicy
    evaluation_policy: PolicyFactory


AgentFactory = Callable[[Ingredients], AgentParts]


@gin.configurable(module="pe_agents", denylist=["given"])
def ensemble_dqn(
    given: Ingredients, num_heads: int = 5, prior_scale: float = 0, separate_networks: bool = False
) -> AgentParts:
    """An `EnsembleAgent` under the configured `Rules`.

    Args:
        prior_scale: Above 0, each head has a randomised prior network of this weight.
        separate_networks: Each head is a whole network, with no shared torso.
    """
    require_number("ensemble_dqn.prior_scale", prior_scale)
    require_bool("ensemble_dqn.separate_networks", separate_networks)
    network = separately(given.network) if separate_networks else given.network
    if prior_scale:
        network = with_priors(network, prior_scale)
    rules = Rules()
    agent = EnsembleAgent(
        given.time_step_spec,
        given.action_spec,
        given.q_network(network, num_heads),
        given.optimizer,
        target_update_period=given.target_update_period,
        rules=rules,
        backup=given.backup,
        exploration=given.exploration,
        seed=given.seed,
    )
    return AgentParts(agent, agent.collect_policy, _playing(agent.q_network, rules.evaluation))


@gin.configurable(module="pe_agents", denylist=["given"])
def stock_dqn(given: Ingredients, double: bool = False) -> AgentParts:
    """TF-Agents' own `DqnAgent`, or with `double` its `DdqnAgent`."""
    if not isinstance(given.backup, SampledBackup) or given.backup.sum_over_batch:
        raise ConfigError("stock_dqn supports only a SampledBackup without sum_over_batch")
    specs = (given.time_step_spec, given.action_spec)
    online, target = given.q_network(given.network), given.q_network(given.network)
    given.optimizer.build(online.model.trainable_weights)
    agent = (DdqnAgent if double else DqnAgent)(
        *specs,
        q_network=online,
        target_q_network=target,
        optimizer=given.optimizer,
        epsilon_greedy=given.exploration.final_epsilon,
        n_step_update=given.backup.n_step,
        gamma=given.backup.gamma,
        td_errors_loss_fn=given.backup.td_loss,
        target_update_period=given.target_update_period,
        train_step_counter=tf.Variable(0, dtype=tf.int64, trainable=False, name="updates"),
    )
    agent.initialize()
    # The agent's own ε-greedy policy draws from state that no checkpoint holds.
    policy = CollectPolicy(*specs, online, target, greedy_actions, given.exploration, given.seed)
    return AgentParts(agent, policy, _playing(online, greedy_actions))


def _playing(q_network: QNetwork, rule: Rule) -> PolicyFactory:
    return lambda steps, actions, epsilon: EvaluationPolicy(
        steps, actions, q_network, rule, epsilon
    )


@gin.configurable(module="pe_agents", denylist=["given"])
def rollout_agent(given: Ingredients) -> AgentParts:
    """A `RolloutAgent`, under the configured `Rollouts`."""
    if given.action_spec.shape.rank != 1:
        raise ConfigError("rollout_agent splits traffic: it needs Experiment.environment=@AbTest")
    (arms,) = given.action_spec.shape
    one_arm = tensor_spec.BoundedTensorSpec([], tf.int64, 0, arms - 1)
    network = QNetwork(tf.TensorSpec([arms, 4]), one_arm, given.network, num_heads=1)
    policy = SplitPolicy(given.time_step_spec, given.action_spec, network, given.exploration)

    def evaluation_policy(steps: TimeStep, actions: tf.TensorSpec, epsilon: float) -> SplitPolicy:
        return SplitPolicy(steps, actions, network, Exploration(epsilon, epsilon))

    agent = RolloutAgent(policy, given.optimizer, Rollouts(), given.seed)
    return AgentParts(agent, policy, evaluation_policy)
