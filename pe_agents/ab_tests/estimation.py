"""What a test's counts say of each arm."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from pe_agents.ab_tests.model import Posterior
from pe_agents.ab_tests.observations import Observations, mean_by_rank


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Each is an array with an entry for each arm. Intervals are 95%.

    Attributes:
        rate: What the arm would have had with all the traffic: its share of successes, or its
            mean amount for each trial. While evidence is thin, it is pulled towards the others'.
            It is NaN until the test has had a trial, or an amount above 0.
        expected_loss: The rate given up, on average, by choosing the arm for good. It is
            infinite for an arm that has had too few trials to be chosen over the others.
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
    trials: Iterable[Any],
    successes: Iterable[Any],
    *,
    amounts: Iterable[Any] | None = None,
    squares: Iterable[Any] | None = None,
    control: int | None = None,
    pending: int = 0,
    steady: bool = False,
    lower_is_better: bool = False,
) -> Estimate:
    """From totals `[arms]`, or from counts `[periods, arms]`.

    Args:
        amounts: To compare amounts, such as revenue: their sums, shaped like `trials`.
            `successes` then counts the trials whose amount is not 0.
        squares: With `amounts`, the sums of each trial's squared amount.
        control: The position of the arm to measure lifts against.
        pending: How many of the last periods are still waiting for successes. They are ignored.
        steady: Says that the rates, or the split, never changed. Totals from unequal traffic
            are refused without it.
        lower_is_better: As it is for bounces or costs.
    """
    seen = Observations.of(trials, successes, amounts, squares).settled(pending)
    control = None if control is None else seen.position("control", control)
    seen.require_comparable(steady)
    return summarise(seen, control, lower_is_better)


def summarise(seen: Observations, control: int | None, lower_is_better: bool) -> Estimate:
    posterior, ranks = Posterior(seen), seen.ranks()
    means = np.array([posterior.means(), posterior.less_shrunk_means()])
    if seen.amounts is None and seen.has_shifting_split():
        # It then matters whether periods scale odds or rates, which counts seldom tell.
        by_rates = Posterior(seen, log_rates=True).less_shrunk_means()
        means = np.array([*means, by_rates.clip(max=1)])
    loss = expected_loss(seen, means[0], lower_is_better)
    if not (seen.trials if seen.amounts is None else seen.successes).any():
        means[:] = loss[:] = np.nan  # Nothing yet says how large rates or amounts are.
    found = [*_bounded(means), posterior.probability_best(lower_is_better), loss]
    found = [mean_by_rank(x, ranks) for x in found]
    if control is not None:
        _, low, high = _bounded(means / means[:, [control]] - 1)
        # The median of the ratios would not be the ratio of the rates that stand beside it.
        found += [found[0] / found[0][control] - 1, low, high]
    return Estimate(*found)


def expected_loss(seen: Observations, means: np.ndarray, lower_is_better: bool) -> np.ndarray:
    gains, is_ready = -means if lower_is_better else means, seen.evidence() == 1
    loss = (gains.max(axis=0) - gains).mean(axis=1)
    return np.where(is_ready | ~is_ready.any(), loss, np.inf)


def _bounded(draws: np.ndarray) -> tuple[np.ndarray, ...]:
    """From `[assumptions, arms, draws]`: the first's median, and an interval for 95% of each.

    The first's own interval would cover well on average, but miss large effects too often.
    """
    medians, lows, highs = np.quantile(draws, [0.5, 0.025, 0.975], axis=2)
    return medians[0], lows.min(axis=0), highs.max(axis=0)
