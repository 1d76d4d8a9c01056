"""Distributions of item sizes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pe_agents.errors import ConfigError, require_number

_RARE = 0.01


class Sizes(NamedTuple):
    """Ascending sizes, and the chance of each or a smaller one."""

    values: np.ndarray
    cumulative: np.ndarray

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.values[np.searchsorted(self.cumulative[:-1], rng.random(count), "right")]

    def least_useful_room(self) -> int:
        """Below it, under one item in a hundred fits."""
        return int(self.values[np.searchsorted(self.cumulative, _RARE)])

    def distance(self, sample: np.ndarray) -> float:
        """Kolmogorov and Smirnov's: the largest gap between the two distribution functions."""
        points = np.concatenate([self.values, sample])
        own = np.append(0, self.cumulative)[np.searchsorted(self.values, points, "right")]
        return np.abs(own - np.searchsorted(np.sort(sample), points, "right") / len(sample)).max()


def distribution(sizes: str | Sequence[int], capacity: int) -> Sizes:
    """OR-Library's ("or"), FunSearch's ("weibull"), or that of a list of past sizes."""
    if sizes == "or":
        found = Sizes(np.arange(20, 101), np.arange(1, 82) / 81)
    elif sizes == "weibull":  # ⌊Weibull(scale 45, shape 3)⌋, within 1 to 100.
        values = np.arange(1, 101)
        found = Sizes(values, np.append(1 - np.exp(-(((values[:-1] + 1) / 45) ** 3)), 1))
    elif isinstance(sizes, list | tuple) and sizes:
        values, counts = np.unique(sizes, return_counts=True)
        found = Sizes(values, counts.cumsum() / len(sizes))
    else:
        raise ConfigError(f"BinPacking.sizes must be 'or', 'weibull' or a list, not {sizes!r}")
    require_number("the largest of BinPacking.sizes", found.values[-1], 1, capacity)
    return found
