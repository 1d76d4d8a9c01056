"""Reading run folders."""

import dataclasses
import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pe_agents.errors import ConfigError, one_line, suggestion
from pe_agents.runs import logs
from pe_agents.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True)
class Run:
    path: Path
    agent: str
    environment: str
    environment_settings: dict[str, str]
    seed: int
    steps: int  # Where `curve` ends.
    finished: bool
    ended_by: str  # The setting of `Experiment` that limits the run.
    curve: pd.Series  # The metric, by environment steps.
    returns: np.ndarray  # Of the training episodes, in order.
    solved: bool | None  # None if the task has no goal.
    episodes_to_solve: int  # Or else all that were played.


def load(paths: Sequence[Path], metric: str) -> tuple[list[Run], list[str]]:
    """The runs at or below `paths`, and the problem with each that had to be left out."""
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
    identity, count = Counter((r.agent, r.environment, r.seed) for r in runs).most_common(1)[0]
    if count > 1:
        first, second, *_ = (r.path for r in runs if (r.agent, r.environment, r.seed) == identity)
        raise ConfigError(
            f"{first} and {second} have the same name, environment and seed: leave one out, "
            'or change its "name" in summary.json'
        )
    runs.sort(key=lambda run: (run.agent, run.environment, run.seed))
    return runs, problems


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
    damage = logs.damage(folder, summary) if summary["finished"] else {}
    curve = _column(folder.metrics, metric, summary["finished"]).dropna()
    if folder.metrics in damage:
        raise ConfigError(damage[folder.metrics])
    if curve.empty or curve.index[-1] == 0:
        raise ConfigError(f"{folder.path} has logged no {metric} since training began")
    if folder.episodes in damage:
        problems.append(f"the episodes of a run, since {damage[folder.episodes]}")
        returns = np.empty(0)
    else:
        returns = _column(folder.episodes, "return", summary["finished"]).to_numpy()
    episodes_to_solve = summary.get("episodes_to_solve")
    return Run(
        folder.path,
        str(summary["name"]),
        str(summary["environment"]),
        summary.get("environment_settings", {}),
        summary["seed"],
        int(curve.index[-1]),
        summary["finished"],
        summary.get("ended_by") or "steps",
        curve,
        returns,
        episodes_to_solve is not None if "episodes_to_solve" in summary else None,
        episodes_to_solve or len(returns) or summary.get("episodes", 0),
    )


def _column(path: Path, name: str, is_whole: bool) -> pd.Series:
    try:
        text = path.read_text(encoding="utf-8-sig")
        # A live or killed run may be in the middle of a line.
        table = pd.read_csv(io.StringIO(text if is_whole else text[: text.rfind("\n") + 1]))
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
