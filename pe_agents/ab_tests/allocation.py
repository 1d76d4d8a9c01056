"""The next batch of one test."""

import dataclasses
import math
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pe_agents.ab_tests import learned, model, rounding
from pe_agents.ab_tests.counts import whole
from pe_agents.ab_tests.observations import Observations, mean_by_rank
from pe_agents.ab_tests.priors import Prior
from pe_agents.annotations import Share, require
from pe_agents.errors import ConfigError

LEARNED, WITHIN_PERIODS = "ab_test", "thompson_within_periods"
_FINAL_GREED = 1.6  # Thompson's shares are raised to a power, from 1 at the start to this.


class OutsideTrainingRange(UserWarning):
    """The test is unlike those that the policy learned on, so its split is an extrapolation."""


@dataclasses.dataclass(frozen=True)
class Floors:
    """The least shares of a batch."""

    min_share: float = 0
    control: int | None = None
    control_share: float = 0

    def __post_init__(self) -> None:
        require("min_share", self.min_share, Share)
        require("control_share", self.control_share, Share)
        if self.control_share and self.control is None:
            raise ConfigError("control_share needs a control")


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
    amounts: Iterable[Any] | None = None,
    squares: Iterable[Any] | None = None,
    min_share: float = 0,
    prior: Prior | None = None,
    control: int | None = None,
    control_share: float = 0,
    pending: int = 0,
    steady: bool = False,
    lower_is_better: bool = False,
) -> list[int]:
    """Splits the next batch among the arms, so as to earn the most successes by the end.

    The same input gives the same answer, with the arms in any order. Between arms with
    equal counts, an odd trial goes to the earlier one.

    Args:
        trials: Each arm's trials so far, `[arms]`, or `[periods, arms]` if rates may drift.
        successes: Likewise.
        remaining: The trials left in the budget, this batch included.
        batch: The trials to give out now.
        amounts: As for `estimate`, and so are `squares`, `pending`, `steady` and
            `lower_is_better`.
        min_share: The least share of the batch for any arm, such as 0.05.
        prior: From `fit_prior`. Without it, all is inferred from this test.
        control: The position of an arm that gets at least `control_share` of the batch.

    Returns:
        Each arm's trials in the batch, which sum to `batch`.

    Raises:
        ConfigError: If the counts are impossible, or are totals from unequal traffic
            without `steady`.

    Warns:
        OutsideTrainingRange: With the reason.
    """
    seen = Observations.of(trials, successes, amounts, squares).settled(pending)
    seen.require_comparable(steady)
    floors = Floors(min_share, control, control_share)
    allocation = decide(seen, remaining, batch, floors, prior, lower_is_better)
    if allocation.caution:
        warnings.warn(allocation.caution, OutsideTrainingRange, stacklevel=2)
    return allocation.trials


def decide(
    seen: Observations,
    remaining: int,
    batch: int,
    floors: Floors,
    prior: Prior | None,
    lower_is_better: bool,
) -> Allocation:
    remaining, batch = whole("remaining", remaining, 1), whole("batch", batch, 1)
    if batch > remaining:
        raise ConfigError(
            f"the batch ({batch:,}) is more than the remaining budget ({remaining:,}), "
            "which includes it"
        )
    if not isinstance(prior, Prior | None):
        raise ConfigError(f"prior must come from fit_prior, not be a {type(prior).__name__}")
    if prior is not None and seen.amounts is not None:
        raise ConfigError("past tests give a prior for rates, so it does not apply to amounts")
    order = np.argsort(seen.ranks(), kind="stable")
    seen, least = seen.of_arms(order), _least_shares(floors, batch, seen)[order]

    # The learned policy knows only successes, and starves arms that must run side by side.
    if seen.has_periods or seen.amounts is not None or lower_is_better:
        posterior = model.Posterior(seen, model.VAGUE if prior is None else prior.spreads())
        spent = seen.trials.sum() / (seen.trials.sum() + remaining)
        shares = posterior.probability_best(lower_is_better) ** (1 + (_FINAL_GREED - 1) * spent)
        policy, caution = WITHIN_PERIODS, None
    else:
        shares = learned.monotone_shares(seen.totals(), remaining, batch, prior)
        policy, caution = LEARNED, learned.caution(seen.totals(), remaining, batch)
    _, twins = np.unique([seen.ranks(), least], axis=1, return_inverse=True)
    shares = mean_by_rank(shares, twins)
    shares = rounding.with_floor(shares / shares.sum(), least)

    if learned.is_small(remaining, batch):
        # A small share must be played now and then, even in batches of one. The input is the seed.
        rng = np.random.default_rng([remaining, *np.ravel(seen.totals())])
        trials = rounding.drawn(shares, batch, rng)
        by_twin = np.argsort(twins, kind="stable")
        trials[by_twin] = trials[np.lexsort([-trials, twins])]
    else:
        trials = rounding.nearest(shares, batch)
    return Allocation(trials[np.argsort(order)].tolist(), policy, caution)


def _least_shares(floors: Floors, batch: int, seen: Observations) -> np.ndarray:
    """Each is a whole number of trials, as far as the batch allows."""
    arms = seen.arms
    if floors.min_share * arms > 1 + 1e-9:
        raise ConfigError(f"{arms} arms cannot each get a min_share of {floors.min_share:g}")
    least = np.full(arms, min(_trials_in(floors.min_share, batch), batch // arms))
    if floors.control is not None:
        if floors.min_share * (arms - 1) + floors.control_share > 1 + 1e-9:
            raise ConfigError("control_share leaves too little for the other arms' min_share")
        wanted = min(_trials_in(floors.control_share, batch), batch - least[1:].sum())
        least[seen.position("control", floors.control)] = max(wanted, least[0])
    return least / batch


def _trials_in(share: float, batch: int) -> int:
    return math.ceil(round(share * batch, 6))
