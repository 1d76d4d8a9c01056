"""What the drivers need from an environment."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from tf_agents.trajectories import TimeStep
from tf_agents.typing import types

from pe_agents.envs.normalization import Normalization, PooledStatistics
from pe_agents.errors import ConfigError


class Step(NamedTuple):
    """The result of one action in each environment of a batch.

    An ended episode restarts within the same step, so every step is a real transition.
    """

    outcome: TimeStep  # Where the action led. A time limit is LAST with discount 1.
    time_step: TimeStep  # What to act on next: `outcome`, or a new episode's FIRST.
    scores: dict[str, types.Tensor]  # Summed over an episode. "return" is the raw reward.


class Masked(NamedTuple):
    """An observation with its playable actions. Replays store it like any other.

    The mask's spec has a name only if it is that entry of the environment's own observation.
    """

    observation: types.NestedTensor
    action_mask: types.Tensor  # [batch, actions], or the options of all choices in turn.


class Goal(NamedTuple):
    """A task is solved once a score's mean over all training episodes is high enough."""

    score: str
    mean_above: float


class Camera(NamedTuple):
    """A twin of one environment that draws pictures, so that training never pays for them."""

    follow: Callable[[np.ndarray], np.ndarray]  # Plays an action, and gives an RGB picture.
    steps_per_second: float
    close: Callable[[], None]


class Environment(abc.ABC):
    """A batch of environments with actions that count from 0."""

    name: str
    batch_size: int
    score_names: tuple[str, ...] = ("return",)
    goal: Goal | None = None
    # Above 1, an observation's last axis holds that many frames, zeros before the first.
    frame_stack: int = 1
    # Steps that episodes last at least, on average. Above 1, a ring holds each frame only once.
    shortest_episode: int = 1
    # What the environment itself calls action 0. An export returns the environment's own.
    first_action: int | np.ndarray = 0
    # What it has learned of its observations. A checkpoint and an export hold it.
    normalization: Normalization | None = None
    # What it has learned of its rewards. Only a checkpoint holds it.
    reward_statistics: PooledStatistics | None = None
    # What its observations are checked against, if anything is. An export's inputs are too.
    observation_space: Any = None

    def learned_statistics(self) -> list[PooledStatistics]:
        """Its copies take these at each `restart`."""
        return [x for x in (self.normalization, self.reward_statistics) if x is not None]

    @abc.abstractmethod
    def time_step_spec(self) -> TimeStep: ...

    @abc.abstractmethod
    def action_spec(self) -> types.BoundedTensorSpec: ...

    @abc.abstractmethod
    def restart(self, seed: int) -> TimeStep:
        """Begins new episodes everywhere. The same seed gives the same ones."""

    @abc.abstractmethod
    def advance(self, action: types.Tensor) -> Step: ...

    def start_advance(self, action: types.Tensor) -> bool:
        """Whether it has begun, in the background, the `advance(action)` that must follow."""
        return False

    def limit_episodes(self, quotas: np.ndarray) -> None:  # noqa: B027 - it only saves time.
        """Until the next `restart`, a copy may stand still once it has played so many."""

    def offers_action_masks(self) -> bool:
        """Known after a `restart`."""
        return False

    def use_action_masks(self) -> None:
        """From the next `restart` on, observations and their spec are `Masked`."""
        raise ConfigError(f"{self.name} offers no action masks")

    def play_in_groups(self, size: int) -> None:
        """From the next `restart` on, every `size` episodes in a row share a seed.

        Episodes count in the order that they begin, and then in the order of the copies. So no
        copy waits for another. The number of copies must be a multiple of `size`.
        """
        raise ConfigError(f"{self.name}'s episodes cannot share a seed")

    def follow(self, normalization: Normalization) -> None:  # noqa: B027 - few normalise.
        """From each `restart` on, normalises by these statistics, and changes none."""

    def camera(self, seed: int) -> Camera:
        """For a batch of one, in the episode that `restart(seed)` begins."""
        raise ConfigError(f"{self.name} has no pictures for a video")

    def close(self) -> None:  # noqa: B027 - most environments hold nothing.
        """Releases emulators and processes."""
