"""One copy of a Gymnasium environment, with all that it returns checked.

The checks are inside each copy, so that a run is the same whether or not its copies have processes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pe_agents.envs import info_scores, normalization, rewards
from pe_agents.envs.global_generators import OwnGenerators
from pe_agents.envs.wrappers import MASK_INFO
from pe_agents.errors import EnvironmentFault, one_line
from pe_agents.runtime.observations import Spec

FAULT_INFO = "pe_agents_fault"
_OUR_INFO = (MASK_INFO, info_scores.INFO, rewards.INFO)


class CheckedCopy(gymnasium.Wrapper):
    """Lets through a checked copy of each observation, and of `info` only our own entries.

    A fault travels in `info`: raised in a worker, it would lose its line and print a traceback.
    """

    def __init__(self, make: Callable[[], gymnasium.Env], name: str, seed: int) -> None:
        """`seed` is for the global generators of NumPy and Python, as this copy sees them."""
        self._name = name
        self._generators = OwnGenerators(seed)
        with self._generators:
            super().__init__(make())
        self.metadata = dict(self.metadata)  # A vector environment writes to it.
        self._check = _checker(self.observation_space, "observation")
        self._difference: str | None = None
        self.episodes_left = math.inf  # After these it stands still, until a seeded `reset`.
        self.normalizers = normalization.normalizers_in(self.env)

    def matching(self, first: gymnasium.Env) -> "CheckedCopy":
        """Takes the spaces of the `first` copy. If its own differ, its `reset` says so."""
        for name in ("action_space", "observation_space"):
            if (own := getattr(self, name)) != (expected := getattr(first, name)):
                self._difference = f"copies with different {name}s, {expected} and {own}"
                setattr(self, name, expected)
        return self

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        if seed is not None:
            self._generators, self.episodes_left = OwnGenerators(seed), math.inf
        try:
            if self._difference:
                raise EnvironmentFault(f"{self._difference}: declare one that covers them all")
            with self._generators:
                observation, info = self.env.reset(seed=seed, options=options)
            self._start = self._check(observation), self._ours(info)
            return self._start
        except (Exception, SystemExit) as error:
            return self.observation_space.sample(), self._fault(error)

    def step(self, action: Any) -> tuple:
        if not self.episodes_left:
            return self._start[0], 0.0, False, False, self._start[1]
        try:
            with self._generators:
                observation, reward, terminated, truncated, info = self.env.step(action)
            ends = bool(terminated), bool(truncated)
            self.episodes_left -= any(ends)
            return self._check(observation), rewards.as_number(reward), *ends, self._ours(info)
        except (Exception, SystemExit) as error:
            return self.observation_space.sample(), 0.0, False, False, self._fault(error)

    def load_statistics(self, key: str, statistics: np.ndarray, frozen: bool) -> None:
        self.normalizers[key].load(statistics, frozen)

    def _ours(self, info: dict[str, Any]) -> dict[str, Any]:
        ours = {name: info[name] for name in _OUR_INFO if name in info}
        for key, normalizer in self.normalizers.items():
            ours[key] = normalizer.statistics()
        return ours

    def _fault(self, error: BaseException) -> dict[str, EnvironmentFault]:
        verb = "gives" if isinstance(error, EnvironmentFault) else "fails with"
        fault = EnvironmentFault(f"{self._name} {verb} {one_line(error)}")
        fault.__cause__ = error  # For --verbose. Pickling leaves it behind.
        return {FAULT_INFO: fault}


def raise_any_fault(info: dict[str, Any]) -> None:
    """`info` is a vector environment's."""
    if FAULT_INFO in info:
        raise next(filter(None, info[FAULT_INFO]))


def _checker(space: Any, name: str) -> Callable[[Any], Any]:
    if isinstance(space, spaces.Dict):
        entries = {key: _checker(entry, repr(key)) for key, entry in space.items()}
        return lambda value: {key: check(value[key]) for key, check in entries.items()}
    return functools.partial(Spec.of(space).check, name=name)
