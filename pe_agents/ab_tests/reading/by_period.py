"""One test's rows as counts, by period if they have periods."""

import itertools
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pe_agents.ab_tests.counts import MAX_ARMS, MAX_CELLS, Counts
from pe_agents.ab_tests.reading import dates, totals
from pe_agents.ab_tests.reading.headers import Hints
from pe_agents.ab_tests.reading.rows import TOTAL, Row
from pe_agents.errors import ConfigError

_NO_ARM = re.compile(r"(?i:\(not set\)|\(other\)|not set|unassigned|undefined)|NULL|__multiple__")
_GROWTH = 1.5  # Of running totals, from the first of two periods to the second.


class Table(NamedTuple):
    arms: list[str]
    counts: Counts
    periods: list[str]  # Empty for totals.


def gather(rows: list[Row], hints: Hints, notes: list[str], may_have_totals: bool) -> Table:
    if may_have_totals:
        rows = _without_totals(rows, notes)
    for name in dict.fromkeys(row.arm for row in rows if _NO_ARM.fullmatch(row.arm)):
        notes.append(f"{name!r} is no arm, and was left out")
    rows = [row for row in rows if not _NO_ARM.fullmatch(row.arm)]
    arms = _arms(rows)
    notes += _near_twins(arms) if len(rows) > len(arms) or not may_have_totals else []
    if len(rows) == len(arms) or not any(row.period for row in rows):
        if may_have_totals:
            totals.require_none_unnamed(rows)
        return Table(arms, Counts(*_cells(rows, arms, lambda _: 0, 1)[:, 0]), [])

    if undated := next((row for row in rows if not row.period), None):
        raise ConfigError(f"row {undated.number}: it has no date, unlike other rows")
    ranks = dates.ranks(list(dict.fromkeys(row.period for row in rows)), hints.date_format)
    labels = dict(sorted((rank, label) for label, rank in ranks.items()))
    cells = _cells(rows, arms, ranks.__getitem__, len(labels))
    if len(arms) > 1 and not ((cells[0] > 0).sum(axis=1) > 1).any():
        raise ConfigError(
            "no two arms ever ran in the same period, so they cannot be compared: name a coarser "
            "one with --period_column"
        )
    return Table(arms, Counts(*_per_period(cells, hints.cumulative)), list(labels.values()))


def _without_totals(rows: list[Row], notes: list[str]) -> list[Row]:
    """Each period may have its own, and so may the whole table."""
    dated = [row for row in rows if row.period and not TOTAL.fullmatch(row.period)]
    if len({row.arm for row in dated}) == len(dated):
        return totals.remove(rows, notes, label="arm")
    kept, groups = [], dict[str, list[Row]]()
    named_trials = sum(row.trials for row in rows if row.arm)
    for row in rows:
        is_grand = TOTAL.fullmatch(row.arm or "total") and (
            not row.period or row.trials == named_trials
        )
        if is_grand or TOTAL.fullmatch(row.period):
            notes.append(f"row {row.number} is a total, and was left out")
        else:
            groups.setdefault(row.period, []).append(row)
    for group in groups.values():
        kept += totals.remove(group, notes, label="arm")
    return kept


def _arms(rows: list[Row]) -> list[str]:
    firsts: dict[str, int] = {}
    for row in rows:
        firsts.setdefault(row.arm, row.number)
    if "" in firsts or not firsts:
        raise ConfigError(f"row {firsts['']}: the arm has no name" if firsts else "it has no arms")
    if beyond := next(itertools.islice(firsts.values(), MAX_ARMS, None), None):
        raise ConfigError(f"row {beyond}: a test may have at most {MAX_ARMS:,} arms")
    return list(firsts)


def _near_twins(arms: list[str]) -> list[str]:
    """Where arms repeat, a name that is nearly another's may be a slip."""
    firsts: dict[str, str] = {}
    return [
        f"{first!r} and {arm!r} were read as different arms"
        for arm in arms
        if (
            first := firsts.setdefault(
                unicodedata.normalize("NFKC", arm).casefold().rstrip("."), arm
            )
        )
        != arm
    ]


def _cells(
    rows: list[Row], arms: list[str], rank_of: Callable[[str], int], periods: int
) -> np.ndarray:
    """`[trials and successes, periods, arms]`."""
    if periods * len(arms) > MAX_CELLS:
        raise ConfigError(f"its periods × arms are more than the limit of {MAX_CELLS:,}")
    columns, firsts = {arm: i for i, arm in enumerate(arms)}, dict[tuple[int, int], int]()
    cells = np.zeros([2, periods, len(arms)], np.int64)
    for row in rows:
        place = rank_of(row.period), columns[row.arm]
        if (first := firsts.setdefault(place, row.number)) != row.number:
            raise ConfigError(
                f"row {row.number}: the arm {row.arm!r} is in row {first} too: give each arm one "
                "row for each period, or name the columns with --arm_column and --period_column"
            )
        cells[:, place[0], place[1]] = row.trials, row.successes
    return cells


def _per_period(cells: np.ndarray, cumulative: bool | None) -> np.ndarray:
    is_absent = cells[0] == 0  # As a dropped arm's rows are.
    gains = np.diff(
        np.where(is_absent, np.maximum.accumulate(cells, axis=1), cells), axis=1, prepend=0
    )
    if cumulative is None and _look_cumulative(cells, gains):
        raise ConfigError(
            "its counts only ever grow: say whether they are running totals, "
            "with --cumulative or --nocumulative"
        )
    if cumulative and not ((gains[1] >= 0) & (gains[1] <= gains[0])).all():
        raise ConfigError("its counts cannot be running totals, as --cumulative says: some fall")
    return gains if cumulative else cells


def _look_cumulative(cells: np.ndarray, gains: np.ndarray) -> bool:
    """Trials rise in every period, and so does the sum of the successes."""
    trials, successes = gains.sum(axis=2)
    is_long = len(trials) > 2 or cells[0, -1].sum() >= _GROWTH * cells[0, 0].sum()
    return bool(is_long and (gains[0] >= 0).all() and (trials > 0).all() and (successes >= 0).all())
