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


def compare(runs: Sequence[Run], metric: str, theirs: published.Scores | None = None) -> Comparison:
    """`theirs` join the aggregates and profiles."""
    table = pd.DataFrame(
        {
            "agent": run.agent,
            "environment": run.environment,
            "seed": run.seed,
            "env_steps": run.steps,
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

    unfit = dict(_unfit_for_aggregates(runs, theirs))
    shared = sorted(set(table["environment"]) - unfit.keys())
    scale, bounds = _common_scale(runs, shared, references, metric)
    comparable = table.assign(score=_normalised(table, bounds))[table["environment"].isin(shared)]
    strata = {
        agent: [scores.to_numpy() for _, scores in rows.groupby("environment")["score"]]
        for agent, rows in comparable.groupby("agent")
    }
    others = {}
    if theirs is not None:
        if not shared or set(shared) - references.keys():
            raise ConfigError(
                "published scores go only beside returns on Atari games that every agent played "
                f"with their protocol: {theirs.protocol}"
            )
        rows = theirs.as_runs(shared)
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
        [*_missing_seeds(table), *_caveats(table, unfit)],
    )


def performance_profiles(strata: dict[str, list[np.ndarray]]) -> Iterator[tuple[str, float, float]]:
    """Performance profiles (Agarwal et al. 2021), in which each environment weighs the same."""
    for agent, scores in strata.items():
        levels = np.unique(np.concatenate(scores))
        shares = [1 - np.searchsorted(np.sort(x), levels, "right") / len(x) for x in scores]
        yield from ((agent, *point) for point in zip(levels, np.mean(shares, axis=0), strict=True))


def atari_references(environments: Iterable[str]) -> dict[str, tuple[float, float]]:
    """The random and the human score of each environment that is a listed Atari game."""
    table = pd.read_csv(Path(__file__).with_name("atari_scores.csv"), comment="#")
    scores = {published.game(row.game): (row.random, row.human) for row in table.itertuples()}
    games = {name: published.game(name) for name in environments if re.search(r"-v\d", name)}
    return {name: scores[game] for name, game in games.items() if game in scores}


def _unfit_for_aggregates(
    runs: Sequence[Run], theirs: published.Scores | None
) -> Iterator[tuple[str, str]]:
    """Environments, each with the reason."""
    agents, played = {run.agent for run in runs}, {(run.agent, run.environment) for run in runs}
    for run in {run.environment: run for run in runs}.values():
        if theirs and run.protocol not in (None, theirs.protocol):
            yield run.environment, f"since the published scores have {theirs.protocol}"
        elif any((agent, run.environment) not in played for agent in agents):
            yield run.environment, "which not every agent ran"
    for run in runs:
        if run.ended_by == "stop_when_solved":  # Its last score says nothing of its speed.
            yield run.environment, "where runs stop once solved"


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
    """An environment should have every seed of every agent that meets its agents anywhere."""
    # A search gives its winner other seeds than its trials, on purpose.
    for _, runs in table.groupby(table["agent"].str.fullmatch(r"winner\d+")):
        seeds = runs.groupby(_GROUP)["seed"].agg(set)
        for environment, agents in runs.groupby("environment")["agent"]:
            meeting_places = runs["environment"][runs["agent"].isin(agents)]
            peers = runs[runs["environment"].isin(meeting_places)]
            for agent in peers["agent"].unique():
                if missing := set(peers["seed"]) - seeds.get((agent, environment), set()):
                    listed = ", ".join(map(str, sorted(missing)))
                    yield f"Missing seeds: {agent} on {environment} lacks {listed}."


def _caveats(table: pd.DataFrame, unfit: dict[str, str]) -> Iterator[str]:
    for environment, rows in table.groupby("environment"):
        steps = rows["env_steps"]
        if (steps[rows["ended_by"] == "steps"] < steps.max()).any():
            span = f"{steps.min():,} to {steps.max():,}"
            yield f"Unequal budgets: agents on {environment} have {span} steps."
        if environment in unfit:
            yield f"Not in the aggregates: {environment}, {unfit[environment]}."
    seeds = table[~table["environment"].isin(unfit)].groupby(_GROUP).size()
    if seeds.max() > 1 and seeds.min() < _FEW_SEEDS:
        yield f"Few seeds: with {seeds.min()}, bootstrap intervals come out too narrow."
