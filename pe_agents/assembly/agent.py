"""The one place that puts an algorithm together with its environment."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from networks import keras, keras_2
from pe_agents.agents import Algorithm, Exploration, Setup
from pe_agents.agents.policies import ExportablePolicy
from pe_agents.agents.standardization import Standardization
from pe_agents.annotations import Amount, require
from pe_agents.assembly.environments import Environments
from pe_agents.assembly.hardware import Hardware
from pe_agents.config.settings import Evaluation, Experiment, Schedule
from pe_agents.envs import Environment
from pe_agents.envs.spaces import require_batch
from pe_agents.errors import ConfigError
from pe_agents.replay import Layout, Replay, RingReplay
from pe_agents.runtime import devices, libraries, seeds, xla, xla_thread
from pe_agents.runtime.clock import Clock

ReplayFactory = Callable[[Layout, "Agent"], Replay]


def _unused_replay(layout: Layout, _: "Agent") -> Replay:
    """Costs an algorithm that only plays no memory."""
    return RingReplay(dataclasses.replace(layout, capacity=1))


class Agent:
    """What gin's current bindings describe. `resources` takes over whatever must be closed."""

    def __init__(
        self,
        resources: contextlib.ExitStack,
        make_replay: ReplayFactory = _unused_replay,
        mixed_precision: bool | None = None,
    ) -> None:
        """`mixed_precision` overrides the choice that the machine would make."""
        self.resources = resources
        self.experiment = experiment = Experiment()
        self.schedule = Schedule()
        self.evaluation = Evaluation()
        resources.callback(xla_thread.release)
        resources.enter_context(libraries.exact_float32())
        resources.enter_context(xla.allowed(experiment.jit_compile is not False))

        keras.utils.set_random_seed(seeds.derive(experiment.seed, "weights"))
        with tf.device(devices.find(experiment.device or "CPU")):
            self.envs = Environments(experiment, self.evaluation, resources)
        self.env = self.envs.training
        self.hardware = Hardware.choose(experiment, self.env, self.schedule.batch_size)
        if mixed_precision is not None:
            self.hardware = dataclasses.replace(self.hardware, mixed_precision=mixed_precision)
        resources.enter_context(tf.device(self.hardware.device))
        self.clock = Clock(experiment.planned_steps or experiment.steps, self.schedule.warmup_steps)
        resources.enter_context(self.clock.running())
        self.exploration = Exploration()
        self.standardization = Standardization() if experiment.standardize else None
        self._optimizer = experiment.optimizer()
        keras_2.refuse_keras_3(self._optimizer)
        require("the optimiser's learning_rate", self.learning_rate(), Amount)
        self.algorithm = self._algorithm(
            self._optimizer, make_replay, self.hardware.mixed_precision
        )
        self.jit_compile = self.hardware.uses_xla(self.algorithm.network)

    def learning_rate(self) -> float:
        """At the last optimiser step."""
        return float(self._optimizer.learning_rate)

    def policy(self, env: Environment, algorithm: Algorithm | None = None) -> ExportablePolicy:
        specs = (env.time_step_spec(), env.action_spec())
        policy = (algorithm or self.algorithm).policy(*specs, self.evaluation.epsilon)
        if not isinstance(policy, ExportablePolicy):
            raise ConfigError(
                f"an algorithm's policy must be an ExportablePolicy, not {type(policy).__name__}"
            )
        return policy

    def trained_state(self, algorithm: Algorithm | None = None) -> dict[str, Any]:
        """All that playing needs, by its name in checkpoints and exports alike."""
        state = {"weights": list((algorithm or self.algorithm).network.weights)}
        if self.env.normalization is not None:
            state["observation_statistics"] = self.env.normalization.statistics
        if self.standardization:
            state["value_statistics"] = self.standardization.statistics
        return state

    def in_float32(self) -> Algorithm:
        """The algorithm, or under mixed precision a twin with its present weights."""
        if not self.hardware.mixed_precision:
            return self.algorithm
        twin = self._algorithm(self.experiment.optimizer(), _unused_replay, mixed_precision=False)
        twin.network.set_weights(self.algorithm.network.get_weights())
        return twin

    def _algorithm(
        self,
        optimizer: keras.optimizers.Optimizer,
        make_replay: ReplayFactory,
        mixed_precision: bool,
    ) -> Algorithm:
        experiment, schedule, env = self.experiment, self.schedule, self.env
        require_batch("Schedule.batch_size", schedule.batch_size, env.time_step_spec().observation)
        layout = Layout(
            env.time_step_spec().observation,
            experiment.replay_capacity,
            schedule.batch_size,
            experiment.num_envs,
            frame_stack=env.frame_stack,
            action_spec=env.action_spec(),
            shortest_episode=env.shortest_episode,
        )

        def replay_with(**fields: Any) -> Replay:
            replay = make_replay(dataclasses.replace(layout, **fields), self)
            self.resources.callback(replay.close)
            return replay

        setup = Setup(
            time_step_spec=env.time_step_spec(),
            action_spec=env.action_spec(),
            num_envs=experiment.num_envs,
            network=experiment.network,
            optimizer=optimizer,
            exploration=self.exploration,
            batch_size=schedule.batch_size,
            update_every_steps=schedule.update_every_steps,
            target_period_steps=schedule.target_period_steps,
            seed=seeds.derive(experiment.seed, "agent"),
            backup=experiment.backup() if experiment.backup else None,
            prioritization=experiment.prioritization() if experiment.prioritization else None,
            make_replay=replay_with,
            uses_xla=self.hardware.uses_xla,
            prefetch=self.hardware.prefetch,
            standardization=self.standardization,
        )
        with libraries.precision(mixed_precision), libraries.seeded_layers():
            algorithm = experiment.agent(setup)
        if not isinstance(algorithm, Algorithm):
            raise ConfigError(f"Experiment.agent must build an Algorithm, not {algorithm!r}")
        return algorithm
