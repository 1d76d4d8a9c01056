"""Turns run folders into learning curves, scores and comparisons.

python -m launch.report runs/control --output=reports/control
"""

import sys

from absl import flags

import pe_agents
from launch import baseline_flags, cli

OUTPUT = flags.DEFINE_string("output", None, "The report's folder.", required=True)
METRIC = flags.DEFINE_string("metric", "eval_return", "A column of metrics.csv.")
PUBLISHED = flags.DEFINE_string("published", None, "A CSV file of Atari games and agents' scores.")
flags.adopt_module_key_flags(baseline_flags)


def main(*runs: str) -> None:
    options = cli.keywords(OUTPUT, METRIC, PUBLISHED)
    for warning in pe_agents.report(runs, baselines=baseline_flags.BASELINES.value, **options):
        print(f"warning: {warning}", file=sys.stderr)
    print(f"Report: {OUTPUT.value}/report.md")


if __name__ == "__main__":
    cli.run(main)
