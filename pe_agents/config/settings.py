"""A run's settings, as gin files bind them. Steps are environment steps throughout."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import gin
import numpy as np

from networks import keras
from networks.ensembles import NetworkFactory
from pe_agents import limits
from pe_agents.agents import DEFAULT_ALGORITHM
from pe_agents.agents.algorithm import AlgorithmFactory
from pe_agents.agents.backups import Backup
from pe_agents.annotations import Amount, Count, Range, Share, Whole, checked
from pe_agents.callbacks import Callback
from pe_agents.envs import Environment
from pe_agents.errors import ConfigError
from pe_agents.replay import Prioritization, Replay

# An id that `envs.make` knows, or a factory that takes `batch_size` and the run's `seed`.
EnvironmentSource = str | Callable[..., Environment]


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Experiment:
    """The parts of a run. Each is a gin reference without parentheses, such as `@Adam`.

    Attributes:
        environment: A Gymnasium id, DeepSea-N, or an environment's class. `--env` sets it.
        network: Builds the Q-network.
        optimizer: Builds a Keras optimiser.
        agent: Builds the algorithm from a `Setup`.
        backup: By default the algorithm's own.
        replay: By default the ring, unless it would take over 1 GB and Reverb can serve instead.
        replay_capacity: In transitions.
        num_envs: Copies of the environment that play side by side.
        steps: The run's length, over all those copies.
        planned_steps: The length that schedules are shares of. By default, `steps`.
        episodes: Ends the run before `steps`, after the chunk that has this episode.
        stop_when_solved: Ends it likewise, if the environment has a goal and it is met.
        seed: Decides the first weights, the games and every random choice.
        device: By default the first GPU if batches are large, or else the CPU.
        jit_compile: Whether XLA is used. By default it is, except for a hosted environment's
            convolutions on a CPU, which it slows down.
        prefetch: Whether the next batch is copied to the device during an update. By
            default on a GPU.
        mixed_precision: Whether the torso and the heads' first layer compute in bfloat16.
            By default on images, if the network is written for it and the device has that type.
        remote_actors: Whether `launch.actor` processes do the playing. `--port` sets it.
        action_masks: Whether to obey them, if the environment offers any. False ignores them.
        prioritization: Makes the replay a prioritised one.
        init_from: A run or a name in the zoo, whose weights the run starts from where they fit.
        callbacks: Each is given every row of the log, and ends the run by returning True.
        standardize: Whether observations and values are scaled by their statistics, so that
            their units do not matter. Otherwise observations are scaled by their bounds.
    """

    environment: EnvironmentSource = None  # type: ignore[assignment]
    network: NetworkFactory = None  # type: ignore[assignment]
    optimizer: Callable[[], keras.optimizers.Optimizer] = None  # type: ignore[assignment]
    agent: AlgorithmFactory = DEFAULT_ALGORITHM
    backup: Callable[[], Backup] | None = None
    replay: Callable[..., Replay] | None = None
    replay_capacity: Annotated[int, Range(1, limits.REPLAY_CAPACITY)] = 100_000
    num_envs: Annotated[int, Range(1, limits.PARALLEL_ENVS)] = 1
    steps: Count = 100_000
    planned_steps: Count | None = None
    episodes: Count | None = None
    stop_when_solved: bool = False
    seed: Whole = 0
    device: str | None = None
    jit_compile: bool | None = None
    prefetch: bool | None = None
    mixed_precision: bool | None = None
    remote_actors: bool = False
    prioritization: Callable[[], Prioritization] | None = None
    action_masks: bool = True
    init_from: str | None = None
    callbacks: Sequence[Callback] = ()
    standardize: bool = True

    def __post_init__(self) -> None:
        if self.environment is None:
            raise ConfigError(
                "no environment is set: start from a full config such as swarm/gym.gin, "
                "or pass --env"
            )
        for name in ("network", "optimizer"):
            if getattr(self, name) is None:
                raise ConfigError(
                    f"Experiment.{name} is not set: put a full config such as default.gin "
                    "before any overlay, or bind it to a @reference"
                )

    def ended_by(self, env_steps: int, episodes: int, episodes_to_solve: int | None) -> str | None:
        """The setting that ends a run with these counts, if one does."""
        reached = {
            "stop_when_solved": self.stop_when_solved and episodes_to_solve is not None,
            "steps": env_steps >= self.steps,
            "episodes": episodes >= (self.episodes or math.inf),
        }
        return next((name for name in reached if reached[name]), None)


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Schedule:
    """When the agent learns. The number of parallel environments changes none of it.

    Attributes:
        warmup_steps: Played before the first update.
        update_every_steps: The steps between two updates.
        target_period_steps: The steps between two updates of the target network, or its lag
            under `ensemble_dqn.moving_average`.
        batch_size: The transitions in one optimiser step.
        chunk_steps: The steps between two looks at signals and the clock. By default
            the driver's own choice.
        push_every_steps: How often remote actors are given new weights.
    """

    warmup_steps: Whole = 0
    update_every_steps: Count = 1
    target_period_steps: Count = 1_000
    batch_size: Annotated[int, Range(1, limits.BATCH_SIZE)] = 32
    chunk_steps: Annotated[int, Range(1, limits.CHUNK_STEPS)] | None = None
    push_every_steps: Count = 500

    def updates_between(self, steps: np.ndarray) -> np.ndarray:
        """How many updates fall between each step count and the next."""
        return np.diff(np.maximum(steps - self.warmup_steps, 0) // self.update_every_steps)


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Scoring on games that training never sees: at step 0, periodically, and at the end.

    Attributes:
        epsilon: The chance of a random action.
        environment: By default the training environment.
        yardsticks: Baselines by name, which `launch.evaluate` plays on the agent's games. Each is
            a function of the observation, a factory `env -> policy`, or a dotted path to either.
        best_by: The score that picks the best policy. With a minus in front, lower is better.
        at_start: Whether step 0 is scored. Untrained policies can take very long to end a game.
    """

    episodes: Annotated[int, Range(1, limits.EVALUATION_EPISODES)] = 10
    every_steps: Count = 10_000
    epsilon: Share = 0.0
    environment: EnvironmentSource | None = None
    yardsticks: Mapping[str, str | Callable[..., object]] | None = None
    best_by: str = "return"
    at_start: bool = True


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Logging:
    """The period of the rows in `metrics.csv` and TensorBoard."""

    every_steps: Count = 1_000


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """The timer for checkpoints, and how many are kept."""

    every_seconds: Amount = 300
    keep: Count = 2
