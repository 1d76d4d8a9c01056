"""A schedule as a Gantt chart."""

import os
import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection

from pe_agents.analysis import plots
from pe_agents.analysis.tables import printable

_WIDTH_INCHES, _ROW_INCHES, _MOST_ROWS = 12, 0.32, 60
_LETTERS_ACROSS = 200
_LONGEST_NAME = 30


def draw(table: pd.DataFrame, title: str, path: Path) -> None:
    """From `job`, `machine`, `start` and `end`: a row for each machine, a colour for each job."""
    numbered = table["machine"].str.fullmatch(r"[0-9]{1,9}").all()
    machines = sorted(table["machine"].unique(), key=int) if numbered else table["machine"].unique()
    rows, jobs = pd.Index(machines).get_indexer(table["machine"]), pd.factorize(table["job"])[0]
    starts, ends = (table[name].to_numpy(float) for name in ("start", "end"))
    makespan = ends.max() or 1
    corners = [(starts, rows - 0.4), (starts, rows + 0.4), (ends, rows + 0.4), (ends, rows - 0.4)]
    colours = 0.65 * matplotlib.colormaps["tab20"](jobs % 20) + 0.35  # Pale, for black labels.
    # What all names begin with, such as "WO-2026-", would leave most bars no room for theirs.
    common = os.path.commonprefix(table["job"].tolist())  # noqa: RUF071 - these are no paths.
    prefix = re.sub(r"[^\W_]*$", "", common)
    height = 1.1 + _ROW_INCHES * min(len(machines), _MOST_ROWS)
    with plots.figure(path, _WIDTH_INCHES, height) as figure:
        axes = figure.subplots()
        edge = {"edgecolors": "0.3", "linewidths": 0.4 if len(table) <= 2_000 else 0}
        bars = np.transpose(corners, [2, 0, 1])
        axes.add_collection(PolyCollection(list(bars), facecolors=colours, **edge))  # type: ignore[arg-type]
        room = (ends - starts) / makespan * _LETTERS_ACROSS * (len(machines) <= _MOST_ROWS)
        for job, row, middle, letters in zip(
            table["job"].str.removeprefix(prefix), rows, (starts + ends) / 2, room, strict=True
        ):
            if len(job) + 0.3 <= letters:
                axes.text(middle, row, printable(job), ha="center", va="center", fontsize=6)
        shown = range(0, len(machines), -(-len(machines) // _MOST_ROWS))
        axes.set_yticks(shown, [printable(machines[row])[:_LONGEST_NAME] for row in shown])
        axes.set(xlim=(0, makespan), ylim=(len(machines) - 0.5, -0.5), title=printable(title))
        axes.set(
            xlabel="Time" + f". Each job's name begins with {printable(prefix)}" * bool(prefix),
            ylabel="Machine",
        )
        axes.grid(False, axis="y")
