"""Putting a run together from the current gin configuration."""

import contextlib
import inspect
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from networks import multi_head_network
from networks.torsos import is_image
from pe_agents import envs, runtime, seeds
from pe_agents.agents import Exploration
from pe_agents.agents.factories import AgentParts, Ingredients, TrainedPolicy
from pe_agents.config import loading
from pe_agents.config.request import Request
from pe_agents.config.settings import (
    Checkpoints,
    EnvironmentSource,
    Evaluation,
    Experiment,
    Logging,
    Schedule,
)
from pe_agents.envs import Environment, TensorEnvironment
from pe_agents.errors import ConfigError, one_line, require_number
from pe_agents.evaluation import saved_model
from pe_agents.evaluation.scoring import Evaluator
from pe_agents.replay import Layout, Replay, ReverbReplay, RingReplay, reverb_replay
from pe_agents.training.drivers import Driver, make_driver
from pe_agents.training.learner import Learner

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
        with loading.recording_reads() as self.env_settings:
            self.env = self._environment(experiment.environment, experiment.num_envs)
        self.is_compiled = isinstance(self.env, TensorEnvironment)
        self.optimizer = optimizer = experiment.optimizer()
        require_number("the optimiser's learning_rate", float(optimizer.learning_rate))
        self.mixed_precision = _or_default(experiment.mixed_precision, self._suits_bfloat16())
        with runtime.precision(self.mixed_precision):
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
        self.on_gpu = self.device.startswith("GPU")
        self.jit_compile = _or_default(experiment.jit_compile, self.on_gpu or not convolves)

    @property
    def layout(self) -> Layout:
        return Layout(
            self.env.time_step_spec().observation,
            self.experiment.replay_capacity,
            self.schedule.batch_size,
            self.experiment.num_envs,
            self.q_network.num_heads,
            self.env.frame_stack,
            self.backup.n_step,
            self.backup.gamma,
            self.env.action_spec(),
        )

    def require_hosted(self) -> None:
        if self.is_compiled:
            raise ConfigError(f"{self.env.name} runs compiled with its learner, without actors")

    def policy(self, env: Environment) -> TrainedPolicy:
        specs = (env.time_step_spec(), env.action_spec())
        return self.parts.evaluation_policy(*specs, self.evaluation.epsilon)

    def export(self, path: Path) -> None:
        """In float32, which is fast on any device."""
        policy = self.policy(self.env)
        if self.mixed_precision:
            policy.q_network = self.q_network.copy()
            policy.q_network.model.set_weights(self.q_network.model.get_weights())
        saved_model.write(policy, self.env.first_action, path)

    def evaluation_env(self, episodes: int) -> Environment:
        limit = _MAX_COMPILED_EVALUATION_ENVS if self.is_compiled else _MAX_HOSTED_EVALUATION_ENVS
        source = self.evaluation.environment or self.experiment.environment
        return self._environment(source, min(episodes, limit))

    def _suits_bfloat16(self) -> bool:
        """A user's own network may not be written for it."""
        is_ours = inspect.unwrap(self.experiment.network) is multi_head_network
        sees_images = any(map(is_image, tf.nest.flatten(self.env.time_step_spec().observation)))
        return is_ours and sees_images and runtime.has_bfloat16(self.device)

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

    def __init__(self, resources: contextlib.ExitStack, request: Request) -> None:
        super().__init__(resources)
        if self.experiment.stop_when_solved and self.env.goal is None:
            raise ConfigError(
                f"{self.env.name} has no goal to solve: bind Experiment.stop_when_solved=False"
            )
        self.logging = Logging()
        self.checkpoints = Checkpoints()
        self.replay = self._replay()
        resources.callback(self.replay.close)
        prefetch = not self.is_compiled and _or_default(self.experiment.prefetch, self.on_gpu)
        self.learner = Learner(
            self.parts.agent, self.optimizer, self.replay, self.jit_compile, prefetch
        )
        self.driver = self._driver(request)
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

    def _driver(self, request: Request) -> Driver:
        parts = (self.env, self.parts.collect_policy, self.learner)
        if not self.experiment.remote_actors:
            return make_driver(*parts, self.schedule.chunk_steps, self.jit_compile)

        self.require_hosted()
        if request.port is None:
            raise ConfigError("Experiment.remote_actors needs --port")
        if not isinstance(self.replay, ReverbReplay):
            raise ConfigError("actors need Experiment.replay=@ReverbReplay")
        from pe_agents.training.remote.driver import RemoteDriver  # It needs Reverb to load.

        return RemoteDriver(*parts, self.schedule, request)

    def _replay(self) -> Replay:
        experiment, schedule = self.experiment, self.schedule
        if experiment.replay_capacity < schedule.warmup_steps:
            raise ConfigError(
                f"Experiment.replay_capacity ({experiment.replay_capacity}) is below "
                f"Schedule.warmup_steps ({schedule.warmup_steps}), so warm-up steps would be lost"
            )
        compiled, seed = self.is_compiled, seeds.derive(experiment.seed, "replay")
        default = ReverbReplay if reverb_replay.AVAILABLE and not compiled else RingReplay
        # A hosted run's replay can be large, and its data comes from the host anyway.
        with tf.device(self.device if compiled else "CPU:0"):
            replay = (experiment.replay or default)(self.layout, seed)
        if compiled and not isinstance(replay, RingReplay):
            raise ConfigError(f"{self.env.name} runs compiled, and so needs @RingReplay")
        return replay


def _or_default(setting: bool | None, default: bool) -> bool:
    return default if setting is None else setting


def _try_one_step(env: Environment) -> None:
    try:
        env.restart(0)
        env.advance(np.zeros([env.batch_size, *env.action_spec().shape], np.int64))
    except Exception as error:
        raise ConfigError(f"{env.name} fails at its first step: {one_line(error)}") from error
