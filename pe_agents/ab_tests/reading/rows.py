"""The rows below a header, as names and counts."""

import re
import unicodedata
from typing import Any, NamedTuple

from pe_agents.ab_tests.counts import require_possible
from pe_agents.ab_tests.reading import numerals
from pe_agents.ab_tests.reading.headers import COUNT_ROLES, Header
from pe_agents.errors import ConfigError, blaming

# "Total", "Grand total:" and "Total (all variants)", but not the headline "Total Recall".
TOTAL = re.compile(
    r"\W*((grand|sub)\W?)?(totals?|sum|summe|gesamt|totaal|totale|overall)(\W*|\s*[:(].*)",
    re.IGNORECASE,
)


class Row(NamedTuple):
    number: int
    test: str
    arm: str
    trials: int
    successes: int


def read(header: Header) -> tuple[list[Row], list[str]]:
    """The rows, and notes on what a user might not expect."""
    body, notes = _without_remarks(header)
    width = _greatest_width(header, list(body.values()))
    rows = []
    for number, cells in body.items():
        with blaming(f"row {number}"):
            beyond = [x for x in cells[len(header.cells) :] if x and not _says_total([x])]
            is_ragged = beyond or (len(cells) > width and not _says_total(cells))
            if is_ragged and header.sheet.name is None:
                raise ConfigError(
                    f"it has {len(cells)} fields and the header {len(header.cells)}: put quotation "
                    "marks around a number or name that contains the separator"
                )
            rows.append(_row(number, cells, header))
    if not rows:
        raise ConfigError(f"there are no counts below the header in row {header.row + 1}")
    columns = [header.columns[role] for role in COUNT_ROLES]
    notes += numerals.dot_notes((f"row {n}", body[n][column]) for n in body for column in columns)
    return rows, notes


def _without_remarks(header: Header) -> tuple[dict[int, list[Any]], list[str]]:
    """A lone text is a remark if it follows the table's end, and otherwise a blank arm."""
    below = dict(enumerate(header.sheet.rows[header.row + 1 :], header.row + 2))
    filled = {number: [cell for cell in cells if cell != ""] for number, cells in below.items()}
    last = max((number for number in filled if len(filled[number]) > 1), default=header.row + 1)
    body, notes, has_ended = {}, [], False
    for number, cells in below.items():
        lone = filled[number][0] if len(filled[number]) == 1 else None
        if not filled[number]:
            has_ended = number > last
        elif cells == header.cells:
            notes.append(f"row {number} repeats the header; the rows below it count too")
        elif isinstance(lone, str) and (has_ended or re.match(r"#+ ", lone)):
            notes.append(f"row {number} has no counts, and was left out: {lone[:40]!r}")
        else:
            body[number], has_ended = cells, number == last and _says_total(cells)
    return body, notes


def _greatest_width(header: Header, body: list[list[Any]]) -> int:
    """Some programs end every row but the header with a separator.

    Unless the last column is a count, that looks just like an unquoted 1,234 and an empty note.
    """
    width = len(header.cells)
    if width - 1 in (header.columns["trials"], header.columns["successes"]):
        return max(width, min(map(len, body), default=0))
    return width


def _says_total(cells: list[Any]) -> bool:
    return any(isinstance(cell, str) and TOTAL.fullmatch(cell) for cell in cells)


def _row(number: int, cells: list[Any], header: Header) -> Row:
    by_role = {role: cells[i] if i < len(cells) else "" for role, i in header.columns.items()}
    counts = []
    for role in COUNT_ROLES:
        if by_role[role] == "" and header.sheet.name is not None:
            raise ConfigError(
                f"{header.title(role)!r} is blank, or a formula that no spreadsheet has yet saved"
            )
        counts.append(numerals.count(repr(header.title(role)), by_role[role]))
    require_possible(*counts)
    test, arm = (unicodedata.normalize("NFC", str(by_role.get(x, ""))) for x in ("test", "arm"))
    return Row(number, test, arm or ("Total" if _says_total(cells) else ""), *counts)
