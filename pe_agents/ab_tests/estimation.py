"""What a test's counts say of each arm."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import special

from pe_agents.ab_tests import periods
from pe_agents.ab_tests.counts import Counts, arm_index, checked_by_period
from pe_agents.ab_tests.estimates import Posterior

_INTERVAL = (0.025, 0.975)
_LEVELS = (np.arange(200) + 0.5) / 200


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Each is an array with an entry for each arm. Intervals are the central 95%.

    Attributes:
        rate: As observed, and NaN without trials. By period, it is the rate that the arm
            would have had with the traffic of all periods, pulled towards the other arms'.
        expected_loss: The rate given up, on average, by choosing the arm for good.
        lift: The arm's rate over the control's, less 1. None without a control.
    """

    rate: np.ndarray
    rate_low: np.ndarray
    rate_high: np.ndarray
    probability_best: np.ndarray
    expected_loss: np.ndarray
    lift: np.ndarray | None = None
    lift_low: np.ndarray | None = None
    lift_high: np.ndarray | None = None


def estimate(
    trials: Iterable[Any], successes: Iterable[Any], *, control: int | None = None, pending: int = 0
) -> Estimate:
    """From totals `[arms]`, which assume steady rates, or from counts `[periods, arms]`.

    Args:
        control: The position of the arm to measure lifts against.
        pending: How many of the last periods are still waiting for successes. They are ignored.
    """
    counts = checked_by_period(trials, successes).settled(pending)
    control = None if control is None else arm_index("control", control, counts)
    return _by_period(counts, control) if counts.has_periods else _of_totals(counts, control)


def _of_totals(counts: Counts, control: int | None) -> Estimate:
    posterior = Posterior.of(counts)
    rate = counts.successes / np.where(counts.trials, counts.trials, np.nan)
    found = [rate, *posterior.interval(), posterior.probability_best(), posterior.expected_loss()]
    if control is not None:  # Each of an arm's quantiles meets each of the control's.
        quantiles = special.betaincinv(*posterior, _LEVELS[:, None]).T
        ratios = (np.ravel(own[:, None] / quantiles[control]) for own in quantiles)
        lifts = np.array([np.quantile(x, [0.5, *_INTERVAL]) - 1 for x in ratios])
        lifts[control] = 0
        found += list(lifts.T)
    return Estimate(*found)


def _by_period(counts: Counts, control: int | None) -> Estimate:
    rates = periods.rates(counts)
    median, low, high = np.quantile(rates, [0.5, *_INTERVAL], axis=0).clip(0, 1)
    loss = (rates.max(axis=1, keepdims=True) - rates).mean(axis=0)
    rate = np.where(counts.totals().trials, median, np.nan)
    found = [rate, low, high, periods.probability_best(rates), loss]
    if control is not None:
        found += list(np.quantile(rates / rates[:, [control]], [0.5, *_INTERVAL], axis=0) - 1)
    return Estimate(*found)
