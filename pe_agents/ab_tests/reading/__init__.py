"""Users' files as counts. What could be read in two ways is refused, with its row."""

from pathlib import Path
from typing import NamedTuple

from pe_agents.ab_tests.counts import MAX_ARMS, Counts, checked
from pe_agents.ab_tests.reading import headers, numerals, rows, sheets, totals
from pe_agents.ab_tests.reading.headers import Header, Hints
from pe_agents.ab_tests.reading.rows import Row
from pe_agents.errors import ConfigError, blaming

MAX_COUNTS_BYTES = 1_000_000
MAX_HISTORY_BYTES = 10_000_000


class OneTest(NamedTuple):
    arms: list[str]
    counts: Counts
    notes: list[str]  # On rows that were left out.


class History(NamedTuple):
    tests: dict[str, Counts]
    notes: list[str]


def read_counts(path: Path, hints: Hints) -> OneTest:
    """A row for each arm."""
    with blaming(str(path)):
        header = headers.find(sheets.read(path, MAX_COUNTS_BYTES, hints.sheet), hints)
        if "arm" not in header.columns:
            header.columns["arm"] = _only_column_of_text(header)
        found, notes = rows.read(header)
        arms = totals.remove(found, notes, label="arm")
        if other := next((row for row in arms if row.test not in ("", arms[0].test)), None):
            raise ConfigError(f"row {other.number}: {other.test!r} is a second test; give only one")
        return OneTest([row.arm for row in arms], _counts(arms), notes)


def read_history(path: Path, hints: Hints) -> History:
    """A row for each arm of each test. The arms need no names."""
    with blaming(str(path)):
        header = headers.find(sheets.read(path, MAX_HISTORY_BYTES, hints.sheet), hints)
        if "test" not in header.columns:
            raise header.missing("test")
        found, notes = rows.read(header)
        tests: dict[str, list[Row]] = {}
        for row in found:
            arm = row.arm if "arm" in header.columns else row.arm or f"row {row.number}"
            tests.setdefault(row.test, []).append(row._replace(arm=arm))
        # A test's own total would count twice in the grand total, so it goes first.
        for name, arms in list(tests.items()):
            if totals.is_subtotal(arms):
                notes.append(f"row {tests.pop(name)[0].number} is a total, and was left out")
            elif name and len(arms) > 1:
                tests[name] = totals.remove(arms, notes, label="arm")
        kept = totals.remove([row for arms in tests.values() for row in arms], notes, label="test")
        names = dict.fromkeys(row.test for row in kept)
        return History({name: _counts(tests[name]) for name in names}, notes)


def _only_column_of_text(header: Header) -> int:
    """Or the only other column of all, such as an index without a title."""
    others = set(range(len(header.cells))) - set(header.columns.values())
    below = header.sheet.rows[header.row + 1 :]
    filled = {i for row in below for i, cell in enumerate(row) if i in others and cell != ""}
    texts = {i for row in below for i, x in enumerate(row) if i in filled and numerals.is_text(x)}
    if len(candidates := texts or filled) != 1:
        raise header.missing("arm")
    return candidates.pop()


def _counts(arms: list[Row]) -> Counts:
    if len(arms) > MAX_ARMS:
        raise ConfigError(f"row {arms[MAX_ARMS].number}: a test may have at most {MAX_ARMS:,} arms")
    totals.require_none_unnamed(arms)
    first_rows: dict[str, int] = {}
    for row in arms:
        if (first := first_rows.setdefault(row.arm, row.number)) != row.number:
            raise ConfigError(
                f"row {row.number}: the arm {row.arm!r} is in row {first} too: give each arm one "
                "row with its counts so far, or pick the names with --arm_column"
            )
    return checked([row.trials for row in arms], [row.successes for row in arms])
