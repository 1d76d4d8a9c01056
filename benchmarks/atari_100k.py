"""The tables and the plot of docs/results/atari_100k.md, from the scores beside that page.

python -m benchmarks.atari_100k [RUNS...]

The finished runs below RUNS first join those scores, and replace any of the same seed. They must
follow the protocol.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from launch import cli
from pe_agents.analysis import comparison, plots, published, runs, statistics, tables
from pe_agents.config import stored
from pe_agents.errors import ConfigError
from pe_agents.runs.folder import RunFolder

RESULTS = Path(__file__).parents[1] / "docs" / "results"
SCORES = RESULTS / "atari_100k.csv"
TUNING_GAMES = ["Assault", "Boxing", "DemonAttack", "Freeway", "Pong", "UpNDown"]
_PAIRS = [
    ("Swarm", "Double, quantiles"),
    ("Swarm", "Double"),
    ("Swarm", "DrQ(ε) (published)"),
    ("Double, quantiles", "Double"),
]
_KEY = ["agent", "environment", "seed"]
_PROTOCOL = {
    "Experiment.steps": 100_000,
    "Atari.sticky_action_probability": 0,
    "Atari.max_noops": 30,
    "Atari.max_episode_frames": 108_000,
    "Evaluation.episodes": 100,
    "Evaluation.epsilon": 0.001,
}
_HIGHEST_DRAWN_SCORE = 2  # Beyond it, a game or two would stretch the axis.


def require_protocol(run: RunFolder) -> None:
    bound = stored.bound_values(run)
    for name, value in _PROTOCOL.items():
        if bound.get(name) != value:
            raise ConfigError(f"{run.path} has {name} = {bound.get(name)}, not {value}")


def record(folders: list[Path]) -> None:
    def training_minutes(run: runs.Run) -> float:
        return round(run.steps / RunFolder(run.path).read_summary()["steps_per_second"] / 60, 2)

    found, problems = runs.load(folders, "eval_return")
    for run in found:
        require_protocol(RunFolder(run.path))
    print(*problems, f"Recording {len(found)} finished run(s).", sep="\n", file=sys.stderr)
    rows = [(x.agent, x.env_id, x.seed, x.curve.iloc[-1], training_minutes(x)) for x in found]
    new = pd.DataFrame(rows, columns=[*_KEY, "final", "minutes"])
    scores = pd.concat([pd.read_csv(SCORES), new]).drop_duplicates(_KEY, keep="last")
    scores.sort_values(_KEY).to_csv(SCORES, index=False)


def human_normalised(raw: pd.DataFrame) -> pd.DataFrame:
    random, human = pd.DataFrame(comparison.atari_references(raw.index))[raw.index].to_numpy()
    return raw.sub(random, axis=0).div(human - random, axis=0)


def by_game(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(index=lambda x: x.removeprefix("ALE/").removesuffix("-v5"))


def aggregates(scores: pd.DataFrame) -> pd.DataFrame:
    """Of the agents that have all these games. With one seed, only games can be resampled."""

    def interquartile_mean(games: pd.Series) -> str:
        return "{:.3f} ({:.2f}, {:.2f})".format(*statistics.interquartile_mean([games.to_numpy()]))

    scores = scores.dropna(axis=1)
    columns = {"Mean": scores.mean(), "Median": scores.median()}
    table = pd.DataFrame(columns).map("{:.3f}".format)
    table.insert(0, "Interquartile mean", scores.apply(interquartile_mean))
    return table.rename_axis(f"{len(scores)} games")


def paired(scores: pd.DataFrame, agent: str, rival: str) -> dict[str, str]:
    """The agent's lead, on the games that both have played."""
    lead = (scores[agent] - scores[rival]).dropna().to_numpy()
    signed = "{:+.3f} ({:+.2f}, {:+.2f})".format
    return {
        "Agent": agent,
        "Against": rival,
        "Games": str(len(lead)),
        "Won, tied, lost": ", ".join(str(np.sum(np.sign(lead) == x)) for x in (1, 0, -1)),
        "Interquartile mean of the lead": signed(*statistics.interquartile_mean([lead])),
        "Mean lead": signed(*statistics.mean(lead)),
        "Wilcoxon's p": f"{stats.wilcoxon(lead).pvalue:.2f}",
    }


def main(*folders: str) -> None:
    if folders:
        record(list(map(Path, folders)))
    ours = pd.read_csv(SCORES).sort_values("agent", ascending=False)
    theirs = published.read(RESULTS / "atari_100k_published.csv")
    both = pd.concat([ours, theirs.as_runs(list(ours["environment"].unique()))])
    raw = both.pivot_table("final", "environment", "agent")[both["agent"].unique()]
    minutes = by_game(ours.pivot_table("minutes", "environment", "agent"))
    scores = by_game(human_normalised(raw))
    held_out = scores.drop(TUNING_GAMES, errors="ignore")
    leads = [paired(games, *pair) for pair in _PAIRS for games in (scores, held_out)]
    for table in (
        aggregates(scores),
        aggregates(held_out),
        pd.DataFrame(leads).set_index("Agent"),
        minutes.agg(["min", "median", "max"]).map("{:.1f}".format).rename_axis("Minutes"),
        by_game(raw).map("{:,.1f}".format, "ignore").fillna("").rename_axis("Game"),
    ):
        print(tables.markdown(table), end="\n\n")

    drawn = scores.dropna(axis=1).drop(columns="BBF (published)")
    strata = {agent: list(drawn[[agent]].to_numpy()) for agent in drawn}
    points = comparison.performance_profiles(strata)
    profiles = pd.DataFrame(points, columns=["agent", "score", "share"])
    profiles["score"] = profiles["score"].clip(upper=_HIGHEST_DRAWN_SCORE)
    plots.profiles(profiles, list(strata), "Human-normalised score", RESULTS / "atari_100k.png")


if __name__ == "__main__":
    cli.run(main)
