"""Distributions of item sizes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pe_agents.errors import ConfigError

_RARE = 0.01
_HARMLESS_DISTANCE = 0.05
_ONE_IN_A_THOUSAND = 1.95  # Of Kolmogorov's distribution.


class Sizes(NamedTuple):
    """Ascending sizes, and the chance of each or a smaller one."""

    values: np.ndarray
    cumulative: np.ndarray

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.values[np.searchsorted(self.cumulative[:-1], rng.random(count), "right")]

    def least_useful_room(self) -> int:
        """Below it, under one item in a hundred fits."""
        return int(self.values[np.searchsorted(self.cumulative, _RARE)])

    def is_unlike(self, sample: np.ndarray) -> np.ndarray:
        """After each item, whether those so far lie outside these sizes or are spread otherwise.

        The spreads are compared by Kolmogorov and Smirnov's distance.
        """
        counts, distance = np.arange(1, len(sample) + 1), np.zeros(len(sample))
        belows = [0, *self.cumulative[:-1]]
        for value, below, up_to in zip(self.values, belows, self.cumulative, strict=True):
            for is_counted, expected in ((sample < value, below), (sample <= value, up_to)):
                distance = np.maximum(distance, abs(is_counted.cumsum() / counts - expected))
        outside = np.cumsum((sample < self.values[0]) | (sample > self.values[-1])) / counts
        by_chance = _ONE_IN_A_THOUSAND / np.sqrt(counts)
        return np.maximum(outside, distance - by_chance) > _HARMLESS_DISTANCE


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
    if (largest := found.values[-1]) > capacity:
        raise ConfigError(f"BinPacking.sizes go up to {largest}, above the capacity, {capacity}")
    return found
