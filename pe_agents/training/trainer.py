"""What training adds to an agent: a replay, a driver, an evaluator and callbacks."""

import contextlib
import functools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from pe_agents.assembly.agent import Agent
from pe_agents.callbacks import signed
from pe_agents.config.request import Request
from pe_agents.config.settings import Checkpoints, Logging
from pe_agents.drivers import Driver, make_driver
from pe_agents.errors import ConfigError, one_line
from pe_agents.evaluation.best import BestPolicy
from pe_agents.evaluation.scoring import Evaluator
from pe_agents.exports import saved_model
from pe_agents.replay import Replay, ReverbReplay, reverb_replay
from pe_agents.runtime import seeds
from pe_agents.training import replays

_SHORT_CHUNK_STEPS = 32


class Choices(NamedTuple):
    """What a config may leave to the machine. A run that resumes must keep to the first one's."""

    mixed_precision: bool | None = None
    replay: type[Replay] | None = None


class Trainer:
    """A whole run, built and traced but not started."""

    def __init__(self, resources: contextlib.ExitStack, request: Request, earlier: Choices) -> None:
        make_replay = functools.partial(replays.make, earlier=earlier.replay)
        self.agent = agent = Agent(resources, make_replay, earlier.mixed_precision)
        self.experiment, self.env, self.algorithm = agent.experiment, agent.env, agent.algorithm
        if self.experiment.stop_when_solved and self.env.goal is None:
            raise ConfigError(
                f"{self.env.name} has no goal to solve: bind Experiment.stop_when_solved=False"
            )
        self.logging = Logging()
        self.callbacks = [*self.experiment.callbacks, *request.callbacks]
        self.best = BestPolicy()
        self.checkpoints = Checkpoints()
        self.replay = self.algorithm.replay
        replays.require_as_configured(agent)
        self._require_storable_state()
        if self.algorithm.group_size > 1:
            self.env.play_in_groups(self.algorithm.group_size)
        self.driver = self._driver(request)
        env = agent.envs.for_evaluation(agent.evaluation.episodes)
        self._evaluated_policy = agent.policy(env)
        self.evaluator = Evaluator(
            env,
            self._evaluated_policy,
            agent.evaluation.episodes,
            seeds.derive(self.experiment.seed, "evaluation"),
            self.agent.jit_compile,
        )
        self._require_known_scores()

    def try_export(self) -> None:
        """What the end of the run cannot do must be found before its start."""
        self.agent.envs.require_exportable()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                saved_model.write(self.agent, Path(scratch, "policy"))
            except Exception as error:
                raise ConfigError(
                    f"the policy cannot be exported: {one_line(error)[:500]}"
                ) from error

    def only_action(self) -> int | list | None:
        """The one that the last evaluation played throughout, as the environment numbers it."""
        action = self._evaluated_policy.only_action()
        return None if action is None else np.add(action, self.env.first_action).tolist()

    @property
    def idle_settings(self) -> set[str]:
        """Gin parameters that are read, but have no effect."""
        idle = set(self.algorithm.unread_settings)
        if self.replay is None:
            idle.add("Experiment.replay_capacity")
        if self.agent.exploration.decay_steps:
            idle.add("Exploration.decay_share")
        return idle

    def _driver(self, request: Request) -> Driver:
        if self.experiment.remote_actors:
            return self._remote_driver(request)
        chunk_steps = self.agent.schedule.chunk_steps
        ends_early = self.experiment.episodes or self.experiment.stop_when_solved
        if ends_early and not self.agent.envs.are_compiled:  # It plays on to the end of a chunk.
            chunk_steps = chunk_steps or _SHORT_CHUNK_STEPS
        parts = (self.env, self.algorithm.collect_policy, self.algorithm)
        return make_driver(*parts, chunk_steps, self.agent.jit_compile)

    def _remote_driver(self, request: Request) -> Driver:
        self.agent.envs.require_fit_for_actors()
        if request.port is None:
            raise ConfigError("Experiment.remote_actors needs --port")
        if self.replay is None:
            raise ConfigError("actors write to a replay, and this Experiment.agent has none")
        reverb_replay.require_available("Experiment.remote_actors (--port)")
        if not isinstance(self.replay, ReverbReplay):
            raise ConfigError("actors need Experiment.replay=@ReverbReplay")
        from pe_agents.training.remote.driver import RemoteDriver  # It needs Reverb to load.

        return RemoteDriver(self.env, self.algorithm, self.replay, self.agent.schedule, request)

    def _require_known_scores(self) -> None:
        row = {f"eval_{name}": 0.0 for name in self.evaluator.driver.total_names}
        signed(row, self.agent.evaluation.best_by)
        for callback in self.callbacks:
            if isinstance(callback, type):
                raise ConfigError(f"a callback needs parentheses: {callback.__name__}()")

    def _require_storable_state(self) -> None:
        """A checkpoint would skip anything else in silence."""
        for name, item in self.algorithm.state().items():
            for leaf in tf.nest.flatten(item):
                if not isinstance(leaf, tf.__internal__.tracking.Trackable):
                    raise ConfigError(
                        f"the algorithm's state {name!r} holds a {type(leaf).__name__}, "
                        "which no checkpoint can: keep it in a tf.Variable"
                    )
