"""The next batch of one test."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pe_agents.ab_tests import learned, periods, rounding
from pe_agents.ab_tests.counts import Counts, arm_index, checked_by_period, whole
from pe_agents.ab_tests.priors import Prior
from pe_agents.errors import ConfigError, require_number

LEARNED, WITHIN_PERIODS = "ab_test", "thompson_within_periods"


class OutsideTrainingRange(UserWarning):
    """The test is unlike those that the policy learned on, so its split is an extrapolation."""


class Floors(NamedTuple):
    """The least shares of a batch."""

    min_share: float = 0
    control: int | None = None
    control_share: float = 0


class Allocation(NamedTuple):
    trials: list[int]
    policy: str
    caution: str | None  # Why the test is outside the policy's training range, if it is.


def allocate(
    trials: Iterable[Any],
    successes: Iterable[Any],
    remaining: int,
    batch: int,
    *,
    min_share: float = 0,
    prior: Prior | None = None,
    control: int | None = None,
    control_share: float = 0,
    pending: int = 0,
) -> list[int]:
    """Splits the next batch among the arms, so as to earn the most successes by the end.

    The same input gives the same answer, with the arms in any order. Between arms with
    equal counts, an odd trial goes to the earlier one.

    Args:
        trials: Each arm's trials so far, `[arms]`, or `[periods, arms]` if rates may drift.
        successes: Likewise.
        remaining: The trials left in the budget, this batch included.
        batch: The trials to give out now.
        min_share: The least share of the batch for any arm, such as 0.05.
        prior: From `fit_prior`. Without it, all is inferred from this test.
        control: The position of an arm that gets at least `control_share` of the batch.
        pending: How many of the last periods are still waiting for successes. They are ignored.

    Returns:
        Each arm's trials in the batch, which sum to `batch`.

    Raises:
        ConfigError: If the counts are impossible.

    Warns:
        OutsideTrainingRange: With the reason.
    """
    counts = checked_by_period(trials, successes).settled(pending)
    allocation = decide(counts, remaining, batch, Floors(min_share, control, control_share), prior)
    if allocation.caution:
        warnings.warn(allocation.caution, OutsideTrainingRange, stacklevel=2)
    return allocation.trials


def decide(
    counts: Counts, remaining: int, batch: int, floors: Floors, prior: Prior | None
) -> Allocation:
    remaining, batch = whole("remaining", remaining, 1), whole("batch", batch, 1)
    if batch > remaining:
        raise ConfigError(
            f"the batch ({batch:,}) is more than the remaining budget ({remaining:,}), "
            "which includes it"
        )
    if not isinstance(prior, Prior | None):
        raise ConfigError(f"prior must come from fit_prior, not be a {type(prior).__name__}")
    order = counts.canonical_order()
    counts, least = counts.of_arms(order), _least_shares(floors, batch, counts)[order]

    caution = None
    if counts.has_periods:  # The learned policy would starve arms that must run side by side.
        spread = periods.SPREAD if prior is None else prior.typical_spread
        shares = periods.probability_best(periods.log_effects(counts, spread))
    else:
        shares = learned.monotone_shares(counts, remaining, batch, prior)
        caution = learned.caution(counts, remaining, batch)
    _, twins = np.unique(np.vstack([*counts, least]), axis=1, return_inverse=True)
    shares = (np.bincount(twins, shares) / np.bincount(twins))[twins]
    shares = rounding.with_floor(shares / shares.sum(), least)

    if learned.is_small(remaining, batch):
        # A small share must be played now and then, even in batches of one. The input is the seed.
        rng = np.random.default_rng([remaining, *np.ravel(counts.totals())])
        trials = rounding.drawn(shares, batch, rng)
        by_twin = np.argsort(twins, kind="stable")
        trials[by_twin] = trials[np.lexsort([-trials, twins])]
    else:
        trials = rounding.nearest(shares, batch)
    policy = WITHIN_PERIODS if counts.has_periods else LEARNED
    return Allocation(trials[np.argsort(order)].tolist(), policy, caution)


def _least_shares(floors: Floors, batch: int, counts: Counts) -> np.ndarray:
    """Each is a whole number of trials, as far as the batch allows."""
    arms = counts.trials.shape[-1]
    require_number("min_share", floors.min_share, high=1)
    require_number("control_share", floors.control_share, high=1)
    if floors.min_share * arms > 1 + 1e-9:
        raise ConfigError(f"{arms} arms cannot each get a min_share of {floors.min_share:g}")
    least = np.full(arms, min(_trials_in(floors.min_share, batch), batch // arms))
    if floors.control is not None:
        if floors.min_share * (arms - 1) + floors.control_share > 1 + 1e-9:
            raise ConfigError("control_share leaves too little for the other arms' min_share")
        wanted = min(_trials_in(floors.control_share, batch), batch - least[1:].sum())
        least[arm_index("control", floors.control, counts)] = max(wanted, least[0])
    elif floors.control_share:
        raise ConfigError("control_share needs a control")
    return least / batch


def _trials_in(share: float, batch: int) -> int:
    return math.ceil(round(share * batch, 6))
