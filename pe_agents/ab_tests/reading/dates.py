"""Putting periods in order, however they are spelled."""

import re
from typing import Any

import pandas as pd

from pe_agents.errors import ConfigError

_NUMBERED = re.compile(r"(?:day|week|wk|w|period|batch|month|d|p)?\W*(\d{1,7})", re.IGNORECASE)
_ISO_WEEK = re.compile(r"(\d{4})-?W(\d{1,2})", re.IGNORECASE)
_YEAR_LAST = re.compile(r"\d{1,2}([./-])\d{1,2}(\1(\d{4}|\d\d))?\b")
_NUMBERED_MONTH = re.compile(r"^(\d{1,2})[./-](\d{1,2})")


def ranks(labels: list[str], date_format: str | None) -> dict[str, int]:
    """Each label's place in time. Names without a number, such as weekdays, keep their order."""
    if date_format is None and not any(map(str.isdigit, "".join(labels))):
        keys: Any = range(len(labels))
    elif date_format is None and all(map(_NUMBERED.fullmatch, labels)):
        keys = [int(_NUMBERED.fullmatch(x)[1]) for x in labels]  # type: ignore[index]
    elif date_format is None and all(map(_ISO_WEEK.fullmatch, labels)):
        keys = [tuple(map(int, _ISO_WEEK.fullmatch(x).groups())) for x in labels]  # type: ignore[union-attr]
    else:
        keys = _dates(pd.Series(labels), date_format)
    places = pd.factorize(pd.Series(keys), sort=True)[0].tolist()
    is_in_order = places in (sorted(places), sorted(places, reverse=True))
    has_years = all(re.search(r"\d{4}", x) for x in labels) or "%y" in (date_format or "")
    if not is_in_order and not has_years:  # As weeks 51, 52 and 1 are.
        raise ConfigError(
            "its periods have no years, and are out of order: sort the rows by date, or write "
            "whole dates, such as 2026-03-02"
        )
    return dict(zip(labels, places, strict=True))


def _dates(labels: pd.Series, date_format: str | None) -> pd.Series:
    def parse(**options: Any) -> pd.Series:
        try:
            return pd.to_datetime(labels, errors="coerce", utc=True, **options)
        except (ValueError, re.error) as error:
            raise ConfigError(f"--date_format cannot be used: {error}") from error

    readings = [parse(format=date_format or "mixed")]
    if date_format is None and labels.str.match(_YEAR_LAST).any():
        # pandas would swap day and month in those dates alone that need it.
        firsts, seconds = (
            x.astype(float).max() for _, x in labels.str.extract(_NUMBERED_MONTH).items()
        )
        day_first = parse(format="mixed", dayfirst=True).where(
            labels.str.match(_YEAR_LAST), readings[0]
        )
        readings = [x for x, month in ((readings[0], firsts), (day_first, seconds)) if month <= 12]
    if not readings or not readings[0].rank().equals(readings[-1].rank()):
        raise ConfigError(
            "its dates could have the day or the month first: say which with "
            "--date_format, such as %d/%m/%Y"
        )
    if len(unread := labels[readings[0].isna()]):
        raise ConfigError(
            f"{unread.iloc[0]!r} is no date: give its spelling with --date_format, or name another "
            "column with --period_column"
        )
    return readings[0]
