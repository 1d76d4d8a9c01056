"""A batch of Atari emulators, any of which can stand still."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import VectorEnv


class Emulators(VectorEnv):
    """Plays as one `AtariVectorEnv` would, which can only step all of its copies.

    Each copy has a thread of its own, which works between `send` and `recv`.

    Attributes:
        episodes_left: For each copy. At 0 it repeats its last screen, with no reward.
    """

    def __init__(self, make: Callable[[int], AtariVectorEnv], num_envs: int) -> None:
        self._copies = [make(1) for _ in range(num_envs)]
        self.num_envs = num_envs
        self.single_action_space = self._copies[0].single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        assert seed is not None
        screens, infos = zip(
            *(copy.reset(seed=seed + i) for i, copy in enumerate(self._copies)), strict=True
        )
        self._screens = np.concatenate(screens)
        self._lives = np.concatenate([info["lives"] for info in infos])
        self.episodes_left = np.full(self.num_envs, np.inf)
        return self._screens, {"lives": self._lives.copy()}

    def send(self, actions: np.ndarray) -> None:
        for i in np.flatnonzero(self.episodes_left):
            self._copies[i].send(actions[i : i + 1])

    def recv(self) -> tuple:
        """The next call overwrites its screens."""
        rewards, (terminated, truncated) = (
            np.zeros(self.num_envs),
            np.zeros([2, self.num_envs], bool),
        )
        final_screens = {}
        for i in np.flatnonzero(self.episodes_left):
            *results, info = self._copies[i].recv()
            self._screens[i], rewards[i], terminated[i], truncated[i] = (x[0] for x in results)
            self._lives[i] = info["lives"][0]
            if terminated[i] or truncated[i]:
                final_screens[i] = info["final_obs"][0]
                self.episodes_left[i] -= 1
        info = {"lives": self._lives.copy(), "final_obs": final_screens}
        return self._screens, rewards, terminated, truncated, info

    def close_extras(self, **options: Any) -> None:
        for copy in self._copies:
            copy.close()
