"""The next batch of one test."""

import math
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pe_agents.ab_tests import learned, rounding
from pe_agents.ab_tests.counts import Counts, checked, whole
from pe_agents.ab_tests.estimates import Posterior
from pe_agents.ab_tests.priors import Prior
from pe_agents.errors import ConfigError, require_number


class OutsideTrainingRange(UserWarning):
    """The test is unlike those that the policy learned on, so Thompson sampling split it."""


class Allocation(NamedTuple):
    trials: list[int]
    fallback: str | None  # Why Thompson sampling decided, if it did.


def allocate(
    trials: Iterable[float],
    successes: Iterable[float],
    remaining: int,
    batch: int,
    *,
    min_share: float = 0,
    prior: Prior | None = None,
) -> list[int]:
    """Splits the next batch among the arms, so as to earn the most successes by the end.

    The same input gives the same answer, with the arms in any order. Between arms with
    equal counts, an odd trial goes to the earlier one.

    Args:
        trials: Each arm's trials so far.
        successes: Each arm's successes so far.
        remaining: The trials left in the budget, this batch included.
        batch: The trials to give out now.
        min_share: The least share of the batch for any arm, such as 0.05.
        prior: From `fit_prior`. Without it, all is inferred from this test.

    Returns:
        Each arm's trials in the batch, which sum to `batch`.

    Raises:
        ConfigError: If the counts are impossible.

    Warns:
        OutsideTrainingRange: With the reason.
    """
    allocation = decide(checked(trials, successes), remaining, batch, min_share, prior)
    if allocation.fallback:
        warnings.warn(allocation.fallback, OutsideTrainingRange, stacklevel=2)
    return allocation.trials


def decide(
    counts: Counts, remaining: int, batch: int, min_share: float, prior: Prior | None
) -> Allocation:
    remaining, batch = whole("remaining", remaining, 1), whole("batch", batch, 1)
    if batch > remaining:
        raise ConfigError(
            f"the batch ({batch:,}) is more than the remaining budget ({remaining:,}), "
            "which includes it"
        )
    if not isinstance(prior, Prior | None):
        raise ConfigError(f"prior must come from fit_prior, not be a {type(prior).__name__}")
    floor = _floor(min_share, batch, len(counts.trials))

    # In one fixed order, rounding errors cannot depend on the caller's.
    order = np.lexsort(counts)
    counts = Counts(*(x[order] for x in counts))
    test = (Counts(*(x[None] for x in counts)), np.array([remaining]), np.array([batch]))
    reasons = [reason for reason, holds in learned.breaches(*test).items() if holds[0]]
    if reasons:
        shares = Posterior.pooled(counts).probability_best()
    else:
        shares = learned.shares(*test, prior)[0]
    _, twins = np.unique(counts, axis=1, return_inverse=True)
    shares = (np.bincount(twins, shares) / np.bincount(twins))[twins]
    shares = rounding.with_floor(shares / shares.sum(), floor)

    if not reasons:
        return Allocation(rounding.nearest(shares, batch)[np.argsort(order)].tolist(), None)
    # Thompson sampling needs chance, even in a batch of one. The input is its seed.
    trials = rounding.drawn(shares, batch, np.random.default_rng([remaining, *np.ravel(counts)]))
    trials = trials[np.lexsort([-trials, twins])]
    return Allocation(
        trials[np.argsort(order)].tolist(),
        f"this test has {' and '.join(reasons)}, which is outside the policy's training range, "
        "so Thompson sampling split the batch",
    )


def _floor(min_share: float, batch: int, arms: int) -> float:
    """The least share that is a whole number of trials, as far as the batch allows."""
    require_number("min_share", min_share, high=1)
    if min_share * arms > 1 + 1e-9:
        raise ConfigError(f"{arms} arms cannot each get a min_share of {min_share:g}")
    return min(math.ceil(round(min_share * batch, 6)), batch // arms) / batch
