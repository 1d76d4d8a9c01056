"""Playing many tests whose rates are known, under several policies."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pe_agents.ab_tests import learned, rounding
from pe_agents.ab_tests.backtest.outcomes import Outcomes
from pe_agents.ab_tests.counts import Counts
from pe_agents.ab_tests.priors import Prior

EQUAL, THOMPSON, INDEX = "equal split", "Thompson", "simple index"
OURS, OURS_FITTED, ORACLE = "ab_test", "ab_test with history", "oracle"
_THOMPSON_DRAWS = 100
_INDEX_SLICES = 10
_ARMS_AT_ONCE = 20_000


class Turn(NamedTuple):
    """What a policy is given before a batch. The sizes are `[tests]`."""

    counts: Counts
    remaining: np.ndarray
    batch: np.ndarray
    prior: Prior | None
    rng: np.random.Generator

    def beta_posterior(self) -> tuple[np.ndarray, np.ndarray]:
        """The rivals'. Without history, its prior is the test's own rate, worth one rare outcome.

        A flat prior would give an untried arm all the traffic.
        """
        trials, successes = self.counts
        won, lost = (x.sum(axis=-1, keepdims=True) + 0.5 for x in (successes, trials - successes))
        pooled = np.maximum(won / lost, 1), np.maximum(lost / won, 1)
        a, b = pooled if self.prior is None else self.prior.arm_rate
        return a + successes, b + trials - successes


Policy = Callable[[Turn], np.ndarray]  # Gives each arm's trials, [tests, arms].


def thompson(turn: Turn) -> np.ndarray:
    tests, arms = turn.counts.trials.shape
    winners = turn.rng.beta(*turn.beta_posterior(), [_THOMPSON_DRAWS, tests, arms]).argmax(axis=-1)
    wins = np.bincount((winners + arms * np.arange(tests)).ravel(), minlength=tests * arms)
    return rounding.drawn(wins.reshape(tests, arms), turn.batch, turn.rng)


def simple_index(turn: Turn) -> np.ndarray:
    """Gives each tenth of the batch to the highest mean + √(share of budget left) × deviation.

    An arm's deviation shrinks with what it has been given of this batch.
    """
    (a, b), allotted = turn.beta_posterior(), np.zeros_like(turn.counts.trials)
    mean, pseudo_count = a / (a + b), a + b
    optimism = np.sqrt(turn.remaining / (turn.remaining + turn.counts.trials.sum(axis=1)))
    for size in _equal_parts(turn.batch, _INDEX_SLICES):
        index = mean + optimism[:, None] * np.sqrt(
            mean * (1 - mean) / (pseudo_count + allotted + 1)
        )
        allotted[np.arange(len(allotted)), index.argmax(axis=1)] += size
    return allotted


def ours(turn: Turn) -> np.ndarray:
    """`allocate` for many tests at once, without the costly cap of `learned.monotone_shares`."""
    counts, remaining, batch, prior, rng = turn
    sizes = np.maximum(remaining, 1), np.maximum(batch, 1)  # A tiny test has empty batches.
    shares, is_small = learned.shares(counts, *sizes, prior), learned.is_small(*sizes)
    trials = rounding.nearest(shares, batch)
    trials[is_small] = rounding.drawn(shares[is_small], batch[is_small], rng)
    return trials


POLICIES: Mapping[str, Policy] = {
    THOMPSON: thompson,
    INDEX: simple_index,
    OURS: lambda turn: ours(turn._replace(prior=None)),
    OURS_FITTED: ours,
}


def successes(
    rates: np.ndarray, budgets: np.ndarray, batches: int, prior: Prior, seed: Sequence[int]
) -> dict[str, np.ndarray]:
    """Each policy's expected successes `[tests]`, on tests with `rates [tests, arms]`."""
    rng = np.random.default_rng(seed)
    rates = rng.permuted(rates, axis=1)  # A file's order must not break ties.
    played: dict[str, np.ndarray] = {name: np.zeros(len(rates)) for name in POLICIES}
    for part in np.array_split(np.arange(len(rates)), -(-rates.size // _ARMS_AT_ONCE)):
        outcomes = Outcomes(rates[part], budgets[part], rng)
        for name, policy in POLICIES.items():
            played[name][part] = play(policy, outcomes, batches, prior, rng)
    return {EQUAL: budgets * rates.mean(axis=1), **played, ORACLE: budgets * rates.max(axis=1)}


def play(
    policy: Policy, outcomes: Outcomes, batches: int, prior: Prior | None, rng: np.random.Generator
) -> np.ndarray:
    counts = Counts(*np.zeros([2, *outcomes.rates.shape], np.int64))
    for batch in _equal_parts(outcomes.budgets, batches):
        remaining = outcomes.budgets - counts.trials.sum(axis=1)
        counts = outcomes.after(counts, policy(Turn(counts, remaining, batch, prior, rng)))
    return (counts.trials * outcomes.rates).sum(axis=1)


def _equal_parts(totals: np.ndarray, count: int) -> np.ndarray:
    """`[count, tests]` whole numbers that sum to `totals`."""
    return np.diff(np.arange(count + 1)[:, None] * totals // count, axis=0)
