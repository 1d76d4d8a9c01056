"""Putting periods in order, however they are spelled."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pe_agents.ab_tests.reading.headers import Header
from pe_agents.errors import ConfigError

_NUMBERED = r"(?i)^(?:day|week|wk|w|period|batch|month|d|p)?\W*(\d{1,7})$"
_ISO_WEEK = r"(?i)^(\d{4})-?W(\d{1,2})$"
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+"
_DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})(\2|\.?$)"
_NO_YEAR = r"(?i)[a-z]+\W*\d\d?(st|nd|rd|th)?|\d\d?\W*[a-z]+\.?|\d\d?[./-]\d\d?\.?"
_IN_A_YEAR = {r"(?i)\bw(ee)?k|\bw\W*\d": 52, "(?i)month": 12}


def ranks(labels: list[str], header: Header) -> dict[str, int]:
    """Each label's place in time. Names without a number, such as weekdays, keep their order."""
    hints, date_format = header.hints, header.hints.date_format
    if date_format and "trials" not in header.columns:  # Users' times have become days.
        date_format = re.sub(r"[T ,]+%[HIX].*", "", date_format)
    try:
        keys = _keys(pd.Series(labels), header.titles["period"], date_format)
    except ConfigError:
        if hints.period != "" and not (hints.are_borrowed and hints.date_format):
            raise
        keys = range(len(labels))  # Their order will not matter.
    places = pd.factorize(pd.Series(keys), sort=True)[0].tolist()
    is_in_order = places in (sorted(places), sorted(places, reverse=True))
    has_years = all(re.search(r"\d{4}", x) for x in labels) or "%y" in (hints.date_format or "")
    if not is_in_order and not has_years and hints.period != "":
        raise ConfigError(
            "its periods have no years, and are out of order: sort the rows by date, or write "
            "whole dates, such as 2026-03-02"
        )
    return dict(zip(labels, places, strict=True))


def _keys(labels: pd.Series, title: str, date_format: str | None) -> Any:
    if date_format is not None:
        return _dates(labels, [_parsed(labels, format=date_format)])
    if not labels.str.contains(r"\d").any():
        return range(len(labels))
    if labels.str.match(_ISO_WEEK).all():
        return labels.str.extract(_ISO_WEEK).astype(int) @ [100, 1]
    if labels.str.match(_NUMBERED).all():
        units = (n for unit, n in _IN_A_YEAR.items() if re.search(unit, f"{title} {labels[0]}"))
        return _past_new_year(labels.str.extract(_NUMBERED)[0].astype(int), next(units, np.inf))

    texts = labels.str.replace(_WEEKDAY, "", regex=True)
    firsts, _, seconds, _ = (x for _, x in texts.str.extract(_DAY_AND_MONTH).items())
    if has_no_years := texts.str.fullmatch(_NO_YEAR).all():
        texts = texts.str.replace(r"\W+", "/", regex=True).str.rstrip("/") + "/2000"  # A leap year.
    # pandas would swap day and month in those dates alone that need it, and in ISO dates too.
    usual = _parsed(texts, format="mixed")
    swapped = _parsed(texts[firsts.notna()], format="mixed", dayfirst=True).combine_first(usual)
    months = (x.astype(float).max() for x in (firsts, seconds))
    readings = [x for x, month in zip((usual, swapped), months, strict=True) if not month > 12]
    if has_no_years:
        return _dates(labels, [_past_new_year(x.dt.dayofyear, 366) for x in readings])
    weekdays = labels.str.extract(_WEEKDAY)[0].str.title()
    fitting = [x for x in readings if (x.dt.day_name().str[:3] == weekdays).all()]
    return _dates(labels, fitting or readings)


def _parsed(texts: pd.Series, **options: Any) -> pd.Series:
    try:
        return pd.to_datetime(texts, errors="coerce", utc=True, **options)
    except (ValueError, re.error) as error:
        raise ConfigError(f"--date_format cannot be used: {error}") from error


def _dates(labels: pd.Series, readings: list[pd.Series]) -> pd.Series:
    if not readings or not readings[0].rank().equals(readings[-1].rank()):
        raise ConfigError(
            "its dates could have the day or the month first: say which with "
            "--date_format, such as %d/%m/%Y"
        )
    if len(unread := labels[readings[0].isna()]):
        raise ConfigError(f"{unread.iloc[0]!r} is no date: give its spelling with --date_format")
    return readings[0]


def _past_new_year(numbers: pd.Series, year: float) -> pd.Series:
    """Weeks 52 and 1 are a week apart, and not most of a year."""
    ordered = numbers.sort_values()
    after_gap = ordered[ordered.diff() > year / 2].min()
    return numbers.mask(numbers < after_gap, numbers + year + 1)
