"""What training adds to an agent: a replay, a driver, an evaluator and callbacks."""

import contextlib
import tempfile
from pathlib import Path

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
from pe_agents.replay import Layout, Replay, ReverbReplay, RingReplay, reverb_replay
from pe_agents.runtime import seeds

_SHORT_CHUNK_STEPS = 32


class Trainer:
    """A whole run, built and traced but not started."""

    def __init__(self, resources: contextlib.ExitStack, request: Request) -> None:
        self.agent = agent = Agent(resources, _make_replay)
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
        self._require_replay_as_configured()
        self._require_storable_state()
        self.driver = self._driver(request)
        env = agent.envs.for_evaluation(self.agent.evaluation.episodes)
        self.evaluator = Evaluator(
            env,
            agent.policy(env),
            self.agent.evaluation.episodes,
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

    @property
    def replay_name(self) -> str:
        if self.replay is None:
            return "none"
        name = type(self.replay).__name__ + ", prioritised" * bool(self.experiment.prioritization)
        is_chosen = self.experiment.replay or self.agent.envs.are_compiled
        obstacle = None if is_chosen else reverb_replay.obstacle()
        return f"{name}, since {obstacle}" if obstacle else name

    def _driver(self, request: Request) -> Driver:
        if not self.experiment.remote_actors:
            parts = (self.env, self.algorithm.collect_policy, self.algorithm)
            chunk_steps = self.agent.schedule.chunk_steps
            ends_early = self.experiment.episodes or self.experiment.stop_when_solved
            if (
                ends_early and not self.agent.envs.are_compiled
            ):  # It plays on to the end of a chunk.
                chunk_steps = chunk_steps or _SHORT_CHUNK_STEPS
            return make_driver(*parts, chunk_steps, self.agent.jit_compile)

        self.agent.envs.require_fit_for_actors()
        if request.port is None:
            raise ConfigError("Experiment.remote_actors needs --port")
        if self.replay is None:
            raise ConfigError("actors write to a replay, and this Experiment.agent has none")
        if not isinstance(self.replay, ReverbReplay):
            raise ConfigError("actors need Experiment.replay=@ReverbReplay")
        from pe_agents.training.remote.driver import RemoteDriver  # It needs Reverb to load.

        return RemoteDriver(self.env, self.algorithm, self.replay, self.agent.schedule, request)

    def _require_replay_as_configured(self) -> None:
        if self.experiment.replay and self.replay is None:
            raise ConfigError("this Experiment.agent has no replay: bind Experiment.replay=None")
        is_prioritized = self.replay is not None and self.replay.layout.prioritization
        if self.experiment.prioritization and not is_prioritized:
            raise ConfigError(
                "this Experiment.agent cannot use Experiment.prioritization, which needs a replay "
                "and TD errors: leave that binding or its overlay out"
            )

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


def _make_replay(layout: Layout, agent: Agent) -> Replay:
    experiment, schedule = agent.experiment, agent.schedule
    if experiment.replay_capacity < schedule.warmup_steps:
        raise ConfigError(
            f"Experiment.replay_capacity ({experiment.replay_capacity}) is below "
            f"Schedule.warmup_steps ({schedule.warmup_steps}), so warm-up steps would be lost"
        )
    compiled, seed = agent.envs.are_compiled, seeds.derive(experiment.seed, "replay")
    default = ReverbReplay if not compiled and not reverb_replay.obstacle() else RingReplay
    # A hosted run's replay can be large, and its data comes from the host anyway.
    with tf.device(agent.hardware.device if compiled else "CPU:0"):
        replay = (experiment.replay or default)(layout, seed)
    if compiled and not isinstance(replay, RingReplay):
        raise ConfigError(f"{agent.env.name} runs compiled, and so needs @RingReplay")
    if layout.prioritization and replay.max_priority is None:
        raise ConfigError(f"{type(replay).__name__} cannot sample by Experiment.prioritization")
    return replay
