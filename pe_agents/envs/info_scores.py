"""A user's own numbers, from the `info` of each step to scores of each episode."""

import re
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from pe_agents.errors import ConfigError

INFO = "pe_agents_scores"
_SUMMARIES = {"last": lambda x: x[-1], "sum": sum, "mean": np.mean, "max": np.max, "min": np.min}
# The logs have these columns, or TensorBoard these tags, already.
_TAKEN = {"return", "length", "env_steps", "updates", "episodes", "seconds", "loss", "epsilon"}


def require_valid(scores: Mapping[str, str]) -> None:
    for name, summary in scores.items():
        if not re.fullmatch(r"\w+", name) or name in _TAKEN:
            raise ConfigError(f"Gymnasium.scores cannot have a column called {name!r}")
        if summary not in _SUMMARIES:
            raise ConfigError(f"Gymnasium.scores takes one of {list(_SUMMARIES)}, not {summary!r}")


class InfoScores(gymnasium.Wrapper):
    """Sums up each chosen entry over the steps that have it, and reports at the episode's end."""

    def __init__(self, env: gymnasium.Env, scores: Mapping[str, str]) -> None:
        super().__init__(env)
        self._scores = scores

    def reset(self, **options: Any) -> tuple:  # type: ignore[override]
        self._values: dict[str, list[float]] = {name: [] for name in self._scores}
        return self.env.reset(**options)

    def step(self, action: Any) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(action)
        for name in self._values.keys() & info.keys():
            self._values[name].append(float(info[name]))
        if terminated or truncated:
            info = {**info, INFO: np.array([self._score(name, info) for name in self._scores])}
        return observation, reward, terminated, truncated, info

    def _score(self, name: str, info: dict[str, Any]) -> float:
        if not self._values[name]:
            raise ValueError(f"no info of this episode had {name!r}; the last has {list(info)}")
        if not np.isfinite(score := _SUMMARIES[self._scores[name]](self._values[name])):  # type: ignore[operator]
            raise ValueError(f"its info's {name!r} is NaN or infinite")
        return score
