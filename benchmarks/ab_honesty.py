"""The backtest's lift on simulated histories, beside the lift at their true rates."""

import numpy as np
import pandas as pd
from absl import flags

from launch import cli
from pe_agents.ab_tests import backtest, priors
from pe_agents.ab_tests.backtest import simulation
from pe_agents.ab_tests.backtest.simulation import EQUAL, OURS
from pe_agents.ab_tests.counts import Counts
from pe_agents.ab_tests.history import PastTest
from pe_agents.analysis import tables

HISTORIES = flags.DEFINE_integer("histories", 100, "Of identical arms.", lower_bound=1)

_ARMS, _TRIALS, _RATE, _BATCHES, _PLAYS = 4, 5_000, 0.02, 10, 1_500
# Each kind's number of histories, their number of tests, and the spreads that those draw from.
_KINDS = {
    "Spread 5%": (1, 300, [0.05]),
    "Spread 15%": (1, 300, [0.15]),
    "Spread 40%": (1, 300, [0.4]),
    "One test in five at 30%, the rest identical": (1, 300, [0, 0, 0, 0, 0.3]),
    "Spread 15%, in ten histories of 30 tests": (10, 30, [0.15]),
}


def history(
    rng: np.random.Generator, tests: int, spreads: list[float]
) -> tuple[np.ndarray, list[PastTest]]:
    rates = _RATE * rng.lognormal(0, rng.choice(spreads, [tests, 1]), [tests, _ARMS])
    counts = (Counts(np.full(_ARMS, _TRIALS), x) for x in rng.binomial(_TRIALS, rates))
    return rates, [PastTest(str(i), x, _ARMS * _TRIALS) for i, x in enumerate(counts)]


def lift(won: pd.DataFrame) -> float:
    return backtest.lifts(won).loc[OURS, "value"]


def three_lifts(rng: np.random.Generator, count: int, spreads: list[float]) -> list[float]:
    rates, tests = history(rng, count, spreads)
    repeats, budgets = _PLAYS // count, np.full(_PLAYS, _ARMS * _TRIALS)
    prior = priors.fitted_to([test.counts for test in tests])
    true = simulation.successes(rates.repeat(repeats, 0), budgets, _BATCHES, prior, [0])
    found = (backtest.replay(tests, _BATCHES, repeats, 0, observed) for observed in (False, True))
    return [lift(won) for won in (pd.DataFrame(true), *found)]


def main() -> None:
    rng, rows = np.random.default_rng(0), {}
    for kind, (histories, *shape) in _KINDS.items():
        found = np.array([three_lifts(rng, *shape) for _ in range(histories)])  # type: ignore[arg-type]
        rows[kind] = [f"{x:.1f}" for x in (*found.mean(axis=0), np.ptp(found[:, :2], axis=1).max())]
    columns = ["True rates", "The backtest", "--observed_rates", "The backtest's largest error"]
    print(tables.markdown(pd.DataFrame(rows, columns).T.rename_axis("Lift, %")))

    null = [
        backtest.replay(history(rng, 30, [0])[1], _BATCHES, 4, 0) for _ in range(HISTORIES.value)
    ]
    lifts = [lift(won) for won in null]
    winners = sum("beats" in " ".join(backtest.verdicts(won)) for won in null)
    print(
        f"\nOn {len(null)} histories of 30 tests of identical arms, the lift over an {EQUAL} is "
        f"{np.mean(lifts):.2f}% on average and {max(lifts):.2f}% at most; {winners} name a winner."
    )


if __name__ == "__main__":
    cli.run(main)
