"""Says what an A/B/n test's counts show and whether to stop, and splits its next batch.

python -m launch.allocate --counts=counts.csv --remaining=40000 --batch=5000
python -m launch.allocate --counts=daily.csv --control=A --max_loss=0.0001 --report=test.html
"""

import dataclasses
from pathlib import Path
from typing import Any

from absl import flags

from launch import cli, table_flags
from pe_agents import ConfigError
from pe_agents.ab_tests import fit_prior, reading
from pe_agents.ab_tests.reading import numerals

COUNTS = flags.DEFINE_string(
    "counts", None, "CSV, TSV or xlsx of counts or of users; - is standard input.", required=True
)
TEST = flags.DEFINE_string("test", None, "The experiment to read, if the file has several.")
REMAINING = flags.DEFINE_string("remaining", None, "The trials left, this batch included.")
BATCH = flags.DEFINE_string("batch", None, "The trials to give out now.")
CONTROL = flags.DEFINE_string("control", None, "The arm to measure lifts against.")
CONTROL_SHARE = flags.DEFINE_float("control_share", 0, "The control's least share.")
PENDING = flags.DEFINE_integer("pending", 0, "The latest periods that still await conversions.")
MAX_LOSS = flags.DEFINE_float(
    "max_loss", None, "Stop at this expected loss of rate, such as 0.0001."
)
REPORT = flags.DEFINE_string("report", None, "An HTML file to write.")
MIN_SHARE = flags.DEFINE_float("min_share", 0, "The least share for any arm, such as 0.05.")
HISTORY = flags.DEFINE_string("history", None, "A file of past tests, to fit the prior to.")
FORMAT = flags.DEFINE_enum("format", "table", ["table", "csv", "json"], "The output's form.")
flags.adopt_module_key_flags(table_flags)


def main() -> None:
    from pe_agents.ab_tests import advice, rendering

    sizes = [(f"--{x.name}", x.value) for x in (REMAINING, BATCH) if x.value is not None]
    if len(sizes) == 1:
        raise ConfigError("--remaining and --batch go together: give both, or neither")
    remaining, batch = [numerals.count(*size) for size in sizes] or (None, None)
    hints, prior = table_flags.hints(), None
    # Without --test, the title may be meant for the history alone.
    own = dataclasses.replace(hints, test=None) if HISTORY.value and not TEST.value else hints
    test = reading.read_counts(Path(COUNTS.value), own, TEST.value)
    test.notes.extend(numerals.dot_notes(sizes))
    if HISTORY.value is not None:
        history = reading.read_history(
            Path(HISTORY.value), dataclasses.replace(hints, sheet=None, are_optional=True)
        )
        prior = fit_prior(history.tests.values())
        notes = [reading.columns_note(history.columns), *history.notes]
        test.notes.extend(f"{HISTORY.value}: {note}" for note in notes)
    flagged = (MIN_SHARE, CONTROL, CONTROL_SHARE, PENDING, MAX_LOSS)
    options: dict[str, Any] = {flag.name: flag.value for flag in flagged}
    question = advice.Question(remaining, batch, **options, prior=prior)
    result = advice.advise(test, question)
    if REPORT.value is not None:
        from pe_agents.ab_tests import page

        page.write(result, Path(REPORT.value))
    print(rendering.FORMATS[FORMAT.value](result))
    table_flags.show(result.notes)


if __name__ == "__main__":
    cli.run(main)
