"""A file with a row for each finished run, so that a benchmark resumes and can be shared out."""

from pathlib import Path

import pandas as pd

from pe_agents.analysis import statistics, tables


class Scores:
    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("task,agent,seed,return,cpu_seconds\n")

    def read(self) -> pd.DataFrame:
        return pd.read_csv(self._path, index_col=["task", "agent", "seed"])

    def has(self, task: str, agent: str, seed: int) -> bool:
        return (task, agent, seed) in self.read().index

    def add(self, task: str, agent: str, seed: int, score: float, seconds: float) -> None:
        with self._path.open("a") as file:
            file.write(f"{task},{agent},{seed},{score:.2f},{seconds:.1f}\n")

    def print(self) -> None:
        runs = self.read().dropna(subset="return").groupby(["task", "agent"], sort=False)
        cells = {
            "Return": with_intervals(runs["return"]),
            "Seeds": runs.size().astype(str),
            "CPU seconds": runs["cpu_seconds"].mean().dropna().map("{:.0f}".format),
        }
        for title, cell in cells.items():
            print(tables.markdown(cell.unstack().rename_axis(title)), end="\n\n")


def with_intervals(groups: "pd.api.typing.SeriesGroupBy") -> pd.Series:
    means = groups.apply(lambda x: pd.Series(statistics.mean(x.to_numpy())._asdict()))
    return tables.with_intervals(means.unstack())
