"""The DQN algorithms that a gin file can pick: the ensemble, and TF-Agents' own."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated

import gin
import numpy as np
import tensorflow as tf
from tf_agents.agents import DqnAgent, TFAgent
from tf_agents.agents.dqn.dqn_agent import DdqnAgent
from tf_agents.trajectories import TimeStep, Transition
from tf_agents.typing import types

from networks.ensembles import separately, with_priors
from networks.quantiles import with_several_outputs, with_their_mean
from pe_agents import limits
from pe_agents.agents import optimization
from pe_agents.agents.agent_algorithm import ReplayAlgorithm, Statistics
from pe_agents.agents.algorithm import Algorithm, Setup, State, hidden_state
from pe_agents.agents.augmentation import Augmentation
from pe_agents.agents.backups import Backup, SampledBackup
from pe_agents.agents.ensemble import EnsembleAgent, Rules
from pe_agents.agents.policies import CollectPolicy, EvaluationPolicy
from pe_agents.agents.q_network import QNetwork
from pe_agents.annotations import Amount, Range
from pe_agents.envs.spaces import require_batch
from pe_agents.errors import ConfigError
from pe_agents.rules import Rule, greedy_actions, swarm_actions
from pe_agents.runtime import seeds, xla


@gin.configurable(module="pe_agents", denylist=["setup"])
def ensemble_dqn(
    setup: Setup,
    num_heads: Annotated[int, Range(1, limits.HEADS)] = 5,
    prior_scale: Amount = 0,
    separate_networks: bool = False,
    target_update_tau: Annotated[float, Range(1e-9, 1)] | None = 1.0,
    augmentation: Callable[[], Augmentation] | None = None,
    backward_batch_size: Annotated[int, Range(0, limits.BATCH_SIZE)] = 0,
) -> Algorithm:
    """An `EnsembleAgent` under the configured `Rules`.

    Args:
        num_heads: With one, it is Double DQN.
        prior_scale: Above 0, each head has a randomised prior network of this weight.
        separate_networks: Each head is a whole network, with no shared torso.
        target_update_tau: The share of the way that the target network moves in each period.
            With None there is none, and so a cover has nothing to choose from.
        augmentation: Changes the images of each batch.
        backward_batch_size: Above 0, each episode is also replayed as it ends, from its last step
            to its first, in batches of this size.
    """
    rules = Rules()
    if inspect.unwrap(rules.evaluation) is swarm_actions:
        raise ConfigError(
            "Rules.evaluation cannot be @swarm_actions: a cover needs the target network, which "
            "a trained policy lacks. Bind @vote_actions, or @greedy_actions for the first head"
        )
    backup, network = setup.backup or SampledBackup(), setup.network
    if quantiles := getattr(backup, "quantiles", 0):
        network = with_several_outputs(network, quantiles)
    if separate_networks:
        network = separately(network)
    if prior_scale:
        network = with_priors(network, prior_scale)
    if quantiles:
        network = with_their_mean(network, quantiles)
    agent = EnsembleAgent(
        setup.time_step_spec,
        setup.action_spec,
        QNetwork(setup.time_step_spec.observation, setup.action_spec, network, num_heads),
        setup.optimizer,
        target_update_period=_updates_per_target_copy(setup) if target_update_tau else 1,
        target_update_tau=target_update_tau,
        rules=dataclasses.replace(rules, acting=_fused(rules.acting), target=_fused(rules.target)),
        backup=backup,
        exploration=setup.exploration,
        seed=setup.seed,
    )
    algorithm = _EnsembleDqn(setup, agent, rules, backup, augmentation() if augmentation else None)
    if backward_batch_size:
        observation = setup.time_step_spec.observation
        require_batch("ensemble_dqn.backward_batch_size", backward_batch_size, observation)
        algorithm.replay_backwards(backward_batch_size)
    return algorithm


@gin.configurable(module="pe_agents", denylist=["setup"])
def stock_dqn(setup: Setup, double: bool = False) -> Algorithm:
    """TF-Agents' own `DqnAgent`, or with `double` its `DdqnAgent`."""
    backup = setup.backup or SampledBackup()
    if not isinstance(backup, SampledBackup) or backup.sum_over_batch:
        raise ConfigError("stock_dqn supports only a SampledBackup without sum_over_batch")
    return _StockDqn(setup, DdqnAgent if double else DqnAgent, backup)


class _Dqn(ReplayAlgorithm):
    """Learns from a replay of n-step transitions, with a target network."""

    collect_policy: CollectPolicy

    def __init__(
        self, setup: Setup, agent: TFAgent, policy: CollectPolicy, backup: Backup, rule: Rule
    ) -> None:
        """`rule` is for evaluation."""
        replay = setup.make_replay(
            info_spec=policy.info_spec,
            n_step=backup.n_step,
            gamma=backup.gamma,
            prioritization=setup.prioritization,
        )
        super().__init__(setup, agent, policy.q_network.model, policy, replay)
        has_target = policy.target_network is not policy.q_network
        self._target_weights = list(policy.target_network.model.weights) * has_target
        self._evaluation_rule = rule

    def state(self) -> State:
        hidden = hidden_state("target_network", self.collect_policy.target_network.model)
        return {**super().state(), "target_weights": self._target_weights, **hidden}

    def start_from(self, weights: Sequence[np.ndarray]) -> None:
        super().start_from(weights)
        self.collect_policy.target_network.model.set_weights(weights)

    def actor_state(self) -> list[tf.Variable]:
        return [*super().actor_state(), *self._target_weights]

    def policy(
        self, time_step_spec: TimeStep, action_spec: types.BoundedTensorSpec, epsilon: float
    ) -> EvaluationPolicy:
        q_network, rule = self.collect_policy.q_network, self._evaluation_rule
        return EvaluationPolicy(time_step_spec, action_spec, q_network, rule, epsilon)


class _EnsembleDqn(_Dqn):
    def __init__(
        self,
        setup: Setup,
        agent: EnsembleAgent,
        rules: Rules,
        backup: Backup,
        augmentation: Augmentation | None,
    ) -> None:
        super().__init__(setup, agent, agent.collect_policy, backup, rules.evaluation)
        self._parts = {"backup": backup} | {f"{use}_rule": x for use, x in vars(rules).items()}
        self._augment = augmentation
        if augmentation:
            augmentation.require_images(setup.time_step_spec.observation)
            self._parts["augmentation_rng"] = seeds.generator(setup.seed, "augmentation")

    def train(self, batch: Transition, weights: tf.Tensor | None) -> tuple[Statistics, tf.Tensor]:
        if self._augment:
            batch = self._augment(batch, self._parts["augmentation_rng"])
        return self.agent.train_with_errors(batch, weights)

    def state(self) -> State:
        # A user's backup or rule may have variables.
        storable = (tf.Module, tf.random.Generator)
        modules = {name: x for name, x in self._parts.items() if isinstance(x, storable)}
        return {**super().state(), **modules}


class _StockDqn(_Dqn):
    def __init__(self, setup: Setup, kind: type[DqnAgent], backup: SampledBackup) -> None:
        specs = (setup.time_step_spec, setup.action_spec)
        online, target = (QNetwork(specs[0].observation, specs[1], setup.network) for _ in range(2))
        optimization.build(setup.optimizer, online.model.trainable_weights)
        agent = kind(
            *specs,
            q_network=online,
            target_q_network=target,
            optimizer=setup.optimizer,
            epsilon_greedy=setup.exploration.final_epsilon,
            n_step_update=backup.n_step,
            gamma=backup.gamma,
            td_errors_loss_fn=backup.td_loss,
            target_update_period=_updates_per_target_copy(setup),
            train_step_counter=optimization.update_counter(),
        )
        agent.initialize()
        # The agent's own ε-greedy policy draws from state that no checkpoint holds.
        policy = CollectPolicy(
            *specs, online, target, greedy_actions, setup.exploration, setup.seed
        )
        super().__init__(setup, agent, policy, backup, greedy_actions)

    def train(self, batch: Transition, weights: tf.Tensor | None) -> tuple[Statistics, tf.Tensor]:
        loss, extra = self.agent.train(batch, weights)
        return {"loss": loss}, extra.td_error

    def update(self) -> Statistics:
        try:
            return super().update()
        except tf.errors.InvalidArgumentError as error:
            if "inf or nan" not in error.message:  # The agent's own check, which XLA drops.
                raise
            return {"loss": tf.constant(float("nan"))}

    def state(self) -> State:
        # TF-Agents counts towards the next target copy apart from its updates.
        return {**super().state(), "target_timer": self.agent._update_target}


def _fused(rule: Rule) -> Rule:
    """The cover is hundreds of small operations. A user's rule may not compile."""
    if inspect.unwrap(rule) is swarm_actions:
        return xla.compiled(rule)
    return rule


def _updates_per_target_copy(setup: Setup) -> int:
    updates, remainder = divmod(setup.target_period_steps, setup.update_every_steps)
    if remainder:
        raise ConfigError(
            f"Schedule.target_period_steps ({setup.target_period_steps}) must be a multiple "
            f"of Schedule.update_every_steps ({setup.update_every_steps}) for a DQN"
        )
    return updates
