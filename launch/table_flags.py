"""The flags that say where in a file the counts of A/B/n tests are."""

import sys
from typing import Any

from absl import flags

from pe_agents.ab_tests.reading.headers import Hints

_COLUMNS = {
    role: flags.DEFINE_string(f"{role}_column", None, f"The title of the column of {what}.")
    for role, what in {
        "trials": "trials, such as visitors; empty if each row is a user",
        "successes": "successes, such as conversions",
        "arm": "the arms' names",
        "test": "the tests' names",
        "period": "dates or periods; empty for none",
    }.items()
}
_SHEET = flags.DEFINE_string("sheet", None, "The sheet of an xlsx file.")
_DATE_FORMAT = flags.DEFINE_string("date_format", None, "As for strptime, such as %d/%m/%Y.")
_CUMULATIVE = flags.DEFINE_bool("cumulative", None, "Whether counts by date are running totals.")


def hints() -> Hints:
    columns: dict[str, Any] = {role: flag.value for role, flag in _COLUMNS.items()}
    return Hints(
        **columns, sheet=_SHEET.value, date_format=_DATE_FORMAT.value, cumulative=_CUMULATIVE.value
    )


def show(notes: list[str], at_most: int = 10) -> None:
    """On stderr, so that the output stays a table."""
    more = [f"and {len(notes) - at_most:,} more"] if len(notes) > at_most else []
    for note in [*notes[:at_most], *more]:
        print(f"note: {note}", file=sys.stderr)
