"""Reading run folders."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pe_agents.config import gin_text
from pe_agents.errors import ConfigError, one_line, suggestion
from pe_agents.runs import logs, protocols
from pe_agents.runs.folder import RunFolder

# These change what an agent sees or what is logged, and not what a way of playing scores.
_NOT_OF_THE_TASK = {"Gymnasium.asynchronous", "Gymnasium.drop_entries", "Gymnasium.scores"}


@dataclasses.dataclass(frozen=True)
class Run:
    path: Path
    agent: str
    env_id: str
    environment: str  # The id, with what tells its task from that of other runs.
    environment_settings: dict[str, str]
    seed: int
    budget: int  # The steps that it was given.
    steps: int  # Where `curve` ends.
    ended_by: str  # The setting of `Experiment` that limits the run.
    curve: pd.Series  # The metric, by environment steps.
    returns: np.ndarray  # Of the training episodes, in order.
    solved: bool | None  # None if the task has no goal.
    episodes_to_solve: int  # Or else all that were played.

    @property
    def protocol(self) -> str | None:
        return protocols.name(self.environment_settings)


def load(paths: Sequence[Path], metric: str) -> tuple[list[Run], list[str]]:
    """The finished runs at or below `paths`, and the problem with each that was left out."""
    if not paths:
        raise ConfigError("name at least one folder of runs")
    found = {folder.resolve(): folder for path in paths for folder in _run_folders(path)}
    runs, problems = list[Run](), list[str]()
    for folder in found.values():
        try:
            runs.append(_read(RunFolder(folder), metric, problems))
        except ConfigError as error:
            problems.append(str(error))
    if not runs:
        raise ConfigError(problems[0])
    groups = defaultdict[tuple[str, str], list[Run]](list)
    for run in _with_tasks_apart(runs):
        groups[run.agent, run.environment].append(run)
    return [run for key in sorted(groups) for run in _seeds(groups[key], problems)], problems


def _with_tasks_apart(runs: Sequence[Run]) -> Iterator[Run]:
    """Runs that share an id but not its settings have played different tasks."""
    values = defaultdict[tuple[str, str], set[str]](set)
    tasks = [_task(run) for run in runs]
    for run, task in zip(runs, tasks, strict=True):
        for name, value in task.items():
            values[run.env_id, name].add(value)
    for run, task in zip(runs, tasks, strict=True):
        own = [f"{name}={x}" for name, x in task.items() if len(values[run.env_id, name]) > 1]
        details = ", ".join(filter(None, [run.protocol, *own]))
        yield dataclasses.replace(run, environment=run.env_id + f" ({details})" * bool(details))


def _task(run: Run) -> dict[str, str]:
    """What decides a score, beside the id and an Atari game's protocol."""
    task = {
        name: value
        for name, value in run.environment_settings.items()
        if name not in _NOT_OF_THE_TASK and not name.startswith("Atari.")
    }
    task.setdefault("env/python_object.checksum", "none")  # Made from its id alone.
    if task.get("Gymnasium.wrappers", "[]") != "[]":  # Earlier releases scored wrapped rewards.
        task.setdefault("Gymnasium.raw_return", "False")
    return task | {"evaluation": _own_evaluation(RunFolder(run.path)) or "as in training"}


def _own_evaluation(folder: RunFolder) -> str | None:
    """The environment that scored the run and the bindings of its scope, if it had another."""
    text = gin_text.read(folder.config) if folder.config.exists() else ""
    if "Evaluation.environment = None" in text:  # Parsing each config would slow a large report.
        return None
    with gin_text.explaining_errors(str(folder.config)):
        bound = gin_text.values_in(text)
    source = bound.get("Evaluation.environment") or ""
    scope = source.removeprefix("@").rpartition("/")[0]
    scoped = [f"{name}={x!r}" for name, x in bound.items() if name.startswith(f"{scope}/")]
    return " ".join([source, *scoped])


def _seeds(runs: Sequence[Run], problems: list[str]) -> list[Run]:
    """Of one agent on one task. A mean over seeds needs them all to be of one length."""
    by_seed = dict[int, Run]()
    for run in runs:
        if (first := by_seed.setdefault(run.seed, run)) is not run:
            raise ConfigError(
                f"{first.path} and {run.path} have the same name, environment and seed: leave one "
                'out, or change its "name" in summary.json'
            )
    longest = max(run.budget for run in runs)
    short = {run.seed: run for run in runs if run.budget < longest and run.ended_by == "steps"}
    for run in short.values():
        problems.append(f"{run.path} has {run.budget:,} steps, where another seed has {longest:,}")
    return [run for _, run in sorted(by_seed.items()) if run.seed not in short]


def _run_folders(root: Path) -> Iterator[Path]:
    visited, is_empty = set(), True
    for folder, subfolders, _ in os.walk(root, followlinks=True):
        path = Path(folder)
        subfolders.sort()
        if path.resolve() in visited:
            subfolders.clear()
        elif RunFolder(path).exists():
            subfolders.clear()
            is_empty = False
            yield path
        visited.add(path.resolve())
    if is_empty and not (root.is_file() and root.suffix == ".log"):  # A sweep's, from a glob.
        raise ConfigError(f"there is no run folder in {root}")


def _read(folder: RunFolder, metric: str, problems: list[str]) -> Run:
    """A run whose episodes are lost still has its curve."""
    summary = folder.read_summary()
    if not summary["finished"]:
        who = f"{summary['name']} on {summary['environment']}, seed {summary['seed']}"
        raise ConfigError(f"{folder.path} ({who}) is unfinished, at step {summary['env_steps']:,}")
    damage, curve = logs.damage(folder, summary), _column(folder.metrics, metric).dropna()
    if folder.metrics in damage:
        raise ConfigError(damage[folder.metrics])
    if curve.empty or curve.index[-1] == 0:
        raise ConfigError(f"{folder.path} has logged no {metric} since training began")
    if folder.episodes in damage:
        problems.append(f"the episodes of a run, since {damage[folder.episodes]}")
        returns = np.empty(0)
    else:
        returns = _column(folder.episodes, "return").to_numpy()
    episodes_to_solve = summary.get("episodes_to_solve")
    return Run(
        path=folder.path,
        agent=str(summary["name"]),
        env_id=summary["environment"],
        environment=summary["environment"],
        environment_settings=summary.get("environment_settings", {}),
        seed=summary["seed"],
        budget=summary["steps"],
        steps=int(curve.index[-1]),
        ended_by=summary.get("ended_by") or "steps",
        curve=curve,
        returns=returns,
        solved=episodes_to_solve is not None if "episodes_to_solve" in summary else None,
        episodes_to_solve=episodes_to_solve or len(returns) or summary.get("episodes", 0),
    )


def _column(path: Path, name: str) -> pd.Series:
    try:
        table = pd.read_csv(path, encoding="utf-8-sig")
        for column in ("env_steps", name):
            if column not in table:
                raise ConfigError(f"it has no column {column}{suggestion(column, table.columns)}")
        table = table.dropna(how="all")
        steps = table["env_steps"].astype(np.int64)
        if not steps.is_monotonic_increasing or (steps != table["env_steps"]).any():
            raise ConfigError("its env_steps are not whole numbers in rising order")
        return pd.Series(table[name].to_numpy(float), steps)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot use {path}: {one_line(error)}") from error
