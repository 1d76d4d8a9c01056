"""A/B/n policies while all rates drift alike.

Four arms at 3%, 3%, 3% and 3.3% share 140,000 trials. Each cell is the percentage of tests
that end on a wrong arm, and then that of an oracle's successes that are lost.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from absl import flags

from launch import cli
from pe_agents.ab_tests import allocation, learned, model, rounding
from pe_agents.ab_tests.counts import Counts
from pe_agents.ab_tests.observations import Observations
from pe_agents.analysis import statistics, tables

TESTS = flags.DEFINE_integer("tests", 1000, "In each world.", lower_bound=2)
SEED = flags.DEFINE_integer("seed", 0, "Picks the outcomes.", lower_bound=0)

_BUDGET, _RATES = 140_000, np.array([0.03, 0.03, 0.03, 0.033])
_WORLDS = {
    "Steady": np.ones(28),
    "Weekends +30%": np.tile([1, 1, 1, 1, 1, 1.3, 1.3], 4),
    "Falling 30%": np.linspace(1, 0.7, 28),
    "Falling 30%, four batches": np.linspace(1, 0.7, 4),
}

# (counts [tests, periods, arms], remaining, batch) -> trials [tests, arms]
Policy = Callable[[Counts, int, int], np.ndarray]


def each_test(counts: Counts) -> Iterator[Observations]:
    return map(Observations, *counts)


def by_period(counts: Counts, remaining: int, batch: int) -> np.ndarray:
    options = remaining, batch, allocation.Floors(), None, False
    return np.array([allocation.decide(test, *options).trials for test in each_test(counts)])


def on_totals(counts: Counts, remaining: int, batch: int) -> np.ndarray:
    totals, ones = Counts(*(x.sum(axis=1) for x in counts)), np.ones(len(counts.trials))
    return rounding.nearest(learned.shares(totals, remaining * ones, batch * ones, None), batch)


def play(policy: Policy, rates: np.ndarray) -> Counts:
    """`rates` are `[periods, arms]`."""
    rng, batch = np.random.default_rng(SEED.value), _BUDGET // len(rates)
    counts = Counts(*np.zeros([2, TESTS.value, *rates.shape], np.int64))
    for period in range(len(rates)):
        so_far = Counts(*(x[:, : max(period, 1)] for x in counts))
        counts.trials[:, period] = policy(so_far, _BUDGET - period * batch, batch)
        counts.successes[:, period] = rng.binomial(counts.trials[:, period], rates[period])
    return counts


def certainty(counts: Counts, policy: Policy) -> np.ndarray:
    """Each arm's P(best) at the end, `[tests, arms]`."""
    if policy is on_totals:
        counts = Counts(*(x.sum(axis=1, keepdims=True) for x in counts))
    return np.array([model.Posterior(test).probability_best(False) for test in each_test(counts)])


def cell(policy: Policy, levels: np.ndarray) -> str:
    counts = play(policy, rates := levels[:, None] * _RATES)
    oracle = rates[:, -1].mean() * _BUDGET
    lost = statistics.mean(100 - 100 * (counts.trials * rates).sum(axis=(1, 2)) / oracle)
    wrong = np.mean(certainty(counts, policy).argmax(axis=1) != len(_RATES) - 1)
    return f"{100 * wrong:.1f}, {lost.value:.2f} ± {lost.error:.2f}"


def main() -> None:
    rising, table = np.linspace(1, 1.3, 28)[:, None] * np.full(4, 0.03), {}
    for name, policy in {"By period": by_period, "Totals, with --steady": on_totals}.items():
        table[name] = {world: cell(policy, levels) for world, levels in _WORLDS.items()}
        is_sure = certainty(play(policy, rising), policy).max(axis=1) >= 0.95
        table[name]["Identical arms rising 30%: 95% sure"] = f"{100 * is_sure.mean():.1f}"
    print(tables.markdown(pd.DataFrame(table).rename_axis("World")))


if __name__ == "__main__":
    cli.run(main)
