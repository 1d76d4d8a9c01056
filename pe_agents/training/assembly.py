"""Putting a run together from the current gin configuration."""

import contextlib

import keras
import numpy as np
import tensorflow as tf

from pe_agents import envs, runtime, seeds
from pe_agents.agents import EvaluationPolicy, Exploration
from pe_agents.agents.factories import AgentParts, Ingredients
from pe_agents.envs import Environment, TensorEnvironment
from pe_agents.errors import ConfigError, one_line, require_number
from pe_agents.replay import Layout, Replay, ReverbReplay, RingReplay, reverb_replay
from pe_agents.training import config
from pe_agents.training.drivers import Driver, Learner, make_driver
from pe_agents.training.evaluation import Evaluator
from pe_agents.training.settings import (
    Checkpoints,
    EnvironmentSource,
    Evaluation,
    Experiment,
    Logging,
    Schedule,
)

_MAX_HOSTED_EVALUATION_ENVS = 16
_MAX_COMPILED_EVALUATION_ENVS = 2_000


class Player:
    """The configured agent, and what is needed to evaluate and export it."""

    def __init__(self, resources: contextlib.ExitStack) -> None:
        """`resources` takes over whatever must be closed."""
        self.resources = resources
        self.experiment = experiment = Experiment()
        self.schedule = Schedule()
        self.evaluation = Evaluation()
        self.backup = experiment.backup()
        self.device = runtime.choose_device(experiment.device)
        resources.enter_context(tf.device(self.device))

        keras.utils.set_random_seed(seeds.derive(experiment.seed, "weights"))
        with config.recording_reads() as self.env_settings:
            self.env = self._environment(experiment.environment, experiment.num_envs)
        self.optimizer = optimizer = experiment.optimizer()
        require_number("the optimiser's learning_rate", float(optimizer.learning_rate))
        self.parts: AgentParts = experiment.agent(
            Ingredients(
                self.env.time_step_spec(),
                self.env.action_spec(),
                experiment.network,
                optimizer,
                self.backup,
                Exploration(),
                self.schedule.target_period_steps // self.schedule.update_every_steps,
                seeds.derive(experiment.seed, "agent"),
            )
        )
        self.q_network = self.parts.collect_policy.q_network
        convolves = any(isinstance(x, keras.layers.Conv2D) for x in self.q_network.model.submodules)
        xla_pays = self.device.startswith("GPU") or not convolves
        self.jit_compile = xla_pays if experiment.jit_compile is None else experiment.jit_compile

    def policy(self, env: Environment) -> EvaluationPolicy:
        specs = (env.time_step_spec(), env.action_spec())
        rule = self.parts.evaluation_rule
        return EvaluationPolicy(*specs, self.q_network, rule, self.evaluation.epsilon)

    def evaluation_env(self, episodes: int) -> Environment:
        compiled = isinstance(self.env, TensorEnvironment)
        limit = _MAX_COMPILED_EVALUATION_ENVS if compiled else _MAX_HOSTED_EVALUATION_ENVS
        source = self.evaluation.environment or self.experiment.environment
        return self._environment(source, min(episodes, limit))

    def _environment(self, source: EnvironmentSource, batch_size: int) -> Environment:
        if isinstance(source, str):
            env = envs.make(source, batch_size, self.experiment.seed)
        else:
            env = source(batch_size=batch_size, seed=self.experiment.seed)
        self.resources.callback(env.close)
        _try_one_step(env)
        return env


class Trainer(Player):
    """A whole run, built and traced but not started."""

    def __init__(self, resources: contextlib.ExitStack) -> None:
        super().__init__(resources)
        if self.experiment.stop_when_solved and self.env.goal is None:
            raise ConfigError(
                f"{self.env.name} has no goal to solve: bind Experiment.stop_when_solved=False"
            )
        self.logging = Logging()
        self.checkpoints = Checkpoints()
        self.replay = self._replay()
        resources.callback(self.replay.close)
        self.driver: Driver = make_driver(
            self.env,
            self.parts.collect_policy,
            Learner(self.parts.agent, self.optimizer, self.replay, self.jit_compile),
            self.schedule.chunk_steps,
            self.jit_compile,
        )
        env = self.evaluation_env(self.evaluation.episodes)
        self.evaluator = Evaluator(
            env,
            self.policy(env),
            self.evaluation.episodes,
            seeds.derive(self.experiment.seed, "evaluation"),
            self.jit_compile,
        )
        self.state = tf.train.Checkpoint(
            weights=list(self.q_network.model.weights), agent=self.parts.agent, driver=self.driver
        )

    def _replay(self) -> Replay:
        experiment, schedule = self.experiment, self.schedule
        if experiment.replay_capacity < schedule.warmup_steps:
            raise ConfigError(
                f"Experiment.replay_capacity ({experiment.replay_capacity}) is below "
                f"Schedule.warmup_steps ({schedule.warmup_steps}), so warm-up steps would be lost"
            )
        layout = Layout(
            self.env.time_step_spec().observation,
            experiment.replay_capacity,
            schedule.batch_size,
            experiment.num_envs,
            self.q_network.num_heads,
            self.env.frame_stack,
            self.backup.n_step,
            self.backup.gamma,
        )
        compiled = isinstance(self.env, TensorEnvironment)
        default = ReverbReplay if reverb_replay.AVAILABLE and not compiled else RingReplay
        # A hosted run's replay can be large, and its data comes from the host anyway.
        with tf.device(self.device if compiled else "CPU:0"):
            replay = (experiment.replay or default)(layout, seeds.derive(experiment.seed, "replay"))
        if compiled and not isinstance(replay, RingReplay):
            raise ConfigError(f"{self.env.name} runs compiled, and so needs @RingReplay")
        return replay


def _try_one_step(env: Environment) -> None:
    try:
        env.restart(0)
        env.advance(np.zeros(env.batch_size, np.int64))
    except Exception as error:
        raise ConfigError(f"{env.name} fails at its first step: {one_line(error)}") from error
