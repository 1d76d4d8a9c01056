"""Counts and amounts as people write them."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import pandas as pd

from pe_agents.ab_tests.counts import whole
from pe_agents.ab_tests.observations import MAX_AMOUNT
from pe_agents.errors import ConfigError

# 1,234,567 or India's 12,34,567, and then perhaps ".00" with another mark.
_GROUPED = re.compile(
    r"""[1-9]\d{0,2} (?P<mark>[,.'’_\ ]) (?:\d{2,3}(?P=mark))* \d{3}
    (?P<zeros> (?!(?P=mark)) [.,] 0+ )?""",
    re.VERBOSE,
)
# Three digits with a zero in front, or three zeros after a mark, would be a group of thousands.
_PLAIN = re.compile(r"(?!0\d\d$)\d+(?P<zeros>[.,](?!000$)0*)?")
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?[eE]\+?\d{1,2}")
_MAX_LENGTH = 40


def is_text(cell: object) -> bool:
    """Whether it is neither blank nor a number of any kind."""
    return isinstance(cell, str) and not re.fullmatch(r"[-+\d,. ]*%?", cell)


def dot_notes(cells: Iterable[tuple[str, object]]) -> list[str]:
    """A note on the first count that could also be a fraction. Each comes with its place."""
    for place, cell in cells:
        if isinstance(cell, str) and re.fullmatch(r"\d{1,3}\.\d{3}", cell):
            return [f"{place}: the dot in {cell} was read as separating thousands"]
    return []


def count(name: str, cell: object) -> int:
    """Counts are whole, so a mark before three digits separates thousands in any locale."""
    if cell == "":
        raise ConfigError(f"{name} is blank")
    if not isinstance(cell, str):
        return whole(name, cell)
    # A leading apostrophe is how a spreadsheet keeps digits as text.
    text = unicodedata.normalize("NFKC", cell).removeprefix("'").removeprefix("+")
    if len(text) <= _MAX_LENGTH and not any(x.isdigit() and not x.isdecimal() for x in cell):
        if match := _GROUPED.fullmatch(text) or _PLAIN.fullmatch(text):
            return whole(name, int(re.sub(r"\D", "", text.removesuffix(match["zeros"] or ""))))
        if _SCIENTIFIC.fullmatch(text):
            number = Decimal(text.replace(",", "."))
            # A spreadsheet's E shows a rounded number, and R's e an exact one.
            if "E" in text and number.as_tuple().exponent > 0:  # type: ignore[operator]
                raise ConfigError(f"{name} is {cell!r}, which may be rounded: save all its digits")
            return whole(name, float(number))
    cause = "is negative" if re.match(r"[-−]\d", text) else "is not a whole number"
    raise ConfigError(f"{name} {cause}: {cell[:_MAX_LENGTH]!r}")


def amounts(name: str, cells: pd.Series, decimal: str | None) -> pd.Series:
    """A column by row number. It has one decimal mark, and at most one currency."""
    texts = cells.drop_duplicates()
    bare = texts.str.normalize("NFKC").str.strip().str.removeprefix("'")
    if len(signs := bare.str.extract("([$€£¥₹])")[0].dropna()):
        bare = bare.str.strip(f"{signs.iloc[0]} ")
    readings = [_with_decimal_mark(bare, mark) for mark in decimal or ".,"]
    found, *others = sorted(readings, key=lambda x: x.isna().sum())
    if len(bad := texts[~(found <= MAX_AMOUNT)]):
        raise ConfigError(
            f"row {bad.index[0]}: {name} must be a number from 0 to {MAX_AMOUNT:g}, spelled like "
            f"the others, not {bad.iloc[0][:_MAX_LENGTH]!r}"
        )
    if others and others[0].notna().all() and len(unclear := texts[found != others[0]]):
        raise ConfigError(
            f"row {unclear.index[0]}: the mark in {unclear.iloc[0]} could be a decimal one or "
            "separate thousands: pass --decimal=. or --decimal=,"
        )
    return cells.map(pd.Series(found.to_numpy(), texts))


def _with_decimal_mark(texts: pd.Series, mark: str) -> pd.Series:
    group = f"[{'.,'.replace(mark, '')} '’]"
    whole_part = rf"[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d+|(?=[{mark}]\d)"
    fits = texts.str.fullmatch(rf"\+?({whole_part})([{mark}]\d*)?([eE][-+]?\d+)?")
    return texts.where(fits).str.replace(group, "", regex=True).str.replace(mark, ".").astype(float)
