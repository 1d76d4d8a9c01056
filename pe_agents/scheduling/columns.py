"""Which column of a planner's CSV file is which."""

import re

import pandas as pd

from pe_agents.errors import ConfigError

NEEDED = ("job", "machine", "duration")
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20
# Case, a unit in brackets and a word such as "id" or "name" do not count.
_TITLES = {
    "job": ("job", "order", "work order"),
    "machine": ("machine", "resource", "work center", "work centre", "station"),
    "duration": ("duration", "processing time", "time", "minutes", "hours", "seconds", "days"),
}
_STEP_WORDS = {"step", "operation", "op", "sequence", "seq", "order", "position"}


def find_header(lines: list[str]) -> tuple[int, str]:
    """The line and the separator with which the most needed columns show."""
    found = {
        (top, separator): {_role(title) for title in line.split(separator)} & set(NEEDED)
        for top, line in enumerate(lines[:_LINES_ABOVE_HEADER])
        for separator in _SEPARATORS
    }
    best = max(found, key=lambda header: len(found[header]))
    if len(found[best]) < 2:
        raise ConfigError(
            "it must be a CSV file with the columns job, machine and duration, or else begin with "
            "the numbers of jobs and machines"
        )
    return best


def roles(cells: pd.DataFrame) -> dict[str, int]:
    """The place of each needed column, and of one that numbers each job's steps."""
    titles, found = list(cells.columns), {}
    for role in NEEDED:
        if not (places := [i for i, title in enumerate(titles) if _role(title) == role]):
            raise ConfigError(f"it has no {role} column: call it one of {', '.join(_TITLES[role])}")
        found[role] = _only(role, places, titles)
    if re.search(r"/|\bper\b|\beach\b", title := titles[found["duration"]], re.IGNORECASE):
        raise ConfigError(
            f"{title!r} is for each piece, but a duration must be an operation's whole"
        )
    steps = [
        place
        for place, title in enumerate(titles)
        if place not in found.values()
        and _is_step(title)
        and step_numbers(cells.iloc[:, place], loosely=True).notna().any()
    ]
    return found | ({"step": _only("step", steps, titles)} if steps else {})


def step_numbers(texts: pd.Series, loosely: bool = False) -> pd.Series:
    """Of steps such as 10, or OP10 and OP20. NaN for any other, unless `loosely` a number."""
    parts = texts.str.extract(r"^([^\d.,-]*-?(?<!^-))(\d{1,15})([.,]\d*)?$")
    is_alike = parts[0].str.casefold() == parts[0].str.casefold().iloc[:1].max()
    if loosely:  # Names such as "Cut" and "Weld 2" are no numbers, though one ends in one.
        return parts[1].astype(float).where((parts[0] == "") | is_alike.all())
    return parts[1].astype(float).where(is_alike & parts[2].fillna("").str.fullmatch("[.,]?0*"))


def _only(role: str, places: list[int], titles: list[str]) -> int:
    """A title that is the role's own word wins. A job's name may be no job's id."""
    places = [i for i in places if _words(titles[i]) in ([role], [role, "id"])] or places
    if len(places) > 1:
        rivals = " and ".join(repr(titles[i]) for i in places)
        raise ConfigError(f"{rivals} could each be the {role}: call only one {role!r}")
    return places[0]


def _role(title: str) -> str | None:
    return next((role for role, known in _TITLES.items() if _plain(title) in known), None)


def _is_step(title: str) -> bool:
    words = set(_plain(title).split())
    return bool(words) and words <= _STEP_WORDS


def _plain(title: str) -> str:
    return " ".join(x for x in _words(title) if x not in ("id", "name", "no", "nr", "number"))


def _words(title: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"[(\[].*", "", title))
    return re.findall(r"[^\W_]+", spaced.casefold())
