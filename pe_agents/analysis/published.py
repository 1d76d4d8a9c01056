"""Other people's Atari scores, to stand beside a report's own."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pe_agents.errors import ConfigError, one_line


def read(path: Path) -> pd.DataFrame:
    """Raw scores, with a row for each game and a column for each agent."""
    try:
        table = pd.read_csv(path, comment="#", index_col=0, encoding="utf-8-sig")
        table = table.dropna(how="all").astype(float).rename(index=_game)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read published scores from {path}: {one_line(error)}") from error
    table = table.drop(columns=table.filter(like="Unnamed: ").columns)  # Trailing commas make them.
    if table.columns.empty or table.index.has_duplicates:
        raise ConfigError(f"{path} needs one row for each game, and commas between its columns")
    return table.rename(columns=lambda agent: f"{agent.strip()} (published)")


def as_runs(scores: pd.DataFrame, environments: Sequence[str]) -> pd.DataFrame:
    """Each published score as one run, with the columns environment, agent and final."""
    table = scores.reindex(map(_game, environments)).set_axis(environments)
    for agent, column in table.items():
        if len(lacking := table.index[column.isna()]):
            raise ConfigError(f"the scores of {agent} lack {lacking[0]}")
    return table.rename_axis(index="environment", columns="agent").stack().reset_index(name="final")


def _game(name: object) -> str:
    """The same for "ALE/MsPacman-v5", "Ms. Pacman" and "ms_pacman"."""
    return re.sub(r"^ALE/|(NoFrameskip)?-v\d$|[\W_]", "", str(name)).lower()
