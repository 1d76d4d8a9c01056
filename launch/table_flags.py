"""The flags that say where in a file the counts of A/B/n tests are."""

import sys

from absl import flags

from pe_agents.ab_tests.reading.headers import Hints

_COLUMNS = {
    role: flags.DEFINE_string(f"{role}_column", None, f"The title of the column of {what}.")
    for role, what in {
        "trials": "trials, such as visitors",
        "successes": "successes, such as conversions",
        "arm": "the arms' names",
        "test": "the tests' names",
    }.items()
}
_SHEET = flags.DEFINE_string("sheet", None, "The sheet of an xlsx file.")


def hints() -> Hints:
    trials, successes, arm, test = (flag.value for flag in _COLUMNS.values())
    return Hints(trials, successes, arm, test, _SHEET.value)


def show(notes: list[str], at_most: int = 10) -> None:
    """On stderr, so that the output stays a table."""
    more = [f"and {len(notes) - at_most:,} more"] if len(notes) > at_most else []
    for note in [*notes[:at_most], *more]:
        print(f"note: {note}", file=sys.stderr)
