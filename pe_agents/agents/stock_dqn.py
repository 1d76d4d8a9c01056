"""The bandit paper's learner: TF-Agents' own `DqnAgent`, in place of our ensemble."""

from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents.dqn.dqn_agent import DdqnAgent, DqnAgent
from tf_agents.trajectories import Transition

from networks.ensembles import NetworkFactory
from pe_agents.agents import optimization
from pe_agents.agents.algorithm import BACKUP_OUTPUTS, Setup, Statistics
from pe_agents.agents.backups import SampledBackup
from pe_agents.agents.collect_policy import CollectPolicy
from pe_agents.agents.dqn import DQN
from pe_agents.agents.q_network import QNetwork
from pe_agents.errors import ConfigError
from pe_agents.rules import greedy_actions


@gin.register("stock_dqn", module="pe_agents", denylist=["setup"])
class StockDQN(DQN):
    """TF-Agents' own `DqnAgent`, or with `double` its `DdqnAgent`."""

    unread_settings = (
        "Exploration.mask_probability",
        "SampledBackup.average_heads",
        "SampledBackup.kappa",
        *BACKUP_OUTPUTS,
    )

    def __init__(self, setup: Setup, double: bool = False) -> None:
        self._kind = DdqnAgent if double else DqnAgent
        super().__init__(setup)

    def update(self) -> Statistics:
        try:
            return super().update()
        except tf.errors.InvalidArgumentError as error:
            if "inf or nan" not in error.message:  # The agent's own check, which XLA drops.
                raise
            return {"loss": tf.constant(float("nan"))}

    def _build_agent(self, network: NetworkFactory, *_: Any) -> None:  # type: ignore[override]
        setup, backup = self.setup, self.backup
        if not isinstance(backup, SampledBackup) or backup.sum_over_batch:
            raise ConfigError("stock_dqn supports only a SampledBackup without sum_over_batch")
        specs = (setup.time_step_spec, setup.action_spec)
        online, target = (QNetwork(specs[0].observation, specs[1], network) for _ in range(2))
        optimization.build(setup.optimizer, online.model.trainable_weights)
        self.agent = self._kind(
            setup.time_step_spec,
            online.joint.spec,
            q_network=online,
            target_q_network=target,
            optimizer=setup.optimizer,
            epsilon_greedy=setup.exploration.final_epsilon,
            n_step_update=backup.n_step,
            gamma=backup.gamma,
            td_errors_loss_fn=backup.td_loss,
            target_update_period=self._target_schedule(tau=1, moving_average=False)[0],
            train_step_counter=optimization.update_counter(),
        )
        self.agent.initialize()
        # The agent's own ε-greedy policy draws from state that no checkpoint holds.
        self.collect_policy = CollectPolicy(
            *specs, online, target, greedy_actions, setup.exploration, setup.seed
        )
        self._evaluation_rule = greedy_actions
        # TF-Agents counts towards the next target copy apart from its updates.
        self._parts = {"target_timer": self.agent._update_target}

    def _train(self, batch: Transition, weights: tf.Tensor | None) -> tuple[Statistics, tf.Tensor]:  # type: ignore[override]
        loss, extra = self.agent.train(self.collect_policy.q_network.joint.numbered(batch), weights)
        return {"loss": loss}, extra.td_error
