"""Users' files as counts. What could be read in two ways is refused, with its row or a flag."""

from pathlib import Path
from typing import NamedTuple

from pe_agents.ab_tests.observations import Observations
from pe_agents.ab_tests.reading import headers, rows, sheets, tables, totals, users
from pe_agents.ab_tests.reading.headers import Header, Hints
from pe_agents.ab_tests.reading.rows import Row
from pe_agents.errors import ConfigError, blaming, suggestion


class OneTest(NamedTuple):
    name: str  # Its own, or else its file's.
    arms: list[str]
    periods: list[str]  # Empty for totals.
    seen: Observations
    notes: list[str]  # On rows that were left out, or read with some liberty.
    columns: dict[str, str]  # The title of each column that was used, by its role.


class History(NamedTuple):
    tests: dict[str, Observations]
    notes: list[str]
    columns: dict[str, str]


def read_counts(path: Path, hints: Hints, test: str | None = None) -> OneTest:
    """A row for each arm, arm and period, or user. `test` picks one of several."""
    with blaming(str(path)):
        header = headers.find(sheets.read(path, hints.sheet), hints, needs="arm")
        tests, notes = _read(header)
        if test is not None and "test" not in header.columns:
            raise header.missing("test")
        first, *others = tests if test is None else [rows.name_of(test)]
        if first not in tests:
            raise ConfigError(f"it has no test {test!r}{suggestion(first, tests)}")
        if others:
            raise ConfigError(f"{others[0]!r} is a second test: choose one with --test")
        arms, periods, seen = tables.gather(tests[first], header, notes)
        if not periods and hints.period != "" and len({x.period for x in tests[first]}) > 1:
            notes.append("the arms' dates differ, so this holds only if they ran at the same time")
        if hints.sum_segments and "trials" in header.columns:
            notes.append("segments were summed, so this holds only if each arm had the same mix")
        columns = {role: x for role, x in header.titles.items() if role != "period" or periods}
        return OneTest(first or path.name.strip("-"), arms, periods, seen, notes, columns)


def read_history(path: Path, hints: Hints) -> History:
    """The same for many tests. Without periods, their arms need no names."""
    with blaming(str(path)):
        header = headers.find(sheets.read(path, hints.sheet), hints, needs="test")
        tests, notes = _read(header)
        is_dated = any(len({row.period for row in own}) > 1 for own in tests.values())
        if is_dated and "arm" not in header.columns and hints.period != "":
            raise header.missing("arm", ", or pass --period_column= if each row is an arm")
        found = {name: tables.gather(own, header, notes)[-1] for name, own in tests.items()}
        return History(found, notes, header.titles)


def columns_note(columns: dict[str, str]) -> str:
    used = ", ".join(f"{title!r} as the {role}" for role, title in columns.items())
    return f"read {used}" + ", with each row as one trial" * ("trials" not in columns)


def _read(header: Header) -> tuple[dict[str, list[Row]], list[str]]:
    """Each test's rows, and notes."""
    tests, notes = dict[str, list[Row]](), list[str]()
    if users.is_table_of_users(header):
        found = users.read(header, notes)
    else:
        found = totals.remove(rows.read(header, notes), notes)
    is_named = any(row.test for row in found)
    for row in found:
        if is_named and not row.test:
            raise ConfigError(f"row {row.number}: the test has no name")
        tests.setdefault(row.test, []).append(row)
    if not tests:
        raise ConfigError(f"there are no counts below the header in row {header.row + 1}")
    return tests, notes
