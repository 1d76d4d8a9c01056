"""Other people's Atari scores, to stand beside a report's own."""

import dataclasses
import io
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pe_agents.errors import ConfigError, one_line
from pe_agents.runs import protocols


@dataclasses.dataclass(frozen=True)
class Scores:
    table: pd.DataFrame  # Raw, with a row for each game and a column for each agent.
    protocol: str

    def as_runs(self, environments: Sequence[str]) -> pd.DataFrame:
        """Each score as one run, with the columns environment, agent and final."""
        table = self.table.reindex(map(game, environments)).set_axis(environments)
        for agent, column in table.items():
            if len(lacking := table.index[column.isna()]):
                raise ConfigError(f"the scores of {agent} lack {lacking[0]}")
        table = table.rename_axis(index="environment", columns="agent")
        return table.stack().reset_index(name="final")


def read(path: Path) -> Scores:
    """A CSV file, in which a line `# protocol: ...` may name another protocol than DQN's."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = pd.read_csv(io.StringIO(text), comment="#", index_col=0)
        table = table.dropna(how="all").astype(float).rename(index=game)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read published scores from {path}: {one_line(error)}") from error
    table = table.drop(columns=table.filter(like="Unnamed: ").columns)  # Trailing commas make them.
    if table.columns.empty or table.index.has_duplicates:
        raise ConfigError(f"{path} needs one row for each game, and commas between its columns")
    table = table.rename(columns=lambda agent: f"{agent.strip()} (published)")
    stated = re.search(r"^# *protocol:(.*)", text, re.MULTILINE | re.IGNORECASE)
    return Scores(table, stated[1].strip(" ,") if stated else protocols.DQN)


def game(name: object) -> str:
    """The same for "ALE/MsPacman-v5 (no sticky actions)", "Ms. Pacman" and "ms_pacman"."""
    return re.sub(r"^ALE/|(NoFrameskip)?-v\d( .*)?$|[\W_]", "", str(name)).lower()
