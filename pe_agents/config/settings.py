"""A run's settings, as gin files bind them. Steps are environment steps throughout."""

import dataclasses
import math
from collections.abc import Callable, Mapping

import gin
import keras
import numpy as np

from networks.ensembles import NetworkFactory
from pe_agents.agents import DEFAULT_ALGORITHM
from pe_agents.agents.algorithm import AlgorithmFactory
from pe_agents.agents.backups import Backup
from pe_agents.agents.policies import SeededPolicy
from pe_agents.envs import Environment
from pe_agents.errors import ConfigError, require_bool, require_integer, require_number
from pe_agents.replay import Prioritization, Replay

# An id that `envs.make` knows, or a factory that takes `batch_size` and the run's `seed`.
EnvironmentSource = str | Callable[..., Environment]


@gin.configurable(module="pe_agents")
@dataclasses.dataclass(frozen=True)
class Experiment:
    """The parts of a run. Each is a gin reference without parentheses, such as `@Adam`.

    Attributes:
        agent: Builds the algorithm from a `Setup`.
        backup: By default the algorithm's own.
        replay: By default Reverb, unless the environment is written in TensorFlow or
            Reverb is not installed.
        episodes: Ends the run before `steps`, after the chunk that has this episode.
        stop_when_solved: Ends it likewise, if the environment has a goal and it is met.
        device: By default the first GPU, or else the CPU.
        jit_compile: Whether the hosted driver uses XLA. By default it does, except for
            convolutions on a CPU, which XLA slows down.
        prefetch: Whether it copies the next batch to the device during an update. By
            default on a GPU.
        mixed_precision: Whether the torso and the heads' first layer compute in bfloat16.
            By default on images, if the network is written for it and the device has that type.
        remote_actors: Whether `launch.actor` processes do the playing. `--port` sets it.
        action_masks: Whether to obey them, if the environment offers any.
        prioritization: Makes the replay a prioritised one.
    """

    environment: EnvironmentSource = None  # type: ignore[assignment]
    network: NetworkFactory = None  # type: ignore[assignment]
    optimizer: Callable[[], keras.optimizers.Optimizer] = None  # type: ignore[assignment]
    agent: AlgorithmFactory = DEFAULT_ALGORITHM
    backup: Callable[[], Backup] | None = None
    replay: Callable[..., Replay] | None = None
    replay_capacity: int = 100_000
    num_envs: int = 1
    steps: int = 100_000
    episodes: int | None = None
    stop_when_solved: bool = False
    seed: int = 0
    device: str | None = None
    jit_compile: bool | None = None
    prefetch: bool | None = None
    mixed_precision: bool | None = None
    remote_actors: bool = False
    prioritization: Callable[[], Prioritization] | None = None
    action_masks: bool = False

    def __post_init__(self) -> None:
        if self.environment is None:
            raise ConfigError(
                "no environment is set: start from a full config such as swarm/gym.gin, "
                "or pass --env"
            )
        optional = ("backup", "replay", "prioritization")
        for name in ("network", "optimizer", "agent", *optional):
            part = getattr(self, name)
            if not callable(part) and not (name in optional and part is None):
                raise ConfigError(f"Experiment.{name} must be a @reference, without parentheses")
        for name in ("replay_capacity", "num_envs", "steps"):
            require_integer(f"Experiment.{name}", getattr(self, name))
        require_integer("Experiment.seed", self.seed, minimum=0)
        for name in ("stop_when_solved", "action_masks"):
            require_bool(f"Experiment.{name}", getattr(self, name))
        for name in ("jit_compile", "prefetch", "mixed_precision"):
            if getattr(self, name) is not None:
                require_bool(f"Experiment.{name}", getattr(self, name))
        if self.episodes is not None:
            require_integer("Experiment.episodes", self.episodes)

    def ended_by(self, env_steps: int, episodes: int, episodes_to_solve: int | None) -> str | None:
        """The setting that ends a run with these counts, if one does."""
        reached = {
            "stop_when_solved": self.stop_when_solved and episodes_to_solve is not None,
            "steps": env_steps >= self.steps,
            "episodes": episodes >= (self.episodes or math.inf),
        }
        return next((name for name in reached if reached[name]), None)


@gin.configurable(module="pe_agents")
@dataclasses.dataclass(frozen=True)
class Schedule:
    """When the agent learns. The number of parallel environments changes none of it.

    Attributes:
        chunk_steps: The steps between two looks at signals and the clock. By default
            the driver's own choice.
        push_every_steps: How often remote actors are given new weights.
    """

    warmup_steps: int = 0
    update_every_steps: int = 1
    target_period_steps: int = 1_000
    batch_size: int = 32
    chunk_steps: int | None = None
    push_every_steps: int = 500

    def __post_init__(self) -> None:
        require_integer("Schedule.warmup_steps", self.warmup_steps, minimum=0)
        for name in ("update_every_steps", "target_period_steps", "batch_size", "push_every_steps"):
            require_integer(f"Schedule.{name}", getattr(self, name))
        if self.chunk_steps is not None:
            require_integer("Schedule.chunk_steps", self.chunk_steps)

    def updates_between(self, steps: np.ndarray) -> np.ndarray:
        """How many updates fall between each step count and the next."""
        return np.diff(np.maximum(steps - self.warmup_steps, 0) // self.update_every_steps)


@gin.configurable(module="pe_agents")
@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Scoring on games that training never sees: at step 0, periodically, and at the end.

    Attributes:
        environment: By default the training environment.
        yardsticks: Baselines: names and factories `environment -> policy`, which `launch.evaluate`
            plays on the agent's games.
    """

    episodes: int = 10
    every_steps: int = 10_000
    epsilon: float = 0.0
    environment: EnvironmentSource | None = None
    yardsticks: Mapping[str, Callable[[Environment], SeededPolicy]] | None = None

    def __post_init__(self) -> None:
        require_integer("Evaluation.episodes", self.episodes)
        require_integer("Evaluation.every_steps", self.every_steps)
        require_number("Evaluation.epsilon", self.epsilon, high=1)


@gin.configurable(module="pe_agents")
@dataclasses.dataclass(frozen=True)
class Logging:
    """The period of the rows in `metrics.csv` and TensorBoard."""

    every_steps: int = 1_000

    def __post_init__(self) -> None:
        require_integer("Logging.every_steps", self.every_steps)


@gin.configurable(module="pe_agents")
@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """The timer for checkpoints, and how many are kept."""

    every_seconds: float = 300
    keep: int = 2

    def __post_init__(self) -> None:
        require_number("Checkpoints.every_seconds", self.every_seconds)
        require_integer("Checkpoints.keep", self.keep)
