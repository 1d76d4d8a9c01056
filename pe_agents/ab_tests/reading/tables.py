"""One test's rows as counts, by period if they have periods."""

import re
import unicodedata
from itertools import compress

import numpy as np

from pe_agents.ab_tests.counts import MAX_ARMS
from pe_agents.ab_tests.observations import MAX_CELLS, Observations
from pe_agents.ab_tests.reading import dates
from pe_agents.ab_tests.reading.headers import Header, Hints
from pe_agents.ab_tests.reading.rows import Row
from pe_agents.errors import ConfigError

_NO_ARM = re.compile(
    r"(?i:\((not set|other)\)|not set|unassigned|undefined)|NULL|(__|\$)multiple_*"
)
_MAYBE_TOTAL = re.compile(r"(?i)\b(all|totals?|overall|sum)\b")
_STATISTIC = re.compile(r"(?i)\W*(average|avg|mean|median|difference)\W*")
_REVISIONS = 1 / 3  # Running totals fall by at most this share of their rises.


def gather(rows: list[Row], header: Header, notes: list[str]) -> tuple[list, list, Observations]:
    """The arms, the periods (none for totals), and their counts."""
    hints, are_counts = header.hints, "trials" in header.columns
    for name in dict.fromkeys(row.arm for row in rows if _NO_ARM.fullmatch(row.arm)):
        notes.append(f"{name!r} is no arm, and was left out")
    rows = [row for row in rows if not _NO_ARM.fullmatch(row.arm)]
    arms = _arms(rows, notes, may_repeat=not are_counts)
    is_dated = len({(row.arm, row.period) for row in rows}) > len(arms)
    if is_dated and (undated := next((row for row in rows if not row.period), None)):
        raise ConfigError(f"row {undated.number}: it has no date, unlike other rows")
    labels = list(dict.fromkeys(row.period for row in rows))
    ranks = dates.ranks(labels, header) if is_dated else dict.fromkeys(labels, 0)
    periods = list(dict(sorted((rank, label) for label, rank in ranks.items())).values())
    if len(periods) * len(arms) > MAX_CELLS:
        raise ConfigError(f"its periods × arms are more than the limit of {MAX_CELLS:,}")

    places = dict[tuple[int, int], list[Row]]()
    for row in rows:
        places.setdefault((ranks[row.period], arms[row.arm]), []).append(row)
    cells = np.zeros([len(rows[0].counts), len(periods), len(arms)])
    for (period, arm), own in places.items():
        if are_counts and len(own) > 1:
            _require_segments(own, hints)
        cells[:, period, arm] = np.sum([row.counts for row in own], axis=0)
    names = list(arms)
    if are_counts:
        cells = _per_period(cells, hints, notes)
        is_part = _parts(names, cells.sum(axis=1), notes)
        names, cells = list(compress(names, is_part)), cells[..., is_part]
    if not is_dated or hints.period == "":
        periods, cells = [], cells.sum(axis=1, keepdims=True)
    elif len(names) > 1 and (cells[0] > 0).sum(axis=1).max() < 2:
        raise ConfigError("no two arms ever ran in the same period: name a wider --period_column")
    counts, amounts = cells[:2].astype(np.int64), cells[2:] if hints.amount else None
    return names, periods, Observations(counts[0], counts[1], amounts, bool(periods))


def _arms(rows: list[Row], notes: list[str], may_repeat: bool) -> dict[str, int]:
    """Each one's position. Where arms repeat, a name that is nearly another's may be a slip."""
    arms, spellings = dict[str, int](), dict[str, str]()
    for row in rows:
        if _STATISTIC.fullmatch(row.arm):
            raise ConfigError(
                f"row {row.number}: {row.arm!r} looks like no arm: rename or remove it"
            )
        if arms.setdefault(row.arm, len(arms)) >= MAX_ARMS:
            raise ConfigError(f"row {row.number}: a test may have at most {MAX_ARMS:,} arms")
    if not arms:
        raise ConfigError("it has no arms")
    for arm in arms if may_repeat or len(rows) > len(arms) else ():
        plain = " ".join(unicodedata.normalize("NFKC", arm).casefold().rstrip(".").split())
        if (first := spellings.setdefault(plain, arm)) != arm:
            ran = ({x.period for x in rows if x.arm == y and x.counts[0] > 1} for y in (first, arm))
            if not set.intersection(*ran):  # Two arms would have run side by side.
                raise ConfigError(f"{first!r} and {arm!r} may be one arm: rename one of them")
            notes.append(f"{first!r} and {arm!r} were read as different arms")
    return arms


def _require_segments(rows: list[Row], hints: Hints) -> None:
    """One arm's rows in one period must differ in some other cell, and none may sum the rest."""
    firsts, sums = dict[tuple, int](), np.sum([row.counts for row in rows], axis=0)
    shared = set.intersection(*(set(enumerate(row.segment)) for row in rows))
    flags = "if rows are segments, pass --sum_segments; if dates, name their --period_column"
    advice = "keep one" if hints.sum_segments else flags
    for row in rows:
        place = f"row {row.number}: the arm {row.arm!r}"
        if (first := firsts.setdefault(row.segment, row.number)) != row.number:
            raise ConfigError(f"{place} is in row {first} too: {advice}")
        own = [cell for _, cell in set(enumerate(row.segment)) - shared]
        if any(map(_MAYBE_TOTAL.search, own)) or ("" in own and (sums / 2 == row.counts).all()):
            raise ConfigError(f"{place} may have a total of its segments here: remove or rename it")


def _parts(arms: list[str], totals: np.ndarray, notes: list[str]) -> np.ndarray:
    """Which arms are no totals. Only the last is doubted unnamed: a control may have half."""
    is_sum = (totals.sum(axis=1) == 2 * totals.T).all(axis=1) & ((totals[1] > 0).sum() > 2)
    is_total = is_sum & [bool(_MAYBE_TOTAL.search(arm)) for arm in arms]
    if is_sum[-1] and not is_total[-1]:
        raise ConfigError(
            f"{arms[-1]!r} is the sum of the rows above. If it is their total, call it Total; if "
            "it is an arm, move it up"
        )
    notes += (f"{arm!r} is a total, and was left out" for arm in compress(arms, is_total))
    return ~is_total


def _per_period(cells: np.ndarray, hints: Hints, notes: list[str]) -> np.ndarray:
    """From trials and successes `[2, periods, arms]`, which may be running totals."""
    latest = np.maximum.accumulate((cells[0] > 0) * np.arange(cells.shape[1])[:, None])
    so_far = np.take_along_axis(cells, latest[None], axis=1)  # An absent arm keeps its last row.
    steps = np.diff(so_far, axis=1) * (so_far[0, :-1] > 0)
    rises, falls = (x.clip(0).sum(axis=(1, 2)) for x in (steps, -steps))
    flag = "history_cumulative" if hints.are_borrowed else "cumulative"
    if hints.cumulative is None and rises[0] and (falls <= _REVISIONS * rises).all():
        raise ConfigError(f"its counts grow, as running totals do: pass --{flag} or --no{flag}")
    if not hints.cumulative:
        return cells
    if falls[0] > _REVISIONS * rises[0]:
        raise ConfigError(f"its counts cannot be running totals, as --{flag} says: they fall")
    if falls.any():
        notes.append("some running totals fall, and the later figures were taken as right")
    outcomes = np.stack([so_far[0] - so_far[1], so_far[1]])
    revised = np.minimum.accumulate(outcomes[:, ::-1], axis=1)[:, ::-1]
    failures, successes = np.diff(revised, axis=1, prepend=0)
    return np.stack([failures + successes, successes])
