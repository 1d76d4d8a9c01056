"""Figure 4: how often each network plays the best arm, as it learns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pe_agents.analysis import comparison, plots, statistics, tables
from pe_agents.analysis.runs import Run
from pe_agents.bandits.figures.selection import training_horizons

_SHARES_OF_TRAINING = (0.1, 0.3, 1.0)


def draw(runs: Sequence[Run], path: Path, games: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The runs have tested themselves while training, so no `games` are played."""
    horizon = np.mean(training_horizons(runs[0]))
    curves = comparison.curves(runs).drop(columns="environment")
    curves.insert(1, "episodes", curves.pop("env_steps") / horizon)
    agents = list(curves["agent"].unique())

    with plots.figure(path, plots.PAGE_INCHES, 3.4) as drawing:
        axes = drawing.add_subplot(xlabel="Training episodes", ylabel="Share of best-arm plays")
        for agent, curve in curves.groupby("agent"):
            style = plots.style_of(agent, agents)
            axes.plot(curve["episodes"], curve["value"], label=plots.label(agent), **style)
            plots.band(axes, curve["episodes"], curve["low"], curve["high"], style)
        axes.set(xlim=(0, curves["episodes"].max()), ylim=(0, 1))
        drawing.legend(loc="outside upper center", ncols=4)

    summary = {}
    for share in _SHARES_OF_TRAINING:
        steps = share * min(run.steps for run in runs)
        estimates = [
            statistics.mean(np.array([_around(run, steps) for run in runs if run.agent == agent]))
            for agent in agents
        ]
        column = tables.with_intervals(pd.DataFrame(estimates, agents))
        summary[f"{steps / horizon:,.0f} episodes"] = column
    return curves, pd.DataFrame(summary)


def _around(run: Run, steps: float) -> float:
    """The mean of the tests in the last tenth of `steps`, or else the curve's value there."""
    tested = run.curve.index
    recent = run.curve[(tested > 0.9 * steps) & (tested <= steps)]
    return recent.mean() if len(recent) else float(np.interp(steps, tested, run.curve))
