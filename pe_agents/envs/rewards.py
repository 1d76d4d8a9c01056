"""The reward beneath an environment's wrappers, which is in the user's own units."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from pe_agents.envs.wrappers import layers
from pe_agents.errors import EnvironmentFault

INFO = "pe_agents_raw_reward"
_STEPS_THAT_KEEP_REWARDS = {
    kind.step  # type: ignore[attr-defined]
    for kind in (
        *(gymnasium.Wrapper, gymnasium.ObservationWrapper, gymnasium.ActionWrapper),
        *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
    )
}


def as_number(reward: Any) -> float:
    try:
        return float(reward)
    except (TypeError, ValueError):
        shown = f"of shape {reward.shape}" if isinstance(reward, np.ndarray) else f"of {reward!r}"
        raise EnvironmentFault(
            f"a reward {shown}, which must be one number: make it one with a reward wrapper"
        ) from None


def with_raw_rewards(env: gymnasium.Env) -> gymnasium.Env:
    """Its `info` has each step's raw reward, if any of its wrappers may change that."""
    changing = [x for x in layers(env) if type(x).step not in _STEPS_THAT_KEEP_REWARDS]
    return _RawRewards(env, [x.env for x in reversed(changing)]) if changing else env


class _RawRewards(gymnasium.Wrapper):
    """Takes the innermost reward that is a number: a wrapper may make one of a vector."""

    def __init__(self, env: gymnasium.Env, inner_envs: list[gymnasium.Env]) -> None:
        super().__init__(env)
        self._meters = [_Meter(inner.step) for inner in inner_envs]
        # A wrapper slid in between would hide the attributes that the user's wrappers read.
        for inner, meter in zip(inner_envs, self._meters, strict=True):
            inner.step = meter  # type: ignore[method-assign]

    def step(self, action: Any) -> tuple:
        for meter in self._meters:
            meter.total = 0.0
        observation, reward, terminated, truncated, info = self.env.step(action)
        raw = reward = as_number(reward)
        if math.isfinite(reward):  # Otherwise the score must show it, to stop the run.
            raw = next((x.total for x in self._meters if math.isfinite(x.total)), reward)
        return observation, reward, terminated, truncated, {**info, INFO: raw}


class _Meter:
    """A `step` that adds up its rewards, since a wrapper may take several steps for one."""

    def __init__(self, step: Callable[..., tuple]) -> None:
        self._step = step
        self.total = 0.0

    def __call__(self, *args: Any, **kwargs: Any) -> tuple:
        before = self.total  # A step that calls itself, for an opponent's move, counts once.
        result = self._step(*args, **kwargs)
        try:
            self.total = before + float(result[1])
        except (TypeError, ValueError):
            self.total = math.nan
        return result
