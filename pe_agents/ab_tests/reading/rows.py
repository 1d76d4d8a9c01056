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

_ROUNDED = "was rounded"
_NOTHING = ("", "-", "--", "–", "—")
# Ad platforms share a conversion's credit among ads. A lone "conversion" may be a rate.
_CREDITED = re.compile("conversions|key events", re.IGNORECASE)
_FRACTION = re.compile(r"(\d+|\d{1,3}([,. ]\d{3})+)[.,](?!0+$)\d\d?")


class Row(NamedTuple):
    number: int
    test: str
    arm: str
    trials: int
    successes: int
    period: str = ""


def read(header: Header) -> tuple[list[Row], list[str]]:
    """The rows, and notes on what a user might not expect."""
    body, notes = _without_remarks(header)
    width = _greatest_width(header, list(body.values()))
    rows, liberties = [], dict[str, int]()
    for number, cells in body.items():
        with blaming(f"row {number}"):
            beyond = [x for x in cells[len(header.cells) :] if x and not _says_total([x])]
            is_ragged = beyond or (len(cells) > width and not _says_total(cells))
            if is_ragged and header.sheet.name is None:
                raise ConfigError(
                    f"it has {len(cells)} fields and the header {len(header.cells)}: put quotation "
                    "marks around a number or name that contains the separator"
                )
            rows.append(_row(number, cells, header, liberties))
    if not rows:
        raise ConfigError(f"there are no counts below the header in row {header.row + 1}")
    if not header.cells_of(header.columns["successes"]):
        raise ConfigError(
            f"{header.title('successes')!r} is blank, or a formula that was never saved"
        )
    columns = [header.columns[role] for role in COUNT_ROLES]
    dots = numerals.dot_notes(
        (f"row {n}", x) for n in body for i in columns for x in body[n][i : i + 1]
    )
    if dots and any(_ROUNDED in liberty for liberty in liberties):
        raise ConfigError(f"{dots[0]}, but other counts have fractions: round them all")
    notes += dots
    notes += [f"row {number}, and any like it: {liberty}" for liberty, number in liberties.items()]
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


def name_of(cell: object) -> str:
    return unicodedata.normalize("NFC", str(cell).strip().removesuffix(" 00:00:00"))


def _row(number: int, cells: list[Any], header: Header, liberties: dict[str, int]) -> Row:
    """Adds to `liberties` what an ad platform's export needs, with the first row that did."""
    by_role = {role: cells[i] if i < len(cells) else "" for role, i in header.columns.items()}
    title, won = header.title("successes"), by_role["successes"]
    if won in _NOTHING and header.columns["successes"] < len(cells):
        liberties.setdefault(f"a blank {title!r} was read as 0", number)
        by_role["successes"] = 0
    elif _CREDITED.search(title) and _FRACTION.fullmatch(str(won)):
        liberties.setdefault(f"a fraction of {title!r} {_ROUNDED}", number)
        *whole, hundredths = re.split(r"\D", str(won))
        by_role["successes"] = int("".join(whole)) + (hundredths[0] >= "5")
    trials, successes = (numerals.count(repr(header.title(x)), by_role[x]) for x in COUNT_ROLES)
    require_possible(trials, successes)
    test, arm, period = (name_of(by_role.get(role, "")) for role in ("test", "arm", "period"))
    period = "" if period in _NOTHING else period
    if not arm and _says_total(cells):
        arm = next(cell for cell in cells if _says_total([cell]))
    return Row(number, test, arm, trials, successes, period)
