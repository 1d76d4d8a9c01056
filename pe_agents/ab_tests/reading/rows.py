"""The rows below a header, as names and counts."""

import re
import unicodedata
from typing import Any, NamedTuple

from pe_agents.ab_tests.counts import require_possible
from pe_agents.ab_tests.reading import numerals
from pe_agents.ab_tests.reading.headers import Header
from pe_agents.errors import ConfigError, blaming

# "Total", "Grand total:" and "Total (all variants)", but not the headline "Total Recall".
TOTAL = re.compile(
    r"(?i)\W*((grand|sub)\W?)?(totals?|sum|summe|gesamt|totaal|totale|overall)(\W*|\s*[:(].*)"
)
NOTHING = ("", "-", "--", "–", "—")
# Ad platforms share a conversion's credit among ads. A lone "conversion" may be a rate.
_CREDITED = re.compile("(?i)conversions|key events")
_FRACTION = re.compile(r"(\d+|\d{1,3}([,. ]\d{3})+)[.,](?!0+$)\d\d?")


class Row(NamedTuple):
    number: int
    test: str
    arm: str
    period: str
    counts: tuple[float, ...]  # Trials and successes; for amounts, also their sum and squares.
    segment: tuple[str, ...] = ()  # The other cells, where segments are to be summed.


def read(header: Header, notes: list[str]) -> list[Row]:
    header = header._replace(sheet=header.sheet.whole())
    body, width = _without_remarks(header, notes), len(header.cells)
    counted = [header.columns["trials"], header.columns["successes"]]
    if body and not header.cells_of(counted[1]):
        raise ConfigError(f"{header.titles['successes']!r} is blank, or a formula never saved")
    # Some programs end every row but the header with a separator. Unless the last column is a
    # count, that looks just like an unquoted 1,234 and an empty note.
    most = max(width, min(map(len, body.values()), default=0)) if width - 1 in counted else width
    rows, liberties = [], dict[str, int]()
    for number, cells in body.items():
        with blaming(f"row {number}"):
            is_ragged = len(cells) > most or any(cells[width:])
            if is_ragged and header.sheet.name is None and not _total_in(cells):
                raise ConfigError(
                    f"it has {len(cells)} fields and the header {width}: put quotation marks "
                    "around a number or name that contains the separator"
                )
            rows.append(_row(number, cells, header, liberties))
    dots = numerals.dot_notes((f"row {n}", body[n][i]) for n in body for i in counted)
    if dots and any("rounded" in liberty for liberty in liberties):
        raise ConfigError(f"{dots[0]}, but other counts have fractions: round them all")
    notes += [*dots, *(f"row {n}, and any like it: {text}" for text, n in liberties.items())]
    return rows


def name_of(cell: object) -> str:
    return unicodedata.normalize("NFC", str(cell).strip().removesuffix(" 00:00:00"))


def _without_remarks(header: Header, notes: list[str]) -> dict[int, list[Any]]:
    """A lone text is a remark if it follows the table's end, and otherwise a blank arm."""
    below = dict(enumerate(header.sheet.rows[header.row + 1 :], header.row + 2))
    filled = {number: [cell for cell in cells if cell != ""] for number, cells in below.items()}
    last = max((number for number in filled if len(filled[number]) > 1), default=header.row + 1)
    body, has_ended = {}, False
    for number, cells in below.items():
        lone = filled[number][0] if len(filled[number]) == 1 else None
        if not filled[number]:
            has_ended = number > last
        elif cells == header.cells:
            notes.append(f"row {number} repeats the header; the rows below it count too")
        elif isinstance(lone, str) and (has_ended or re.match(r"#+ ", lone)):
            notes.append(f"row {number} has no counts, and was left out: {lone[:40]!r}")
        else:
            body[number], has_ended = cells, number == last and bool(_total_in(cells))
    return body


def _total_in(cells: list[Any]) -> str:
    return next((cell for cell in cells if isinstance(cell, str) and TOTAL.fullmatch(cell)), "")


def _row(number: int, cells: list[Any], header: Header, liberties: dict[str, int]) -> Row:
    """Adds to `liberties` what an ad platform's export needs, with the first row that did."""
    titles, others = header.titles, dict(enumerate(cells))
    by_role = {role: others.pop(i, "") for role, i in header.columns.items()}
    title, won = titles["successes"], by_role["successes"]
    if won in NOTHING and header.columns["successes"] < len(cells):
        liberties.setdefault(f"a blank {title!r} was read as 0", number)
        won = 0
    elif _CREDITED.search(title) and _FRACTION.fullmatch(str(won)):
        liberties.setdefault(f"a fraction of {title!r} was rounded", number)
        *whole, hundredths = re.split(r"\D", str(won))
        won = int("".join(whole)) + (hundredths[0] >= "5")
    trials = numerals.count(repr(titles["trials"]), by_role["trials"])
    require_possible(trials, successes := numerals.count(repr(title), won))
    test, arm, period = (name_of(by_role.get(role, "")) for role in ("test", "arm", "period"))
    if not arm:  # A history's arms may have no column.
        arm = _total_in(cells) or ("" if "arm" in header.columns else f"row {number}")
    segment = tuple(map(name_of, others.values())) if header.hints.sum_segments else ()
    return Row(number, test, arm, "" if period in NOTHING else period, (trials, successes), segment)
