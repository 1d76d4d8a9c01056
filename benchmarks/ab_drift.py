"""A/B/n policies while all rates drift alike.

Four arms at 3%, 3%, 3% and 3.3% share 140,000 trials. Each cell is the percentage of tests
that end on a wrong arm, and then that of an oracle's successes that are lost.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from absl import flags

from launch import cli
from pe_agents.ab_tests import allocate, estimate, learned, periods, rounding
from pe_agents.ab_tests.counts import Counts
from pe_agents.analysis import statistics, tables

TESTS = flags.DEFINE_integer("tests", 400, "In each world.", lower_bound=2)
SEED = flags.DEFINE_integer("seed", 0, "Picks the outcomes.", lower_bound=0)

_BUDGET, _RATES = 140_000, np.array([0.03, 0.03, 0.03, 0.033])
_WORLDS = {
    "Steady": np.ones(28),
    "Weekends +30%": np.tile([1, 1, 1, 1, 1, 1.3, 1.3], 4),
    "Falling 30%": np.linspace(1, 0.7, 28),
    "Falling 30%, four batches": np.linspace(1, 0.7, 4),
}

# (counts [tests, periods, arms], remaining, batch, generator) -> trials [tests, arms]
Policy = Callable[[Counts, int, int, np.random.Generator], np.ndarray]


def ours(counts: Counts, remaining: int, batch: int, rng: np.random.Generator) -> np.ndarray:
    return np.array([allocate(*test, remaining, batch) for test in zip(*counts, strict=True)])


def thompson(counts: Counts, remaining: int, batch: int, rng: np.random.Generator) -> np.ndarray:
    draws = periods.Effects.of(counts).draws(rng.normal(size=[len(counts.trials), 1_000, 4]))
    return rounding.drawn(
        np.array(list(map(periods.probability_best, draws))), np.array(batch), rng
    )


def on_totals(counts: Counts, remaining: int, batch: int, rng: np.random.Generator) -> np.ndarray:
    return _learned(Counts(*(x.sum(axis=1) for x in counts)), remaining, batch)


def on_adjusted(counts: Counts, remaining: int, batch: int, rng: np.random.Generator) -> np.ndarray:
    """The learned policy, on totals whose rates are those found within periods."""
    trials, successes = (x.sum(axis=1) for x in counts)
    expected = trials * np.exp(periods.Effects.of(counts).mode)
    scale = successes.sum(axis=1) / np.maximum(expected.sum(axis=1), 1)
    return _learned(Counts(trials, expected * scale[:, None]), remaining, batch)


def _learned(totals: Counts, remaining: int, batch: int) -> np.ndarray:
    ones = np.ones(len(totals.trials))
    return rounding.nearest(
        learned.shares(totals, remaining * ones, batch * ones, None), np.array(batch)
    )


def play(policy: Policy, rates: np.ndarray) -> Counts:
    """`rates` are `[periods, arms]`."""
    rng, batch = np.random.default_rng(SEED.value), _BUDGET // len(rates)
    counts = Counts(*np.zeros([2, TESTS.value, *rates.shape], np.int64))
    for period in range(len(rates)):
        so_far = Counts(*(x[:, : max(period, 1)] for x in counts))
        counts.trials[:, period] = policy(so_far, _BUDGET - period * batch, batch, rng)
        counts.successes[:, period] = rng.binomial(counts.trials[:, period], rates[period])
    return counts


def certainty(counts: Counts, policy: Policy) -> np.ndarray:
    """Each arm's P(best) at the end, `[tests, arms]`."""
    tests = (Counts(*test) for test in zip(*counts, strict=True))
    if policy is on_totals:
        return np.array([estimate(*test.totals()).probability_best for test in tests])
    return np.array([periods.probability_best(periods.log_effects(test)) for test in tests])


def cell(policy: Policy, levels: np.ndarray) -> str:
    counts = play(policy, rates := levels[:, None] * _RATES)
    oracle = rates[:, -1].mean() * _BUDGET
    lost = statistics.mean(100 - 100 * (counts.trials * rates).sum(axis=(1, 2)) / oracle)
    wrong = np.mean(certainty(counts, policy).argmax(axis=1) != len(_RATES) - 1)
    return f"{100 * wrong:.1f}, {lost.value:.2f} ± {lost.error:.2f}"


def main() -> None:
    policies = {
        "Ours, by period": ours,
        "Thompson within periods": thompson,
        "Learned, on totals": on_totals,
        "Learned, on adjusted totals": on_adjusted,
    }
    rising, table = np.linspace(1, 1.3, 28)[:, None] * np.full(4, 0.03), {}
    for name, policy in policies.items():
        table[name] = {world: cell(policy, levels) for world, levels in _WORLDS.items()}
        is_sure = certainty(play(policy, rising), policy).max(axis=1) >= 0.95
        table[name]["Identical arms rising 30%: 95% sure"] = f"{100 * is_sure.mean():.1f}"
    print(tables.markdown(pd.DataFrame(table).rename_axis("World")))


if __name__ == "__main__":
    cli.run(main)
