"""Redraws the tables and the plot of docs/results/atari_100k.md, from the scores beside it.

python -m benchmarks.atari_100k [RUNS...]

The finished runs below RUNS first join those scores, and replace any of the same seed. They must
follow the protocol. So that no run is picked, a further seed shows on the page only once it has
played a whole set of games.
"""

import re
import sys
from collections.abc import Callable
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
PAGE, SCORES = RESULTS / "atari_100k.md", RESULTS / "atari_100k.csv"
TUNING_GAMES = ["Assault", "Boxing", "DemonAttack", "Freeway", "Pong", "UpNDown"]
_HELD_OUT = "20 held out"
_PAIRS = [
    ("Swarm", "SPR (published)"),
    ("Swarm", "Swarm, Adam"),
    ("Swarm", "Swarm, quick"),
    ("Swarm", "Double"),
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
_THESIS_WINDOW = 100
_HIGHEST_DRAWN_SCORE = 2  # Beyond it, a game or two would stretch the axis.
_raw = "{:,.1f}".format


def require_protocol(run: RunFolder) -> None:
    bound = stored.bound_values(run)
    for name, value in _PROTOCOL.items():
        if bound.get(name) != value:
            raise ConfigError(f"{run.path} has {name} = {bound.get(name)}, not {value}")


def row(run: runs.Run) -> dict[str, object]:
    folder = RunFolder(run.path)
    require_protocol(folder)
    summary, window = folder.read_summary(), min(_THESIS_WINDOW, len(run.returns))
    return {
        "agent": run.agent,
        "environment": run.env_id,
        "seed": run.seed,
        "final": run.curve.iloc[-1],
        "best_100_episodes": round(statistics.best_window_mean(run.returns, window), 2),
        "episodes": len(run.returns),
        "minutes": round(run.steps / summary["steps_per_second"] / 60, 2),
        "processor": summary.get("processor"),
    }


def record(folders: list[Path]) -> None:
    found, problems = runs.load(folders, "eval_return")
    scores = pd.concat([pd.read_csv(SCORES), pd.DataFrame(map(row, found))])
    scores = scores.drop_duplicates(_KEY, keep="last").astype({"episodes": "Int64"})
    scores.sort_values(_KEY).to_csv(SCORES, index=False)
    print(*problems, f"Recorded {len(found)} finished run(s).", sep="\n", file=sys.stderr)


def raw_scores(ours: pd.DataFrame) -> pd.DataFrame:
    """A row for each game, and a column for each of our agents and each published one."""
    raw = ours.pivot_table("final", "environment", "agent")
    raw = raw[sorted(raw, key=lambda agent: (not agent.startswith("Swarm"), agent))]
    return raw.join(_beside(raw.index, "atari_100k_published.csv"))


def human_normalised(raw: pd.DataFrame) -> pd.DataFrame:
    random, human = pd.DataFrame(comparison.atari_references(raw.index))[raw.index].to_numpy()
    return raw.sub(random, axis=0).div(human - random, axis=0)


def game_sets(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The scores on each set of games, of the agents that have played all of it."""
    benchmark = scores.dropna(subset="SPR (published)")
    sets = {
        _HELD_OUT: benchmark.drop(TUNING_GAMES),
        "6 tuning": benchmark.loc[TUNING_GAMES],
        "All 26": benchmark,
        f"{len(scores) - len(benchmark)} others": scores.drop(benchmark.index),
    }
    return {name: games.dropna(axis=1) for name, games in sets.items() if len(games)}


def held_out_scores(ours: pd.DataFrame) -> pd.DataFrame:
    return game_sets(_by_game(human_normalised(raw_scores(ours))))[_HELD_OUT]


def whole_seeds(ours: pd.DataFrame) -> pd.DataFrame:
    """Each agent's first seed, and the others on each set of games that they have all played."""
    names = ours["agent"] + ", seed " + ours["seed"].astype(str)
    shown = ours["seed"] == ours.groupby("agent")["seed"].transform("min")
    for games in game_sets(_by_game(raw_scores(ours.assign(agent=names)))).values():
        shown |= names.isin(games.columns) & ours["environment"].map(_game).isin(games.index)
    return ours[shown]


def aggregated(scores: pd.DataFrame, measure: Callable[[pd.Series], str]) -> pd.DataFrame:
    columns = {name: games.apply(measure) for name, games in game_sets(scores).items()}
    return pd.DataFrame(columns, scores.columns).dropna(how="all").fillna("")


def paired(scores: pd.DataFrame, agent: str, rival: str) -> dict[str, str]:
    lead = (scores[agent] - scores[rival]).to_numpy()
    signed = "{:+.3f} ({:+.2f}, {:+.2f})".format
    return {
        "Lead of": agent,
        "Over": rival,
        "Won, tied, lost": ", ".join(str(np.sum(np.sign(lead) == x)) for x in (1, 0, -1)),
        "Interquartile mean of the lead": signed(*statistics.interquartile_mean([lead])),
        "Mean lead": signed(*statistics.mean(lead)),
        "Wilcoxon's p": f"{stats.wilcoxon(lead).pvalue:.3f}",
    }


def by_seed(ours: pd.DataFrame) -> pd.DataFrame:
    """Swarm's interquartile mean on the held-out games, with no game's seeds averaged."""
    swarm = ours[ours["agent"] == "Swarm"]
    seeds = held_out_scores(swarm.assign(agent="Seed " + swarm["seed"].astype(str)))
    seeds = seeds.filter(like="Seed")
    pooled = statistics.interquartile_mean(list(seeds.to_numpy())).value
    columns = {**seeds.apply(_interquartile_mean), f"All {seeds.size} runs": f"{pooled:.3f}"}
    return pd.DataFrame(columns, ["Swarm, 20 held out"])


def beside_the_thesis(ours: pd.DataFrame) -> pd.DataFrame:
    swarm = ours[ours["agent"] == "Swarm"].groupby("environment").mean(numeric_only=True)
    both = swarm.join(_beside(swarm.index, "atari_100k_thesis.csv")).dropna()
    columns = {
        "Thesis, 200,000 steps": both["Thesis (published)"].map(_raw),
        "Swarm, 100,000 steps": both["best_100_episodes"].map(_raw),
        "Swarm's episodes": both["episodes"].map("{:,.0f}".format),
    }
    return _by_game(pd.DataFrame(columns))


def page_tables(ours: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """By their first cell, which finds each on the page."""
    raw = raw_scores(ours)
    scores = _by_game(human_normalised(raw))
    held_out = game_sets(scores)[_HELD_OUT]
    leads = [paired(held_out, *pair) for pair in _PAIRS]
    timed = ours[ours["environment"].map(_game).isin(held_out.index)]
    minutes = timed.groupby("agent")["minutes"].agg(Least="min", Median="median", Most="max")
    return {
        "Interquartile mean": aggregated(scores, _interquartile_mean),
        "Mean, median": aggregated(scores, lambda x: f"{x.mean():.2f}, {x.median():.2f}"),
        "Over single runs": by_seed(ours),
        "Lead of": pd.DataFrame(leads).set_index("Lead of"),
        "Minutes of training": minutes.dropna().map(_raw),
        "Best mean of 100 episodes": beside_the_thesis(ours),
        "Game": _by_game(raw).map(_raw, "ignore").fillna(""),
    }


def redrawn(page: str, ours: pd.DataFrame) -> str:
    for title, table in page_tables(whole_seeds(ours)).items():
        before, after = re.split(rf"(?m)^\| {title} \|.*(?:\n\|.*)+", page)
        page = before + tables.markdown(table.rename_axis(title)) + after
    return page


def plot(ours: pd.DataFrame) -> None:
    drawn = held_out_scores(whole_seeds(ours)).drop(columns="BBF (published)")
    strata = {agent: list(drawn[[agent]].to_numpy()) for agent in drawn}
    points = comparison.performance_profiles(strata)
    profiles = pd.DataFrame(points, columns=["agent", "score", "share"])
    profiles["score"] = profiles["score"].clip(upper=_HIGHEST_DRAWN_SCORE)
    plots.profiles(profiles, list(strata), "Human-normalised score", PAGE.with_suffix(".png"))


def _beside(environments: pd.Index, file: str) -> pd.DataFrame:
    table = published.read(RESULTS / file).table
    return table.reindex(environments.map(published.game)).set_axis(environments)


def _by_game(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(index=_game)


def _game(environment: str) -> str:
    return environment.removeprefix("ALE/").removesuffix("-v5")


def _interquartile_mean(games: pd.Series) -> str:
    """With so few seeds, only games can be resampled."""
    return "{:.3f} ({:.2f}, {:.2f})".format(*statistics.interquartile_mean([games.to_numpy()]))


def main(*folders: str) -> None:
    if folders:
        record(list(map(Path, folders)))
    ours = pd.read_csv(SCORES)
    PAGE.write_text(redrawn(PAGE.read_text("utf-8"), ours), "utf-8")
    plot(ours)


if __name__ == "__main__":
    cli.run(main)
