"""Replaying past tests under each policy."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd

from pe_agents.ab_tests import learned
from pe_agents.ab_tests.backtest import simulation, truths
from pe_agents.ab_tests.backtest.outcomes import MAX_BUDGET
from pe_agents.ab_tests.backtest.simulation import EQUAL, ORACLE, OURS, OURS_FITTED
from pe_agents.ab_tests.counts import by_size
from pe_agents.ab_tests.history import PastTest
from pe_agents.ab_tests.priors import fitted_to
from pe_agents.analysis import plots, statistics, tables
from pe_agents.annotations import Range, Whole, require
from pe_agents.errors import ConfigError

PLOT, TABLE = "backtest.png", "backtest.csv"
_MIN_TESTS = 4
_MAX_BATCHES, _MAX_REPEATS = 1_000, 1_000
_PLAYS = 10_000  # By default, tests are repeated until there are about this many.
_DRAWN = "Rates were drawn from each test's posterior, under a prior fitted to all the tests."
_ALIKE = (
    "These tests' arms differ no more than chance would make them, so they were taken to be\n"
    "identical. More or larger tests may yet show a difference."
)
_OBSERVED = (
    "Each arm's observed rate was taken as true. Part of the gaps between observed rates is\n"
    "chance, so this is flattering to every policy: even identical arms would show a lift."
)


def cautions(tests: list[PastTest], batches: int) -> list[str]:
    """Notes on the tests that lie outside the policy's range, judged by their own counts."""
    outside: Counter[str] = Counter()
    for _, counts in by_size(test.counts for test in tests):
        ones = np.ones(len(counts.trials), int)
        for reason, holds in learned.breaches(counts, batches * ones, ones).items():
            outside[reason] += int(holds.sum())
    return [
        f"{count:,} of {len(tests):,} tests have {reason}, outside {OURS}'s training range"
        for reason, count in (+outside).items()
    ]


def replay(
    past: list[PastTest], batches: int, repeats: int | None, seed: int, observed_rates: bool = False
) -> pd.DataFrame:
    """Each policy's expected successes in each test, averaged over the repeats.

    Each half of the tests is played with a prior fitted to the other half.
    """
    tests, budgets = [x.counts for x in past], np.array([x.budget for x in past])
    if large := next((x.name for x in past if x.budget >= MAX_BUDGET), None):
        raise ConfigError(f"test {large!r} is past a backtest's limit of {MAX_BUDGET:,} trials")
    if len(tests) < _MIN_TESTS:
        raise ConfigError(
            f"a backtest needs {_MIN_TESTS} tests with two or more tried arms, not {len(tests)}"
        )
    repeats = min(-(-_PLAYS // len(tests)), _MAX_REPEATS) if repeats is None else repeats
    require("batches", batches, Annotated[int, Range(1, _MAX_BATCHES)])
    require("repeats", repeats, Annotated[int, Range(1, _MAX_REPEATS)])
    require("seed", seed, Whole)
    rng = np.random.default_rng(seed)
    rates = truths.observed(tests, repeats) if observed_rates else truths.drawn(tests, repeats, rng)
    results: list[pd.DataFrame] = []
    for half in (0, 1):
        prior = fitted_to(tests[1 - half :: 2])
        for positions, _ in by_size(tests[half::2]):
            numbers = 2 * np.array(positions) + half
            own, sizes = np.concatenate([rates[i] for i in numbers]), budgets[numbers]
            stream = [seed, len(results)]
            won = simulation.successes(own, sizes.repeat(repeats), batches, prior, stream)
            results.append(pd.DataFrame(won, numbers.repeat(repeats)))
    return pd.concat(results).groupby(level=0).mean()


def basis(tests: list[PastTest], observed_rates: bool) -> str:
    """What `replay` takes as true."""
    if observed_rates:
        return _OBSERVED
    return _DRAWN if truths.arms_differ([test.counts for test in tests]) else _ALIKE


def lifts(won: pd.DataFrame, over: str = EQUAL) -> pd.DataFrame:
    """Each policy's successes beyond those of `over`, in percent of an equal split's."""
    found = {name: statistics.percent_of(won[name] - won[over], won[EQUAL]) for name in won.columns}
    return pd.DataFrame.from_dict(found, orient="index").round(9) + 0  # No lead by rounding.


def verdicts(won: pd.DataFrame) -> list[str]:
    """Plain words on each rival. Leads are in points of lift."""
    lines = []
    for name, (lead, low, high) in lifts(won, over=OURS).drop([OURS, ORACLE]).iterrows():
        if low > 0:
            lines.append(f"{name} beats {OURS}, by {lead:.2f} points.")
        elif high < 0:
            lines.append(f"{OURS} beats {name}, by {-lead:.2f} points.")
        else:
            lines.append(f"These tests cannot tell {OURS} from {name}.")
    return lines


def render(won: pd.DataFrame) -> str:
    def column(over: str) -> list[str]:
        return [
            "" if name == over else f"{value:+.2f} ± {(high - low) / 2:.2f}"
            for name, (value, low, high) in lifts(won, over).iterrows()
        ]

    table = {"policy": won.columns, "lift, %": column(EQUAL), f"beside {OURS}": column(OURS)}
    note = (
        f"Lift is the successes beyond an equal split's in {len(won):,} tests, with paired 95% "
        f"intervals.\n{OURS} has no history. {simulation.THOMPSON}, {simulation.INDEX} and "
        f"{OURS_FITTED}\nhave priors fitted to the other half of the tests."
    )
    return "\n\n".join([tables.aligned(pd.DataFrame(table)), note, "\n".join(verdicts(won))])


def save(won: pd.DataFrame, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table = lifts(won).add_prefix("lift_").join(lifts(won, over=OURS).add_prefix("lead_"))
    tables.write_csv(table.reset_index(names="policy"), folder / TABLE)
    _plot(won, folder / PLOT)


def _plot(won: pd.DataFrame, path: Path) -> None:
    names = list(won.columns)
    rivals = [name for name in names if name not in (EQUAL, OURS, ORACLE)]
    panels = {
        "Lift over an equal split, %": lifts(won).drop(EQUAL),
        f"Lift beside {OURS}, in points": lifts(won, over=OURS).loc[rivals],
    }
    with plots.figure(path, plots.PAGE_INCHES, 3.4) as drawing:
        for axes, (title, rows) in zip(
            drawing.subplots(2, height_ratios=[5, 3]), panels.items(), strict=True
        ):
            plots.dots(axes, rows.assign(agent=rows.index), list(rows.index), names[1:], title)
            axes.axvline(0, color="0.4", linewidth=0.8)
