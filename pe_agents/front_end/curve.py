"""One run's learning curve."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib import pyplot, ticker
from matplotlib.axes import Axes

from pe_agents.analysis import plots
from pe_agents.errors import ConfigError, suggestion


def draw(metrics: pd.DataFrame, score: str, summary: Mapping[str, Any], axes: Axes | None) -> Axes:
    """A score in evaluation and, fainter, in training. Or any one column, such as the loss."""
    table = metrics.set_index("env_steps")
    columns = [x for x in (f"eval_{score}", f"train_{score}", score) if x in table]
    if not columns:
        known = {*table, *(x.removeprefix("eval_") for x in table)}
        raise ConfigError(f"this run has logged no {score}{suggestion(score, known)}")
    axes = axes or pyplot.subplots(figsize=(plots.PAGE_INCHES, 3.6), layout="constrained")[1]
    name, first = plots.label(str(summary["name"])), table[columns[0]].dropna()
    labels = [f"{name}, evaluation", f"{name}, training"] if len(columns) > 1 else [name]
    (line,) = axes.plot(first, marker="o", markersize=3, label=labels[0])
    if len(columns) > 1:
        second = table[columns[1]].dropna()
        axes.plot(second, label=labels[1], color=line.get_color(), alpha=0.35, linewidth=1)

    texts = [
        axes.set_title(plots.label(summary["environment"])),
        axes.set_xlabel("Environment steps"),
        axes.set_ylabel(plots.in_words(score).capitalize()),
        *axes.legend(frameon=False, fontsize="small").get_texts(),
    ]
    for text in texts:
        text.set_parse_math(False)  # A $ in a name is a dollar.
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    return axes
