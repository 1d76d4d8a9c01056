"""Replays past A/B/n tests under our policy and its rivals.

python -m launch.backtest --history=past_tests.csv
"""

from pathlib import Path

from absl import flags

from launch import cli, table_flags
from pe_agents.ab_tests import reading
from pe_agents.errors import writing_to

HISTORY = flags.DEFINE_string(
    "history", None, "CSV, TSV or xlsx: each arm's test, trials and successes.", required=True
)
BATCHES = flags.DEFINE_integer("batches", 20, "The equal batches that each test is spent in.")
REPEATS = flags.DEFINE_integer("repeats", None, "Plays of each test. Default: 10,000 in all.")
SEED = flags.DEFINE_integer("seed", 0, "Picks the outcomes.")
OBSERVED = flags.DEFINE_bool("observed_rates", False, "Take them as true, which is flattering.")
OUTPUT = flags.DEFINE_string("output", "reports/backtest", "The folder for the plot and table.")
flags.adopt_module_key_flags(table_flags)


def main() -> None:
    from pe_agents.ab_tests import backtest, history

    past = reading.read_history(Path(HISTORY.value), table_flags.hints())
    tests, notes = history.usable(past.tests, table_flags.STEADY.value)
    table_flags.show(
        [
            reading.columns_note(past.columns),
            *backtest.cautions(tests, BATCHES.value),
            *notes,
            *past.notes,
        ]
    )
    output = Path(OUTPUT.value)
    won = backtest.replay(tests, BATCHES.value, REPEATS.value, SEED.value, OBSERVED.value)
    print(backtest.render(won), backtest.basis(tests, OBSERVED.value), sep="\n\n")
    with writing_to(output):
        backtest.save(won, output)
    print(f"\nPlot: {output / backtest.PLOT}")


if __name__ == "__main__":
    cli.run(main)
