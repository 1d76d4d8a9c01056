"""Says what an A/B/n test's counts show and whether to stop, and splits its next batch.

python -m launch.allocate --counts=counts.csv --remaining=40000 --batch=5000
python -m launch.allocate --counts=daily.csv --control=A --max_loss=0.0001 --report=test.html
"""

from pathlib import Path

from absl import flags

from launch import cli, table_flags
from pe_agents import ConfigError
from pe_agents.ab_tests import Prior, history, priors, reading
from pe_agents.ab_tests.reading import numerals
from pe_agents.errors import blaming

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
    "max_loss", None, "Stop at this expected loss: of rate, such as 0.0001, or of mean amount."
)
AMOUNT = flags.DEFINE_string(
    "amount_column", None, "The title of a column of each user's amount, such as revenue."
)
DECIMAL = flags.DEFINE_enum("decimal", None, [".", ","], "The amounts' decimal mark.")
LOWER_IS_BETTER = flags.DEFINE_bool("lower_is_better", False, "As it is for bounces or costs.")
PLANNED_SHARES = flags.DEFINE_string(
    "planned_shares", None, "The split to check the traffic against: equal, or as in A=90,B=10."
)
REPORT = flags.DEFINE_string("report", None, "An HTML file to write.")
MIN_SHARE = flags.DEFINE_float("min_share", 0, "The least share for any arm, such as 0.05.")
HISTORY = flags.DEFINE_string("history", None, "A file of past tests, to fit the prior to.")
HISTORY_CUMULATIVE = flags.DEFINE_bool("history_cumulative", None, "--cumulative, for the history.")
FORMAT = flags.DEFINE_enum("format", "table", ["table", "csv", "json"], "The output's form.")
flags.adopt_module_key_flags(table_flags)


def main() -> None:
    from pe_agents.ab_tests import advice, rendering

    sizes = [(f"--{x.name}", x.value) for x in (REMAINING, BATCH) if x.value is not None]
    if len(sizes) == 1:
        raise ConfigError("--remaining and --batch go together: give both, or neither")
    remaining, batch = [numerals.count(*size) for size in sizes] or (None, None)
    if AMOUNT.value and table_flags.hints().successes:
        raise ConfigError("--amount_column and --successes_column each name the outcome: give one")
    # Without --test, the title may be meant for the history alone.
    own = {"test": None} if HISTORY.value and not TEST.value else {}
    hints = table_flags.hints(amount=AMOUNT.value, decimal=DECIMAL.value, **own)
    test = reading.read_counts(Path(COUNTS.value), hints, TEST.value)
    test.notes.extend(numerals.dot_notes(sizes))
    prior = None if HISTORY.value is None else _prior(Path(HISTORY.value), test.notes)
    flagged = (MIN_SHARE, CONTROL, CONTROL_SHARE, PENDING, MAX_LOSS, LOWER_IS_BETTER)
    options = cli.keywords(*flagged, PLANNED_SHARES, table_flags.STEADY)
    result = advice.advise(test, advice.Question(remaining, batch, **options, prior=prior))
    if REPORT.value is not None:
        from pe_agents.ab_tests import page

        page.write(result, Path(REPORT.value))
    print(rendering.FORMATS[FORMAT.value](result))
    is_unsaid = FORMAT.value == "csv" and result.decision.withheld
    table_flags.show([rendering.verdict(result), *result.notes] if is_unsaid else result.notes)


def _prior(path: Path, notes: list[str]) -> Prior:
    hints = table_flags.hints(sheet=None, cumulative=HISTORY_CUMULATIVE.value, are_borrowed=True)
    past = reading.read_history(path, hints)
    with blaming(str(path)):
        tests, left_out = history.usable(past.tests, table_flags.STEADY.value)
        own = [reading.columns_note(past.columns), *left_out, *past.notes]
        notes += (f"{path}: {note}" for note in own)
        return priors.fitted_to([test.counts for test in tests])


if __name__ == "__main__":
    cli.run(main)
