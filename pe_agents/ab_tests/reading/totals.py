"""Telling rows that sum up others from arms."""

import re

import numpy as np

from pe_agents.ab_tests.reading.rows import TOTAL, Row
from pe_agents.errors import ConfigError

_SUBTOTAL = re.compile(r"(?i)\s+total$")  # A spreadsheet's "Spring test Total".
_LEEWAY = 0.05  # A user who is in two rows counts once in their total.


def remove(rows: list[Row], notes: list[str]) -> list[Row]:
    """A row that is called a total, or has no arm, must be the sum of the rows it covers."""
    tests, parts, totals = {row.test for row in rows}, list[Row](), list[Row]()
    for row in rows:
        is_subtotal = _SUBTOTAL.search(row.test) and _SUBTOTAL.sub("", row.test) in tests
        is_called_total = any(map(TOTAL.fullmatch, (row.test, row.arm or "total", row.period)))
        (totals if is_subtotal or is_called_total else parts).append(row)
    sums, has_dates = dict[tuple, np.ndarray](), len({row.period for row in parts}) > 1
    for row in parts if totals else ():
        sums |= {scope: np.add(sums.get(scope, 0), row.counts) for scope in _scopes(row)}
    for row in totals:
        covered = [sums[scope] for scope in _scopes(row) if scope in sums] or [np.zeros(2, int)]
        is_exact = any((x == row.counts).all() for x in covered)
        # Where every arm's row has a date, one without is no arm, whatever it sums.
        if not is_exact and not (has_dates and TOTAL.fullmatch(row.period or "total")):
            _require_near(row, covered)
        unlike = "" if is_exact else " unlike the rows' sum"
        notes.append(f"row {row.number} is a total{unlike}, and was left out")
    return parts


def _scopes(row: Row) -> list[tuple]:
    """What a total in this row could cover, narrowest first."""
    test = _SUBTOTAL.sub("", row.test)
    within = [(test, period, x) for period in (row.period, "") for x in (row.segment, ())]
    return [*within, ("", "", ())]


def _require_near(total: Row, covered: list[np.ndarray]) -> None:
    if not total.arm:
        raise ConfigError(f"row {total.number}: the arm has no name")
    trials, successes = covered[0]
    is_wider = re.search(r":\s*\w", total.arm) and total.counts[0] > trials  # "Total: Account"
    if not is_wider and not any((abs(x - total.counts) <= _LEEWAY * x + 1).all() for x in covered):
        raise ConfigError(
            f"row {total.number}: it is called {total.arm!r}, but the other rows sum to "
            f"{trials:,} trials and {successes:,} successes: correct, remove or rename it"
        )
