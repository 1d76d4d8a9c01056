"""Redraws figure 4, 5 or 6 of Xu et al. 2024 from the runs of its sweep, and prints its table.

python -m launch.sweep --gin_file=sweeps/figure4.gin --root_dir=runs/figure4
python -m launch.figures runs/figure4 --figure=4 --output=reports/figures
"""

from pathlib import Path

from absl import flags

from launch import cli
from pe_agents import registry

FIGURE = flags.DEFINE_integer("figure", None, "4, 5 or 6.", required=True)
OUTPUT = flags.DEFINE_string("output", None, "Gets figureN.png and figureN.csv.", required=True)
GAMES = flags.DEFINE_integer("games", 100, "Test games for each horizon, in figures 5 and 6.")


def main(*runs: str) -> None:
    registry.load()
    from pe_agents.bandits import figures

    print(figures.draw(FIGURE.value, list(map(Path, runs)), Path(OUTPUT.value), GAMES.value))
    print(f"\nFigure: {OUTPUT.value}/figure{FIGURE.value}.png")


if __name__ == "__main__":
    cli.run(main)
