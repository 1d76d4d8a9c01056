"""Telling rows that sum up the others from arms."""

import re

from pe_agents.ab_tests.reading.rows import TOTAL, Row
from pe_agents.errors import ConfigError

_MAYBE_TOTAL = re.compile(r"\b(all|totals?|overall|sum)\b", re.IGNORECASE)
_STATISTIC = re.compile(r"\W*(average|avg|mean|median|difference)\W*", re.IGNORECASE)
_LEEWAY = 0.05


def remove(rows: list[Row], notes: list[str], label: str) -> list[Row]:
    """A row whose `label` is blank, or says "total", must be the sum of the rest."""
    kept, totals, whole = list[Row](), list[Row](), _sums(rows)
    for row in rows:
        name = getattr(row, label)
        if _STATISTIC.fullmatch(name):
            raise ConfigError(
                f"row {row.number}: {name!r} looks like no {label}: remove or rename it"
            )
        is_sum = len(rows) > 2 and row.trials > 0 and _sums([row, row]) == whole
        is_total = not name or TOTAL.fullmatch(name) or (is_sum and _MAYBE_TOTAL.search(name))
        (totals if is_total else kept).append(row)
    for row in totals:
        if kept and _sums([row]) == _sums(kept):
            notes.append(f"row {row.number} is a total, and was left out")
        elif kept and getattr(row, label) and _is_plausible(row, getattr(row, label), _sums(kept)):
            notes.append(f"row {row.number} is a total unlike the rows' sum, and was left out")
        elif not getattr(row, label):
            raise ConfigError(f"row {row.number}: the {label} has no name")
        else:
            trials, successes = _sums(kept)
            raise ConfigError(
                f"row {row.number}: it is called {getattr(row, label)!r}, but the other rows sum "
                f"to {trials:,} trials and {successes:,} successes: correct, remove or rename it"
            )
    return kept


def require_none_unnamed(rows: list[Row]) -> None:
    """Only the last row is doubted: a control with half of the traffic often comes first."""
    *rest, last = rows
    if sum(row.successes > 0 for row in rest) > 1 and _sums([last]) == _sums(rest):
        raise ConfigError(
            f"row {last.number}: {last.arm!r} is the sum of the rows "
            "above. If it is their total, call it Total; if it is an arm, move it up"
        )


def is_subtotal(test: list[Row]) -> bool:
    """A spreadsheet's "Spring test Total", which stands where a test's name would."""
    return len(test) == 1 and bool(re.search(r"(?<!grand)\stotal$", test[0].test, re.IGNORECASE))


def _is_plausible(total: Row, name: str, sums: tuple[int, int]) -> bool:
    """ "Total: Account" covers other rows too, and a user in two rows counts once in a total."""
    if re.search(r":\s*\w", name) and total.trials > sums[0]:
        return True
    return all(abs(a - b) <= _LEEWAY * b + 1 for a, b in zip(_sums([total]), sums, strict=True))


def _sums(rows: list[Row]) -> tuple[int, int]:
    return sum(row.trials for row in rows), sum(row.successes for row in rows)
