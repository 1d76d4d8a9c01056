"""Splits the next batch of an A/B/n test among its arms, from their counts so far.

python -m launch.allocate --counts=counts.csv --remaining=40000 --batch=5000
"""

import dataclasses
from pathlib import Path

from absl import flags

from launch import cli, table_flags
from pe_agents.ab_tests import fit_prior, reading
from pe_agents.ab_tests.reading import numerals

COUNTS = flags.DEFINE_string(
    "counts", None, "CSV, TSV or xlsx: each arm's name, trials and successes.", required=True
)
REMAINING = flags.DEFINE_string(
    "remaining", None, "The trials left in the budget, this batch included.", required=True
)
BATCH = flags.DEFINE_string("batch", None, "The trials to give out now.", required=True)
MIN_SHARE = flags.DEFINE_float("min_share", 0, "The least share for any arm, such as 0.05.")
HISTORY = flags.DEFINE_string("history", None, "A file of past tests, to fit the prior to.")
FORMAT = flags.DEFINE_enum("format", "table", ["table", "csv", "json"], "The output's form.")
flags.adopt_module_key_flags(table_flags)


def main() -> None:
    from pe_agents.ab_tests import advice

    sizes = [(f"--{flag.name}", flag.value) for flag in (REMAINING, BATCH)]
    remaining, batch = (numerals.count(*size) for size in sizes)
    hints, prior = table_flags.hints(), None
    test = reading.read_counts(Path(COUNTS.value), dataclasses.replace(hints, test=None))
    test.notes.extend(numerals.dot_notes(sizes))
    if HISTORY.value is not None:
        history = reading.read_history(
            Path(HISTORY.value), dataclasses.replace(hints, sheet=None, are_optional=True)
        )
        prior = fit_prior(history.tests.values())
        test.notes.extend(f"{HISTORY.value}: {note}" for note in history.notes)
    result = advice.advise(test, remaining, batch, MIN_SHARE.value, prior)
    print(advice.FORMATS[FORMAT.value](result))
    table_flags.show(result.notes)


if __name__ == "__main__":
    cli.run(main)
