"""The flags that say where in a file the counts of A/B/n tests are."""

import sys
from typing import Any

from absl import flags

from launch import cli
from pe_agents.ab_tests.reading.headers import Hints

_COLUMNS = {
    role: flags.DEFINE_string(f"{role}_column", None, f"The title of the column of {what}.")
    for role, what in {
        "trials": "trials, such as visitors; empty if each row is a user",
        "successes": "successes, such as conversions",
        "arm": "the arms' names",
        "test": "the tests' names",
        "period": "dates or periods; empty to sum over them",
        "user": "the users' ids, which must not repeat; empty for none",
    }.items()
}
_OPTIONS = (
    flags.DEFINE_string("sheet", None, "The sheet of an xlsx file."),
    flags.DEFINE_string("date_format", None, "As for strptime, such as %d/%m/%Y."),
    flags.DEFINE_bool("cumulative", None, "Whether counts by date are running totals."),
    flags.DEFINE_bool("sum_segments", False, "Sum rows that are split by country or the like."),
)
STEADY = flags.DEFINE_bool(
    "steady", False, "The rates, or the split, never changed: compare totals of unequal traffic."
)


def hints(**changes: Any) -> Hints:
    given = {role: x.value for role, x in _COLUMNS.items()} | cli.keywords(*_OPTIONS)
    return Hints(**given | changes)


def show(notes: list[str], at_most: int = 10) -> None:
    """On stderr, so that the output stays a table."""
    more = [f"and {len(notes) - at_most:,} more"] if len(notes) > at_most else []
    for note in [*notes[:at_most], *more]:
        print(f"note: {note}", file=sys.stderr)
