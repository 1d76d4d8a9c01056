"""Users' files as counts. What could be read in two ways is refused, with its row or a flag."""

from pathlib import Path
from typing import NamedTuple

from pe_agents.ab_tests.counts import Counts
from pe_agents.ab_tests.reading import by_period, headers, numerals, rows, sheets, totals, users
from pe_agents.ab_tests.reading.headers import Header, Hints
from pe_agents.ab_tests.reading.rows import Row
from pe_agents.errors import ConfigError, blaming, suggestion


class OneTest(NamedTuple):
    arms: list[str]
    counts: Counts
    periods: list[str]  # Empty for totals.
    notes: list[str]  # On rows that were left out, or read with some liberty.
    columns: dict[str, str]  # The title of each column that was used, by its role.


class History(NamedTuple):
    tests: dict[str, Counts]  # Totals.
    notes: list[str]
    columns: dict[str, str]


def read_counts(path: Path, hints: Hints, test: str | None = None) -> OneTest:
    """A row for each arm, arm and period, or user. `test` picks one of several."""
    with blaming(str(path)):
        header, found, notes = _read(path, hints, needs_arms=True)
        found = _rows_of(test, found, header)
        table = by_period.gather(found, hints, notes, "trials" in header.columns)
        columns = {k: x for k, x in header.titles.items() if k != "period" or table.periods}
        return OneTest(*table, notes, columns)


def read_history(path: Path, hints: Hints) -> History:
    """The same for many tests. Without periods, their arms need no names."""
    with blaming(str(path)):
        header, found, notes = _read(path, hints, needs_arms=False)
        if "test" not in header.columns:
            raise header.missing("test")
        tests: dict[str, list[Row]] = {}
        for row in found:
            arm = row.arm if "arm" in header.columns else row.arm or f"row {row.number}"
            tests.setdefault(row.test, []).append(row._replace(arm=arm))
        if "arm" not in header.columns and any(
            len({x.period for x in own}) > 1 for own in tests.values()
        ):
            raise ConfigError(
                f"{header.missing('arm')}, or pass --period_column= if each row is an arm"
            )
        if has_totals := "trials" in header.columns:
            tests = _without_totals(tests, notes)
        tables = {k: by_period.gather(own, hints, notes, has_totals) for k, own in tests.items()}
        return History({k: x.counts.totals() for k, x in tables.items()}, notes, header.titles)


def columns_note(columns: dict[str, str]) -> str:
    used = ", ".join(f"{title!r} as the {role}" for role, title in columns.items())
    return f"read {used}" + ", with each row as one trial" * ("trials" not in columns)


def _read(path: Path, hints: Hints, needs_arms: bool) -> tuple[Header, list[Row], list[str]]:
    header = headers.find(sheets.read(path, hints.sheet), hints)
    if needs_arms and "arm" not in header.columns:
        header.columns["arm"] = _only_column_of_text(header)
    if hints.trials == "" or (hints.trials is None and users.is_table_of_users(header)):
        return header, users.read(header), []
    if "trials" not in header.columns:
        raise ConfigError(f"{header.missing('trials')}, which is empty if each row is one user")
    header = header._replace(sheet=header.sheet.whole())
    if hints.trials is None:
        _require_trials_beyond_doubt(header)
    return header, *rows.read(header)


def _rows_of(test: str | None, found: list[Row], header: Header) -> list[Row]:
    names = list(dict.fromkeys(row.test for row in found if row.test))
    if test is None and len(names) > 1:
        other = next(row for row in found if row.test == names[1])
        raise ConfigError(
            f"row {other.number}: {other.test!r} is a second test: choose one with --test"
        )
    if test is not None and "test" not in header.columns:
        raise header.missing("test")
    if test is not None and rows.name_of(test) not in names:
        raise ConfigError(f"it has no test {test!r}{suggestion(test, names)}")
    return found if test is None else [row for row in found if row.test == rows.name_of(test)]


def _without_totals(tests: dict[str, list[Row]], notes: list[str]) -> dict[str, list[Row]]:
    """Drops the rows that stand where a test would, and sum up others."""
    arms = []
    for name, own in list(tests.items()):
        if totals.is_subtotal(own):
            notes.append(f"row {tests.pop(name)[0].number} is a total, and was left out")
        else:  # A test's own total would count twice in the grand total.
            arms += [
                row for row in own if len(own) == 1 or not rows.TOTAL.fullmatch(row.arm or "total")
            ]
    return {row.test: tests[row.test] for row in totals.remove(arms, notes, label="test")}


def _require_trials_beyond_doubt(header: Header) -> None:
    """A bare "total" may as well be money."""
    if header.title("trials").casefold() == "total":
        for i in set(range(len(header.cells))) - set(header.columns.values()):
            if (cells := header.cells_of(i)) and not any(map(numerals.is_text, cells)):
                raise ConfigError(
                    f"row {header.row + 1}: {header.title('trials')!r} and {header.cells[i]!r} "
                    "could each be the trials: choose one with --trials_column"
                )


def _only_column_of_text(header: Header) -> int:
    """Or the only other column of all, such as an index without a title."""
    others = set(range(len(header.cells))) - set(header.columns.values())
    filled = {i for i in others if header.cells_of(i)}
    texts = {i for i in filled if any(map(numerals.is_text, header.cells_of(i)))}
    if len(candidates := texts or filled) != 1:
        raise header.missing("arm")
    return candidates.pop()
