"""Estimates and their 95% intervals. The aggregates follow Agarwal et al. 2021."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2_000


class Estimate(NamedTuple):
    """The bounds are NaN where there is nothing to estimate them from."""

    value: float
    low: float
    high: float

    @property
    def error(self) -> float:
        """Half of the interval's width."""
        return (self.high - self.low) / 2


def half_width(deviation: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    """Half of the t-interval of a mean, from its sample's standard deviation."""
    return stats.t.ppf(0.975, np.asarray(count) - 1) * deviation / np.sqrt(count)


def mean(values: np.ndarray) -> Estimate:
    """With a t-interval, which unlike the bootstrap stays honest for a few seeds."""
    center = float(np.mean(values))
    error = float(half_width(np.std(values, ddof=1), len(values))) if len(values) > 1 else np.nan
    return Estimate(center, center - error, center + error)


def percent_above(values: np.ndarray, reference: np.ndarray) -> Estimate:
    """The paired difference, as a percentage of the reference's mean."""
    return mean(100 * (values - reference) / np.mean(reference))


def percent_of(parts: np.ndarray, wholes: np.ndarray) -> Estimate:
    """The ratio of two paired sums. By the delta method, the noise in both counts."""
    ratio = np.sum(parts) / np.sum(wholes)
    return mean(100 * (ratio + (parts - ratio * wholes) / np.mean(wholes)))


def interquartile_mean(scores: Sequence[np.ndarray]) -> Estimate:
    """The mean of the middle half of all runs. `scores` has one array for each environment.

    Each environment weighs the same, as if all had the most runs that any has.
    """
    most = max(map(len, scores))
    weights = np.concatenate([np.full(len(x), most / len(x)) for x in scores])
    total = most * len(scores)
    low, high = total // 4, total - total // 4  # Whole runs, as in `scipy.stats.trim_mean`.

    def statistic(strata: Sequence[np.ndarray]) -> np.ndarray:
        values = np.concatenate(strata, axis=-1)
        ends = np.cumsum(weights[np.argsort(values)], axis=-1).clip(low, high)
        return np.sum(np.diff(ends, prepend=low) * np.sort(values), axis=-1) / (high - low)

    return _stratified_bootstrap(statistic, scores)


def probability_of_improvement(x: Sequence[np.ndarray], y: Sequence[np.ndarray]) -> Estimate:
    """The chance that a run of x beats a run of y on a random environment. Ties count half."""

    def statistic(strata: Sequence[np.ndarray]) -> np.ndarray:
        pairs = zip(strata[: len(x)], strata[len(x) :], strict=True)
        return np.mean([_share_of_wins(a, b) for a, b in pairs], axis=0)

    return _stratified_bootstrap(statistic, [*x, *y])


def best_window_mean(returns: np.ndarray, window: int = 100) -> float:
    """The highest mean of `window` consecutive episodes (Chourasia 2018, table 7.3)."""
    if len(returns) < window:
        return np.nan
    return float(np.lib.stride_tricks.sliding_window_view(returns, window).mean(axis=1).max())


def _share_of_wins(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Mann and Whitney's U as a share. Comparing all pairs would take quadratic memory."""
    n, m = a.shape[-1], b.shape[-1]
    ranks = stats.rankdata(np.concatenate([a, b], axis=-1), axis=-1)
    return (ranks[..., :n].sum(axis=-1) - n * (n + 1) / 2) / (n * m)


def _stratified_bootstrap(
    statistic: Callable[[Sequence[np.ndarray]], np.ndarray], strata: Sequence[np.ndarray]
) -> Estimate:
    """Resamples runs within each stratum. SciPy's bootstrap refuses a stratum of one run."""
    value = float(statistic(strata))
    if all(len(stratum) == 1 for stratum in strata):
        return Estimate(value, np.nan, np.nan)
    rng = np.random.default_rng(0)
    resampled = statistic([rng.choice(stratum, [RESAMPLES, len(stratum)]) for stratum in strata])
    return Estimate(value, *map(float, np.percentile(resampled, [2.5, 97.5])))
