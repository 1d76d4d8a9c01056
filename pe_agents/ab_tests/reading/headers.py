"""Finding a table's header row, and which of its columns holds what."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pe_agents.ab_tests.reading import numerals
from pe_agents.ab_tests.reading.sheets import Sheet
from pe_agents.errors import ConfigError

_HEADER_ROWS = 101  # How far down a header may be.
# Each may also be plural, and have fillers around it. Those after a ";" are a last resort.
_USUAL_NAMES = {
    "trials": "trial, visitor, visit, impression, view, pageview, page view, session, user, "
    "exposure, exposed, user exposed, sample, sample size, sent, send, email sent, recipient, "
    "delivered, participant, observation, pull, play, attempt, traffic, n, active user, impr, "
    "reach",
    "successes": "success, conversion, converted, converter, user converted, click, win, "
    "signup, sign up, purchase, orders, open, response, goal completion, clicked, opened, "
    "key event",
    "amount": "",
    "arm": "arm, variant, variation, treatment, version, option, group, bucket, condition, "
    "test group, experiment group, cell; headline, creative, ad; label, name",
    "test": "test, experiment, ab test, a b test",
    "period": "date, timestamp, datetime, date time, event date, exposure date, "
    "first exposure date, reporting start; day, period; week; month, hour, time",
    "user": "",
}
_FILLERS = {"number", "num", "n", "of", "total", "count", "unique", "so", "far", "is", "has"}
_NAME_FILLERS = {"id", "name", "key"}


@dataclasses.dataclass(frozen=True)
class Hints:
    """What a user has said by flags. A title of "" says that there is no such column."""

    trials: str | None = None
    successes: str | None = None
    amount: str | None = None
    arm: str | None = None
    test: str | None = None
    period: str | None = None
    user: str | None = None
    sheet: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    cumulative: bool | None = None
    sum_segments: bool = False
    are_borrowed: bool = False  # They were given for another file, and apply where they fit.


class Header(NamedTuple):
    sheet: Sheet
    row: int
    hints: Hints
    columns: dict[str, int]  # By role.

    @property
    def cells(self) -> list[Any]:
        return self.sheet.rows[self.row]

    @property
    def titles(self) -> dict[str, str]:
        return {role: str(self.cells[i]) for role, i in self.columns.items()}

    @property
    def others(self) -> list[int]:
        return [i for i in range(len(self.cells)) if i not in self.columns.values()]

    @property
    def has_user_ids(self) -> bool:
        return any(names_user(self.cells[i]) for i in self.others)

    def cells_of(self, column: int) -> list[Any]:
        """Those that are filled, in the first rows at least."""
        body = self.sheet.rows[self.row + 1 :]
        return [row[column] for row in body if column < len(row) and row[column] != ""]

    def missing(self, role: str, advice: str = "") -> ConfigError:
        wanted = getattr(self.hints, role)
        what = f"column {wanted!r}" if wanted else f"column for the {role}"
        titles = _listed([cell for cell in self.cells if cell != ""][:12])
        return ConfigError(
            f"row {self.row + 1}: there is no {what} among {titles}: name one with "
            f"--{role}_column{advice}"
        )

    def matches(self, role: str) -> list[int]:
        """The columns that could have this role. One that a flag gives to another cannot."""
        titles, wanted = list(map(_folded, self.cells)), getattr(self.hints, role)
        if role == "period" and wanted == "":
            wanted = None  # Dates still tell the rows apart, before they are summed.
        if wanted is not None:
            named = [i for i, title in enumerate(titles) if wanted and title == _folded(wanted)]
            if named or not self.hints.are_borrowed:
                return named
        taken = {_folded(getattr(self.hints, other) or "") for other in _USUAL_NAMES}
        free = {i: _usual(role, str(x)) for i, x in enumerate(self.cells) if titles[i] not in taken}
        best = min(filter(None, free.values()), default=[0])
        found = [i for i, usual in free.items() if usual and usual[0] == best[0]]
        if len({words(self.cells[i]) for i in found}) == len(found) and role in ("arm", "test"):
            # An id and a name are one thing. People know arms by name; tests may share one.
            found.sort(key=lambda i: words(self.cells[i]).endswith(" id") == (role == "arm"))
            return found[:1] if len({free[i] for i in found}) == 1 else found
        return found


def find(sheets: Sequence[Sheet], hints: Hints, needs: str) -> Header:
    """The row that looks most like a header must have an outcome, and the role `needs`."""
    tops = [[Header(x, i, hints, {}) for i in range(len(x.rows[:_HEADER_ROWS]))] for x in sheets]
    candidates = [max(top, key=_likeness) for top in tops if any(any(x.cells) for x in top)]
    if not candidates:
        raise ConfigError(next((x.fault for x in sheets if x.fault), "is empty"))
    if len(names := [x.sheet.name for x in candidates if x.sheet.name and _likeness(x)[0]]) > 1:
        raise ConfigError(f"the sheets {_listed(names)} each hold counts: choose one with --sheet")
    header = max(candidates, key=_likeness)
    for role in _USUAL_NAMES:
        found = [] if role == "successes" and hints.amount else header.matches(role)
        if len(found) > 1 and not (role == "trials" and hints.amount):
            raise ConfigError(
                f"row {header.row + 1}: {_listed([header.cells[i] for i in found])} could each be "
                f"the {role}: choose one with --{role}_column"
            )
        if found and found[0] in header.columns.values():
            raise ConfigError(f"row {header.row + 1}: the flags name one column twice")
        if found:
            header.columns[role] = found[0]
        elif getattr(hints, role) and not hints.are_borrowed:
            raise header.missing(role)
    if not header.columns.keys() & {"successes", "amount"}:
        raise header.missing("successes", ", or with --amount_column if it is like revenue")
    if needs == "arm" and "arm" not in header.columns and not header.has_user_ids:
        left = [i for i in header.others if header.cells_of(i)]
        texts = [i for i in left if any(map(numerals.is_text, header.cells_of(i)))]
        if len(texts or left) == 1:  # A table of counts has little else to put there.
            header.columns["arm"] = (texts or left)[0]
    if needs not in header.columns:
        raise header.missing(needs)
    return header


def names_user(title: Any) -> bool:
    people = "user|visitor|session|recipient|participant|subscriber|customer|member|person"
    pattern = rf"({people}) ?(pseudo )?(id)?|(anonymous|client|device|distinct|uu?) ?id|e ?mail"
    return bool(re.fullmatch(pattern, words(title)))


@functools.lru_cache(maxsize=2**16, typed=True)
def words(title: Any) -> str:
    """`numVisitors` and `No. of visitors` have the word "visitors". A unit counts as a word."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(title)).casefold()
    return " ".join(re.findall(r"[^\W_]+|[%$€£¥]", re.sub(r"\bno(\.|\Wof\b)", " ", spaced)))


@functools.lru_cache(maxsize=2**16)
def _usual(role: str, title: str) -> tuple[int, str] | None:
    """The usual name that `title` is a form of, after its group's place, from 1."""
    fillers = _FILLERS if role in ("trials", "successes") else _FILLERS | _NAME_FILLERS
    key = " ".join(x for x in words(title).split() if x not in fillers) or words(title)
    forms = {key, key.removesuffix("s"), key.removesuffix("es"), key.replace("s ", " ")} - {""}
    for place, group in enumerate(_USUAL_NAMES[role].split("; "), 1):
        if names := forms.intersection(group.split(", ")):
            return place, min(names)
    return None


def _likeness(header: Header) -> tuple[int, ...]:
    """Of rows with a whole header's roles the first wins, so those are all alike."""
    filled = [cell for cell in header.cells if cell != ""]
    roles = {role for role in _USUAL_NAMES if header.matches(role)}
    is_whole = roles & {"successes", "amount"} and roles & {"trials", "arm"}
    if is_whole and all(map(numerals.is_text, filled)):
        return 1 + ("trials" in roles), 0, 0
    return 0, len(roles), len(filled)


def _folded(cell: Any) -> str:
    return " ".join(str(cell).casefold().split())


def _listed(names: Sequence[Any]) -> str:
    *first, last = (repr(str(name)[:40]) for name in names)
    return f"{', '.join(first)} and {last}" if first else last
