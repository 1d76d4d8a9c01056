"""Figure 5: play at horizons from 50 to 500, between random play (0) and the oracle (1)."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from pe_agents.analysis import plots, statistics
from pe_agents.analysis.runs import Run
from pe_agents.bandits.figures.selection import best_runs, training_horizons
from pe_agents.evaluation import trained

_HORIZONS = list(range(50, 501, 10))
_RANGES = ((50, 90), (100, 200), (210, 500))
_BASELINES = "{'UCB1': @Ucb1, 'Thompson': @Thompson, 'random': @RandomArm}"
_NO_SEED = -1


def draw(runs: Sequence[Run], path: Path, games: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every policy plays the same games: about `games` at each horizon."""
    played = pd.concat(_play(runs, games), ignore_index=True)
    # The oracle has no regret, and regret is the expected reward without the rounds' noise.
    is_random = played["agent"] == "random"
    random = played[is_random].groupby("horizon")["regret"].mean()
    played = played[~is_random].assign(score=1 - played["regret"] / played["horizon"].map(random))
    best = {(run.agent, run.seed) for run in best_runs(runs, games).values()}
    played["shown"] = [
        seed == _NO_SEED or (agent, seed) in best
        for agent, seed in zip(played["agent"], played["seed"], strict=True)
    ]
    groups = ["agent", "seed", "shown", "horizon"]
    curves = played.groupby(groups, sort=False, as_index=False)["score"].mean().sort_values(groups)

    agents = list(played["agent"].unique())
    with plots.figure(path, plots.PAGE_INCHES, 3.8) as drawing:
        axes, trained_on = drawing.add_subplot(), training_horizons(runs[0])
        axes.axvspan(trained_on.min(), trained_on.max(), color="0.94", zorder=0)
        _plot(axes, curves, agents)
        drawing.legend(loc="outside upper center", ncols=3)
    return curves, _summary(played)


def _play(runs: Sequence[Run], games: int) -> Iterator[pd.DataFrame]:
    for run in runs:
        baselines = _BASELINES if run is runs[-1] else None
        bindings = [
            f"BernoulliBandit.horizon = {_HORIZONS}",
            f"Evaluation.yardsticks = {baselines}",
        ]
        results = trained.evaluate(run.path, bindings, episodes=games * len(_HORIZONS))
        for name, scores in results.items():
            agent, seed = (run.agent, run.seed) if name == "agent" else (name, _NO_SEED)
            columns = {"horizon": scores["length"].astype(int), "regret": scores["regret"]}
            yield pd.DataFrame({"agent": agent, "seed": seed, **columns})


def _plot(axes: Axes, curves: pd.DataFrame, agents: list[str]) -> None:
    for (agent, _, shown), curve in curves.groupby(["agent", "seed", "shown"]):
        style = plots.style_of(agent, agents)
        if shown:
            style["label"] = plots.label(agent)
        else:
            style.update(linewidth=0.6, alpha=0.5)
        axes.plot(curve["horizon"], curve["score"], **style)
    axes.set_xlabel("Rounds (shaded: trained on). Bold: the best seed; thin: the others")
    axes.set(ylabel="Reward, from random (0) to the oracle (1)", xlim=(_HORIZONS[0], _HORIZONS[-1]))
    axes.set_ylim(top=1)


def _summary(played: pd.DataFrame) -> pd.DataFrame:
    """Each range's mean score, and its paired difference from UCB1's."""
    rows: dict[str, dict[str, str]] = {}
    for low, high in _RANGES:
        games = played[played["horizon"].between(low, high)]
        reference = games.loc[games["agent"] == "UCB1", "score"].to_numpy()
        for (agent, seed, shown), own in games.groupby(["agent", "seed", "shown"], sort=False):
            name = agent if seed == _NO_SEED else f"{agent}, seed {seed}{' (best)' * shown}"
            cell = f"{own['score'].mean():.3f}"
            if agent != "UCB1":
                difference = statistics.mean(own["score"].to_numpy() - reference)
                cell += f" ({difference.value:+.3f} ± {difference.error:.3f})"
            rows.setdefault(name, {})[f"{low} to {high} rounds"] = cell
    return pd.DataFrame.from_dict(rows, orient="index")
