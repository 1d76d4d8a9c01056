"""The numbers of a report, as tidy tables."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pe_agents.analysis import published, statistics
from pe_agents.analysis.runs import Run
from pe_agents.errors import ConfigError

_GROUP = ["agent", "environment"]
_FEW_SEEDS = 5


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Every table but `runs` and `profiles` has the columns `value`, `low` and `high`."""

    metric: str
    scale: str  # What the scores behind `aggregates` are.
    runs: pd.DataFrame  # agent, environment, seed
    curves: pd.DataFrame  # agent, environment, env_steps
    scores: pd.DataFrame  # agent, environment, measure
    aggregates: pd.DataFrame  # agent
    improvement: pd.DataFrame  # agent, over
    profiles: pd.DataFrame  # agent, score, and the share of runs above it
    warnings: list[str]

    @property
    def runs_with_goal(self) -> pd.DataFrame:
        return self.runs.dropna(subset="solved")


def compare(runs: Sequence[Run], metric: str, theirs: pd.DataFrame | None = None) -> Comparison:
    """`theirs` are published scores, which join the aggregates and profiles."""
    table = pd.DataFrame(
        {
            "agent": run.agent,
            "environment": run.environment,
            "seed": run.seed,
            "env_steps": run.steps,
            "finished": run.finished,
            "ended_by": run.ended_by,
            "final": run.curve.iloc[-1],
            "best_100_episodes": statistics.best_window_mean(run.returns),
            "solved": run.solved,
            "episodes_to_solve": np.nan if run.solved is None else run.episodes_to_solve,
        }
        for run in runs
    )
    references = atari_references(table["environment"]) if metric.endswith("_return") else {}
    table["human_normalised"] = _normalised(table, references)

    present = table.groupby("environment")["agent"].nunique()
    complete = present.index[present == table["agent"].nunique()]
    # On these environments, a last score says nothing of how fast a run got there.
    stopped_early = set(table["environment"][table["ended_by"] == "stop_when_solved"])
    shared = [name for name in complete if name not in stopped_early]
    scale, bounds = _common_scale(runs, shared, references, metric)
    comparable = table.assign(score=_normalised(table, bounds))[table["environment"].isin(shared)]
    strata = {
        agent: [scores.to_numpy() for _, scores in rows.groupby("environment")["score"]]
        for agent, rows in comparable.groupby("agent")
    }
    others = {}
    if theirs is not None:
        if not shared or set(shared) - references.keys():
            raise ConfigError("published scores go only beside returns on Atari games")
        rows = published.as_runs(theirs, shared)
        by_agent = _normalised(rows, bounds).groupby(rows["agent"])
        others = {agent: list(scores.to_numpy()[:, None]) for agent, scores in by_agent}
    estimate, everyone = list(statistics.Estimate._fields), strata | others
    aggregates = [(agent, *statistics.interquartile_mean(x)) for agent, x in everyone.items()]
    improvement = []
    for a, b in itertools.combinations(strata, 2):
        chance, low, high = statistics.probability_of_improvement(strata[a], strata[b])
        improvement += [(a, b, chance, low, high), (b, a, 1 - chance, 1 - high, 1 - low)]
    return Comparison(
        metric,
        scale,
        table,
        curves(runs),
        pd.DataFrame(_scores(table), columns=[*_GROUP, "measure", "seeds", *estimate]),
        pd.DataFrame(aggregates, columns=["agent", *estimate]),
        pd.DataFrame(sorted(improvement), columns=["agent", "over", *estimate]),
        pd.DataFrame(performance_profiles(everyone), columns=["agent", "score", "share"]),
        [*_different_tasks(runs), *_missing_seeds(table), *_caveats(table, shared, stopped_early)],
    )


def performance_profiles(strata: dict[str, list[np.ndarray]]) -> Iterator[tuple[str, float, float]]:
    """Performance profiles (Agarwal et al. 2021), in which each environment weighs the same."""
    for agent, scores in strata.items():
        levels = np.unique(np.concatenate(scores))
        shares = [1 - np.searchsorted(np.sort(x), levels, "right") / len(x) for x in scores]
        yield from ((agent, *point) for point in zip(levels, np.mean(shares, axis=0), strict=True))


def atari_references(environments: Iterable[str]) -> dict[str, tuple[float, float]]:
    """The random and the human score of each environment that is a listed Atari game."""
    games = pd.read_csv(Path(__file__).with_name("atari_scores.csv"), comment="#")
    scores = {g.game.title().replace("_", ""): (g.random, g.human) for g in games.itertuples()}
    ids = (re.fullmatch(r"(?:ALE/)?(\w+?)(?:NoFrameskip)?-v\d", name) for name in environments)
    return {match[0]: scores[match[1]] for match in ids if match and match[1] in scores}


def _common_scale(
    runs: Sequence[Run], shared: list[str], references: dict[str, tuple[float, float]], metric: str
) -> tuple[str, dict[str, tuple[float, float]]]:
    """A name for the scale on which environments are pooled, and their 0 and 1 on it."""
    others = [name for name in shared if name not in references]
    if not others:
        return f"human-normalised {metric}", references
    if len(shared) == 1:
        return metric, {shared[0]: (0, 1)}
    bounds = dict(references)
    for name in others:
        values = pd.concat(run.curve for run in runs if run.environment == name)
        bounds[name] = (values.min(), values.max() if values.nunique() > 1 else values.min() + 1)
    mixed = " (Atari: human-normalised)" if len(others) < len(shared) else ""
    return f"min–max normalised {metric}{mixed}", bounds


def _normalised(table: pd.DataFrame, bounds: dict[str, tuple[float, float]]) -> pd.Series:
    zero, one = np.transpose([bounds.get(name, (np.nan, np.nan)) for name in table["environment"]])
    return (table["final"] - zero) / (one - zero)


def curves(runs: Sequence[Run]) -> pd.DataFrame:
    """Means over seeds. A seed counts from its first logged value to its last.

    One that stopped because it had solved its task counts with that value from then on.
    """
    tables = []
    for group, members in itertools.groupby(runs, lambda run: (run.agent, run.environment)):
        seeds = list(members)
        values = pd.concat([run.curve for run in seeds], axis=1, ignore_index=True).sort_index()
        values = values.interpolate("index", limit_area="inside")
        solved = [index for index, run in enumerate(seeds) if run.ended_by == "stop_when_solved"]
        values[solved] = values[solved].ffill()
        mean, count = values.mean(axis=1), values.count(axis=1)
        error = statistics.half_width(values.std(axis=1), count)
        columns = {"seeds": count, "value": mean, "low": mean - error, "high": mean + error}
        columns |= {"min": values.min(axis=1), "max": values.max(axis=1)}
        names = dict(zip(_GROUP, group, strict=True))
        tables.append(pd.DataFrame({**names, "env_steps": values.index, **columns}))
    return pd.concat(tables, ignore_index=True)


def _scores(table: pd.DataFrame) -> Iterator[tuple]:
    for measure in ("final", "human_normalised", "best_100_episodes", "episodes_to_solve"):
        for group, values in table.dropna(subset=measure).groupby(_GROUP)[measure]:
            value, low, high = statistics.mean(values.to_numpy())
            lowest = 1 if measure == "episodes_to_solve" else -np.inf
            yield *group, measure, len(values), value, np.maximum(low, lowest), high


def _missing_seeds(table: pd.DataFrame) -> Iterator[str]:
    """An environment should have every seed of every agent that meets its agents anywhere.

    Agents that share no seed, such as a search's trials and its winner, are not held to each other.
    """
    seeds = table.groupby(_GROUP)["seed"].agg(set)
    for environment, agents in table.groupby("environment")["agent"]:
        meeting_places = table["environment"][table["agent"].isin(agents)]
        peers = table[table["environment"].isin(meeting_places)]
        used = peers.groupby("agent")["seed"].agg(set)
        for agent, own in used.items():
            expected = set().union(*(theirs for theirs in used if theirs & own))
            if missing := expected - seeds.get((agent, environment), set()):
                listed = ", ".join(map(str, sorted(missing)))
                yield f"Missing seeds: {agent} on {environment} lacks {listed}."


def _different_tasks(runs: Sequence[Run]) -> Iterator[str]:
    settings = pd.DataFrame([run.environment_settings for run in runs])
    for environment, rows in settings.groupby(pd.Series([run.environment for run in runs])):
        if differing := [name for name in rows if rows[name].nunique() > 1]:
            yield f"Different tasks: runs on {environment} differ in {', '.join(differing)}."


def _caveats(table: pd.DataFrame, shared: list[str], stopped_early: set[str]) -> Iterator[str]:
    for run in table[~table["finished"]].itertuples():
        where = f"{run.agent} on {run.environment}, seed {run.seed}"
        yield f"Unfinished: {where}, at step {run.env_steps:,}."
    for environment, rows in table.groupby("environment"):
        steps = rows["env_steps"]
        if (steps[rows["ended_by"] == "steps"] < steps.max()).any():
            span = f"{steps.min():,} to {steps.max():,}"
            yield f"Unequal budgets: runs on {environment} have {span} steps."
        if environment in stopped_early:
            yield f"Not in the aggregates: {environment}, where runs stop once solved."
        elif shared and environment not in shared:
            yield f"Not in the aggregates: {environment}, which not every agent ran."
    if not shared and not stopped_early:
        yield "No aggregates: no environment was run by every agent."
    elif shared and 1 < (most := table.groupby(_GROUP).size().max()) < _FEW_SEEDS:
        yield f"Few seeds: with {most}, bootstrap intervals come out too narrow."
