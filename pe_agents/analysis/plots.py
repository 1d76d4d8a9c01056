"""Figures at the width of a printed page."""

import contextlib
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pe_agents.analysis.tables import printable

# Okabe and Ito's palette for colour-blind readers; dashes tell lines apart in grey.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A $ in a name is a dollar.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "axes.axisbelow": True,
    "legend.frameon": False,
}
Baselines = dict[str, dict[str, float]]  # By environment, then by name.
PAGE_INCHES = 6.5
_SEEDS_FOR_INTERVALS = 4  # With fewer, t-intervals would flood the panels.


def style_of(agent: str, agents: Sequence[str]) -> dict[str, Any]:
    index = list(agents).index(agent)
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


@contextlib.contextmanager
def figure(path: Path | BinaryIO, width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawing = Figure((width, height), layout="constrained")
        yield drawing
        drawing.savefig(path, dpi=300 if width <= PAGE_INCHES else 200)


def band(axes: Axes, x: pd.Series, low: pd.Series, high: pd.Series, style: dict[str, Any]) -> None:
    axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)


def learning_curves(
    curves: pd.DataFrame, metric: str, path: Path, baselines: Baselines | None = None
) -> None:
    """A panel for each environment, and in it a line and a band for each agent."""
    most_seeds = curves["seeds"].max()
    lower, upper, note = "low", "high", f"Mean of {most_seeds} seeds, with its 95% interval"
    if most_seeds < _SEEDS_FOR_INTERVALS:
        lower, upper = "min", "max"
        note = f"Mean and range of {most_seeds} seeds" if most_seeds > 1 else "One seed"

    def draw(axes: Axes, curve: pd.DataFrame, style: dict[str, Any]) -> None:
        axes.plot(curve["env_steps"], curve["value"], marker="o" * (len(curve) == 1), **style)
        known = curve[curve["seeds"] >= min(most_seeds, _SEEDS_FOR_INTERVALS)]
        band(axes, known["env_steps"], known[lower], known[upper], style)

    titles = ("Environment steps", in_words(metric).capitalize(), note)
    _panels(curves, list(curves["agent"].unique()), draw, titles, path, baselines)


def solving(runs: pd.DataFrame, agents: Sequence[str], path: Path) -> None:
    """A panel for each environment, with the share of each agent's seeds that has solved it."""

    def draw(axes: Axes, seeds: pd.DataFrame, style: dict[str, Any]) -> None:
        episodes = sorted([0, *seeds["episodes_to_solve"]])
        solved = seeds.loc[seeds["solved"].eq(True), "episodes_to_solve"]
        shares = [(solved <= count).sum() / len(seeds) for count in episodes]
        axes.step(episodes, shares, where="post", **style)
        axes.set_ylim(-0.02, 1.02)

    note = "A line ends once every seed has solved the task or stopped"
    _panels(runs, agents, draw, ("Training episodes", "Share of seeds solved", note), path)


def profiles(table: pd.DataFrame, agents: Sequence[str], title: str, path: Path) -> None:
    def draw(axes: Axes, own: pd.DataFrame, style: dict[str, Any]) -> None:
        scores = [min(table["score"].min(), 0), *own["score"]]
        axes.step(scores, [1, *own["share"]], where="post", **style)

    titles = (title, "Share of runs above it", "A line that is higher everywhere is better")
    _panels(table.assign(environment=""), agents, draw, titles, path, counts=False)


def _panels(
    table: pd.DataFrame,
    agents: Sequence[str],
    draw: Callable[[Axes, pd.DataFrame, dict[str, Any]], None],
    titles: tuple[str, str, str],
    path: Path,
    baselines: Baselines | None = None,
    counts: bool = True,
) -> None:
    """Calls `draw` with each agent's rows, on its environment's panel. `counts` is for x."""
    x_title, y_title, note = titles
    panels = table.groupby("environment")
    columns = math.ceil(math.sqrt(len(panels))) if len(panels) > 3 else len(panels)
    rows = math.ceil(len(panels) / columns)
    labels = [label(agent, 80) for agent in agents]
    width = max(PAGE_INCHES, 2.0 * columns)
    legend_columns = min(max(int(13 * width / (max(map(len, labels)) + 9)), 1), len(agents))
    lines = max(text.count("\n") + 1 for text in labels)
    legend_height = 0.2 * lines * math.ceil(len(agents) / legend_columns)
    height = rows * min(0.75 * width / columns, 3.2) + legend_height + 0.4

    with figure(path, width, height) as drawing:
        drawing.supxlabel(note, fontsize=8, color="0.35")
        for index, (environment, panel) in enumerate(panels):
            axes = drawing.add_subplot(rows, columns, index + 1)
            for agent, own in panel.groupby("agent"):
                draw(axes, own, style_of(agent, agents))
            for name, level in (baselines or {}).get(environment, {}).items():
                axes.axhline(level, color="0.35", linewidth=0.8)
                place: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "va": "bottom"}
                axes.annotate(label(name), (0.01, level), **place, color="0.35", fontsize=8)
            axes.set_title(label(environment, 28))
            axes.xaxis.set_major_locator(ticker.MaxNLocator(max(8 // columns, 3) + 1))
            if counts:
                axes.set_xlim(left=0)
                axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
            if index + columns >= len(panels):
                axes.set_xlabel(x_title)
            if index % columns == 0:
                axes.set_ylabel(y_title)
        handles = [Line2D([], [], **style_of(agent, agents)) for agent in agents]
        drawing.legend(handles, labels, loc="outside upper center", ncols=legend_columns)


def intervals(
    estimates: pd.DataFrame,
    labels: Sequence[str],
    agents: Sequence[str],
    title: str,
    path: Path,
    is_probability: bool = False,
) -> None:
    """A dot and a bar for each row of `estimates`, in the colour of its agent."""
    labels = [label(name) for name in labels]
    row_height = 0.14 + 0.14 * max(name.count("\n") + 1 for name in labels)
    with figure(path, PAGE_INCHES, min(0.7 + row_height * len(labels), 60)) as drawing:
        axes = drawing.add_subplot()
        dots(axes, estimates, labels, agents, title)
        if is_probability:
            axes.set_xlim(0, 1)
            axes.axvline(0.5, color="0.4", linewidth=0.8, linestyle="--", zorder=0)


def dots(
    axes: Axes, estimates: pd.DataFrame, labels: Sequence[str], agents: Sequence[str], title: str
) -> None:
    for y, row in enumerate(estimates.itertuples()):
        colour = style_of(row.agent, agents)["color"]
        axes.hlines(y, row.low, row.high, colour, linewidth=6, alpha=0.35)
        axes.plot(row.value, y, "o", color=colour, clip_on=False)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_xlabel(textwrap.fill(title, 70))
    axes.grid(axis="y", visible=False)


def in_words(text: str) -> str:
    """Column names, such as `eval_return`, as they read in a caption."""
    return text.replace("eval_", "evaluation ").replace("train_", "training ").replace("_", " ")


def label(name: str, width: int = 45) -> str:
    return textwrap.fill(printable(name), width, max_lines=4, placeholder="…")
