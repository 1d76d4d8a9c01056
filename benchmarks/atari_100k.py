"""The tables and the plot of docs/results/atari_100k.md, from the scores beside that page.

python -m benchmarks.atari_100k [RUNS...]

The finished runs below RUNS first join those scores, and replace any of the same seed.
"""

from pathlib import Path

import pandas as pd

from launch import cli
from pe_agents.analysis import comparison, plots, published, runs, statistics, tables

RESULTS = Path(__file__).parents[1] / "docs" / "results"
SCORES = RESULTS / "atari_100k.csv"
TUNING_GAMES = [
    f"ALE/{game}-v5" for game in ("Assault", "Boxing", "DemonAttack", "Pong", "UpNDown")
]
_KEY = ["agent", "environment", "seed"]


def record(folders: list[Path]) -> None:
    found, _ = runs.load(folders, "eval_return")
    rows = [(x.agent, x.environment, x.seed, x.curve.iloc[-1]) for x in found if x.finished]
    scores = pd.concat([pd.read_csv(SCORES), pd.DataFrame(rows, columns=[*_KEY, "final"])])
    scores.drop_duplicates(_KEY, keep="last").sort_values(_KEY).to_csv(SCORES, index=False)


def human_normalised(raw: pd.DataFrame) -> pd.DataFrame:
    random, human = pd.DataFrame(comparison.atari_references(raw.index)).to_numpy()
    return raw.sub(random, axis=0).div(human - random, axis=0)


def aggregates(scores: pd.DataFrame) -> pd.DataFrame:
    """The interval resamples games, since one seed a game leaves no runs to resample."""

    def interquartile_mean(games: pd.Series) -> str:
        return "{:.3f} ({:.2f}, {:.2f})".format(*statistics.interquartile_mean([games.to_numpy()]))

    columns = {"Mean": scores.mean(), "Median": scores.median()}
    table = pd.DataFrame(columns).map("{:.3f}".format)
    table.insert(0, "Interquartile mean", scores.apply(interquartile_mean))
    return table.rename_axis(f"{len(scores)} games")


def main(*folders: str) -> None:
    if folders:
        record(list(map(Path, folders)))
    ours = pd.read_csv(SCORES)
    theirs = published.read(RESULTS / "atari_100k_published.csv")
    both = pd.concat([ours, published.as_runs(theirs, list(ours["environment"].unique()))])
    raw = both.pivot_table("final", "environment", "agent")[both["agent"].unique()].dropna()
    scores = human_normalised(raw)
    by_game = raw.map("{:,.1f}".format).rename(index=lambda x: x[len("ALE/") : -len("-v5")])
    held_out = scores.drop(TUNING_GAMES, errors="ignore")
    for table in (aggregates(scores), aggregates(held_out), by_game.rename_axis("Game")):
        print(tables.markdown(table), end="\n\n")

    strata = {agent: list(scores[[agent]].to_numpy()) for agent in scores if "BBF" not in agent}
    points = comparison.performance_profiles(strata)
    profiles = pd.DataFrame(points, columns=["agent", "score", "share"])
    plots.profiles(profiles, list(strata), "Human-normalised score", RESULTS / "atari_100k.png")


if __name__ == "__main__":
    cli.run(main)
