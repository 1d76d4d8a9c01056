"""The zoo's `ab_test` model, and the tests that it was trained for."""

import functools
from typing import Any

import numpy as np

from pe_agents import zoo
from pe_agents.ab_tests import forks
from pe_agents.ab_tests.counts import Counts
from pe_agents.ab_tests.priors import Prior
from pe_agents.exports.loading import Export

ARMS = (2, 50)
BASE_RATES = (0.001, 0.5)
BUDGETS = (100, 10_000_000)
MAX_BATCHES = 100
_CAPPED_ARMS, _CAP_POINTS = 10, 48
_WELL_TRIED = 100
_DEVIATIONS = 3  # A rate is outside its range only if the counts leave little doubt.


@forks.safe
def shares(
    counts: Counts, remaining: np.ndarray, batch: np.ndarray, prior: Prior | None
) -> np.ndarray:
    """`[tests, arms]`, from counts of that shape and sizes `[tests]`."""
    batch = np.maximum(batch, remaining / MAX_BATCHES)  # A smaller one is a part of such a batch.
    inputs = {**counts._asdict(), "remaining": remaining, "batch": batch}
    if prior is not None:
        inputs |= {"base_rate": prior.base_rate, "spread_weights": prior.spread_weights}
    found = _export()(inputs, "serving_default" if prior is None else "with_prior")
    return found["shares"].astype(float)


def monotone_shares(counts: Counts, remaining: int, batch: int, prior: Prior | None) -> np.ndarray:
    """For one test. No trailing arm gets more than it would with more successes.

    The policy alone may favour a poor arm, whose counts suggest that arms differ widely.
    """

    def shares_at(successes: np.ndarray, left: int = remaining) -> np.ndarray:
        ones = np.ones(len(successes))
        trials = np.broadcast_to(counts.trials, successes.shape)
        return shares(Counts(trials, successes), left * ones, batch * ones, prior)

    # The last batch would go to the leader, which so gets whatever is taken from the others.
    usual, leader = (shares_at(counts.successes[None], left)[0] for left in (remaining, batch))
    rate = leader @ (counts.successes / np.maximum(counts.trials, 1))
    capped, level = usual.copy(), np.floor(counts.trials * rate)
    for arm in np.argsort(-usual)[:_CAPPED_ARMS]:
        if level[arm] > counts.successes[arm] and usual[arm] * batch > 0.5:
            more = np.linspace(counts.successes[arm] + 1, level[arm], _CAP_POINTS).round()
            rows = np.where(np.arange(len(usual)) == arm, more[:, None], counts.successes)
            capped[arm] = min(usual[arm], shares_at(rows)[:, arm].min())
    return capped + (usual - capped).sum() * leader


def is_small(remaining: Any, batch: Any) -> Any:
    """Whether there are more batches left than the policy has met."""
    return remaining // batch > MAX_BATCHES


def caution(counts: Counts, remaining: int, batch: int) -> str | None:
    """For one test."""
    found = breaches(Counts(*(x[None] for x in counts)), np.array([remaining]), np.array([batch]))
    if not (reasons := " and ".join(reason for reason, holds in found.items() if holds[0])):
        return None
    return f"this test has {reasons}, which is outside the policy's training range"


def breaches(counts: Counts, remaining: np.ndarray, batch: np.ndarray) -> dict[str, np.ndarray]:
    """Each way of lying outside the training range, and which of the tests do."""
    trials, successes = counts
    arms, budget = trials.shape[1], trials.sum(axis=1) + remaining
    low, high = BASE_RATES
    expected = low * trials.sum(axis=1)
    # Traffic favours the better arms, so a high rate is judged with well-tried arms alike.
    weights = 1 / np.maximum(trials, _WELL_TRIED)
    excess = (weights * (successes - high * trials)).sum(axis=1)
    excess_variance = high * (1 - high) * (weights**2 * trials).sum(axis=1)
    return {
        f"fewer than {ARMS[0]} arms": np.full(len(trials), arms < ARMS[0]),
        f"more than {ARMS[1]} arms": np.full(len(trials), arms > ARMS[1]),
        f"a budget under {BUDGETS[0]:,} trials": budget < BUDGETS[0],
        f"a budget over {BUDGETS[1]:,} trials": budget > BUDGETS[1],
        f"more than {MAX_BATCHES} batches left": is_small(remaining, batch),
        f"a rate under {low:.1%}": successes.sum(axis=1) < expected - _DEVIATIONS * expected**0.5,
        f"a rate over {high:.0%}": excess > _DEVIATIONS * excess_variance**0.5,
    }


@functools.cache
def _export() -> Export:
    return Export(zoo.folders()["ab_test"].path)
