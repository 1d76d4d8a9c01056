"""Finding a table's header row, and which of its columns holds what."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pe_agents.ab_tests.reading import numerals
from pe_agents.ab_tests.reading.sheets import Sheet
from pe_agents.errors import ConfigError

_MAX_ROWS_ABOVE = 100
COUNT_ROLES = ("trials", "successes")
# Each may also be plural, and have the words of _FILLERS around it.
_USUAL_NAMES = {
    "trials": "trial, visitor, visit, impression, view, pageview, page view, session, user, "
    "exposure, exposed, user exposed, sample, sample size, sent, send, email sent, recipient, "
    "delivered, participant, observation, pull, play, attempt, traffic, n, total, "
    "active user, impr, reach",
    "successes": "success, conversion, converted, converter, user converted, click, win, "
    "signup, sign up, purchase, orders, open, response, goal completion, clicked, opened, "
    "key event",
    # In order of preference.
    "arm": "arm, variant, variation, treatment, version, option, group, bucket, condition, "
    "test group, experiment group, cell, headline, creative, ad, label, name",
    "test": "test, experiment, ab test, a b test",
    "period": "date, day, period, week, month, hour, timestamp, datetime, date time, time, "
    "event date, exposure date, first exposure date, reporting start",
}
_FILLERS = {"number", "num", "n", "of", "total", "count", "unique", "so", "far", "is", "has"}
_ONE_USER = re.compile(
    r"(user|visitor|session|recipient|participant|subscriber|customer) ?(pseudo )?(id)?"
    r"|(anonymous|client|device|distinct) ?id"
)
_NAME_FILLERS = {"id", "name", "key"}


@dataclasses.dataclass(frozen=True)
class Hints:
    """What a user has named by flags. The rest is found by its usual names.

    Attributes:
        are_optional: Whether the names were given for another file, and may be absent here.
        trials, period: "" says that there is no such column.
        cumulative: Whether each period's counts include those before it.
    """

    trials: str | None = None
    successes: str | None = None
    arm: str | None = None
    test: str | None = None
    sheet: str | None = None
    are_optional: bool = False
    period: str | None = None
    date_format: str | None = None
    cumulative: bool | None = None


class Header(NamedTuple):
    sheet: Sheet
    row: int
    columns: dict[str, int]  # By role. All but "successes" may be missing.

    @property
    def cells(self) -> list[Any]:
        return self.sheet.rows[self.row]

    def title(self, role: str) -> str:
        return str(self.cells[self.columns[role]])

    @property
    def titles(self) -> dict[str, str]:
        return {role: self.title(role) for role in self.columns}

    @property
    def body(self) -> list[list[Any]]:
        return self.sheet.rows[self.row + 1 :]

    def cells_of(self, column: int) -> list[Any]:
        """Those that are filled."""
        return [row[column] for row in self.body if column < len(row) and row[column] != ""]

    def missing(self, role: str) -> ConfigError:
        return ConfigError(_no_column(role, self.row, self.cells))


def find(sheets: Sequence[Sheet], hints: Hints) -> Header:
    found = [(sheet, row) for sheet in sheets if (row := _header_row(sheet, hints)) is not None]
    if not found:
        raise ConfigError(_why_no_header(sheets, hints))
    if len(names := [sheet.name for sheet, _ in found if sheet.name is not None]) > 1:
        raise ConfigError(f"the sheets {_listed(names)} each hold counts: choose one with --sheet")
    sheet, row = min(found, key=lambda pair: pair[1])

    header = Header(sheet, row, {})
    for role in _USUAL_NAMES:
        matches = _matches(role, header.cells, hints)
        if role == "test":  # Two tests may share a name, but not an id.
            matches.sort(key=lambda i: not _folded(header.cells[i]).endswith("id"))
        if role == "arm":
            matches.sort(key=lambda i: _key(header.cells[i], set()).endswith(" id"))
        if len(matches) > 1 and role in COUNT_ROLES:
            raise ConfigError(
                f"row {row + 1}: {_listed([header.cells[i] for i in matches])} could each be the "
                f"{role}: choose one with --{role}_column"
            )
        if matches and matches[0] in header.columns.values():
            raise ConfigError(f"row {row + 1}: the flags name one column twice")
        if matches:
            header.columns[role] = matches[0]
        elif getattr(hints, role) and not hints.are_optional:
            raise ConfigError(_no_column(role, row, header.cells, getattr(hints, role)))
    return header


def _header_row(sheet: Sheet, hints: Hints) -> int | None:
    for row, cells in enumerate(sheet.rows[: _MAX_ROWS_ABOVE + 1]):
        trials, successes = (_matches(role, cells, hints) for role in COUNT_ROLES)
        if trials and successes and not _labels_a_number(cells, trials[0]):
            return row
    for row, cells in enumerate(sheet.rows[: _MAX_ROWS_ABOVE + 1]):  # Users' rows have no trials.
        if (
            not hints.trials
            and _matches("successes", cells, hints)
            and _matches("arm", cells, hints)
        ):
            return row
    return None


def _labels_a_number(cells: list[Any], column: int) -> bool:
    """As in a summary above the table: "Visitors:, 4000, Conversions:, 120"."""
    following = [*cells, ""][column + 1]
    return following != "" and not numerals.is_text(following)


def _matches(role: str, cells: Sequence[Any], hints: Hints) -> list[int]:
    """The columns that could have this role. One that a flag gives to another cannot."""
    titles = [_folded(cell) for cell in cells]
    if (wanted := getattr(hints, role)) == "":
        return []
    if wanted is not None:
        named = [i for i, title in enumerate(titles) if title == _folded(wanted)]
        if named or not hints.are_optional:
            return named
    taken = {_folded(name) for other in _USUAL_NAMES if (name := getattr(hints, other))}
    fillers = _FILLERS if role in COUNT_ROLES else _FILLERS | _NAME_FILLERS
    keys = {
        i: _key(cell, fillers)
        for i, cell in enumerate(cells)
        if cell != "" and titles[i] not in taken
    }
    return [
        i
        for name in _USUAL_NAMES[role].split(", ")
        for i, key in keys.items()
        if key in (name, f"{name}s", f"{name}es") or key.replace("s ", " ") == name
    ]


def names_one_user(title: str) -> bool:
    return bool(_ONE_USER.fullmatch(_key(title, set())))


def _folded(cell: Any) -> str:
    return " ".join(str(cell).casefold().split())


def _key(cell: Any, fillers: set[str]) -> str:
    """`numVisitors` and `No. of visitors` are both "visitors". A unit counts as a word."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(cell)).casefold()
    words = re.findall(r"[^\W_]+|[%$€£¥]", re.sub(r"\bno(\.|\Wof\b)", " ", spaced))
    return " ".join([word for word in words if word not in fillers] or words)


def _why_no_header(sheets: Sequence[Sheet], hints: Hints) -> str:
    """Blames the row that looks most like a header."""

    def likeness(cells: list[Any]) -> tuple[int, int]:
        known = sum(bool(_matches(role, cells, hints)) for role in _USUAL_NAMES)
        return known, sum(cell != "" for cell in cells)

    rows = [pair for sheet in sheets for pair in enumerate(sheet.rows[:_MAX_ROWS_ABOVE])]
    row, cells = max(rows, key=lambda pair: likeness(pair[1]), default=(0, []))
    known, filled = likeness(cells)
    if not known and (faults := [sheet.fault for sheet in sheets if sheet.fault]):
        return faults[0]
    if not filled:
        return "is empty"
    role = "successes" if _matches("trials", cells, hints) else "trials"
    message = _no_column(role, row, cells, getattr(hints, role))
    is_sideways = known and _labels_a_number(cells, 0)
    return f"{message}, and give each arm a row" if is_sideways else message


def _no_column(role: str, row: int, cells: Sequence[Any], wanted: str | None = None) -> str:
    what = f"column {wanted!r}" if wanted is not None else f"column for the {role}"
    titles = _listed([cell for cell in cells if cell != ""][:12])
    return f"row {row + 1}: there is no {what} among {titles}: name one with --{role}_column"


def _listed(names: Sequence[Any]) -> str:
    *first, last = (repr(str(name)[:40]) for name in names)
    return f"{', '.join(first)} and {last}" if first else last
