"""Figure 6: Q-values and their gaps along a game, against those of a player who knows the rates."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pe_agents.analysis import plots
from pe_agents.analysis.runs import Run
from pe_agents.bandits.environment import BernoulliBandit
from pe_agents.bandits.figures.selection import best_runs
from pe_agents.evaluation import trained
from pe_agents.runtime import seeds

_ARMS = 10
_HORIZON = 200


class Games(NamedTuple):
    """Both are `[games, rounds, arms]`."""

    q_values: np.ndarray
    informed: np.ndarray


def informed_q_values(rates: np.ndarray, rounds_left: np.ndarray, gamma: float) -> np.ndarray:
    """`[games, arms]` and `[rounds]` -> `[games, rounds, arms]` (Xu et al. 2024, eq. 5).

    The paper's formula lacks the factor γ on all that follows the first round.
    """
    rewards = 2 * rates[:, None] - 1
    later_rounds = np.array([np.sum(gamma ** np.arange(1.0, left)) for left in rounds_left])
    return rewards + rewards.max(axis=-1, keepdims=True) * later_rounds[:, None]


def draw(runs: Sequence[Run], path: Path, games: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The plot shows the first of `games` games, and the summary covers them all."""
    played = {agent: _play(run, games) for agent, run in best_runs(runs, games).items()}
    with plots.figure(path, plots.PAGE_INCHES, 3.8) as drawing:
        panels = drawing.subplots(2, len(played), sharex=True, sharey="row", squeeze=False)
        for (top, bottom), (agent, (q_values, informed)) in zip(
            panels.T, played.items(), strict=True
        ):
            colour = plots.style_of(agent, list(played))["color"]
            _plot(top, q_values[0], informed[0], colour)
            _plot(bottom, _gaps(q_values[0]), _gaps(informed[0]), colour)
            top.set_title(plots.label(agent, 22))
        panels[0, 0].set_ylabel("Q-value of each arm")
        panels[1, 0].set_ylabel("Gap to the lowest")
        drawing.supxlabel("Round. Dashed: the best arm, for a player who knows the rates", size=9)

    data = pd.concat(
        pd.DataFrame(
            {"q_value": game.q_values[0].ravel(), "informed": game.informed[0].ravel()},
            pd.MultiIndex.from_product(
                [[agent], *map(range, game.q_values[0].shape)], names=["agent", "round", "arm"]
            ),
        )
        for agent, game in played.items()
    )
    summary = {agent: _summary(game) for agent, game in played.items()}
    return data.reset_index(), pd.DataFrame.from_dict(summary, orient="index")


def _play(run: Run, games: int) -> Games:
    size = [f"BernoulliBandit.num_arms = {_ARMS}", f"BernoulliBandit.horizon = {_HORIZON}"]
    with trained.loaded(run.path, size) as agent:
        env = agent.envs.for_evaluation(games)
        assert isinstance(env, BernoulliBandit)
        policy, time_step = agent.policy(env), env.restart(seeds.derive(0, "test"))
        rates, q_values = env.state.rates.numpy(), []
        for _ in range(_HORIZON):
            action, heads = policy.decide(time_step.observation)
            q_values.append(np.mean(heads, axis=1))
            time_step = env.advance(action).time_step
        assert agent.algorithm.replay is not None
        gamma = agent.algorithm.replay.layout.gamma
        informed = informed_q_values(rates, np.arange(_HORIZON, 0, -1), gamma)
    return Games(np.stack(q_values, axis=1), informed)


def _gaps(q_values: np.ndarray) -> np.ndarray:
    return q_values - q_values.min(axis=-1, keepdims=True)


def _plot(axes: Axes, values: np.ndarray, informed: np.ndarray, colour: str) -> None:
    axes.plot(values, color=colour, linewidth=0.6, alpha=0.7)
    axes.plot(informed.max(axis=-1), "k--", linewidth=1)


def _summary(games: Games) -> dict[str, str]:
    best, informed_best = (values.max(axis=-1) for values in games)
    gap, informed_gap = (_gaps(values).max(axis=-1) for values in games)
    columns = {
        "Best Q-value: mean error": np.mean(best - informed_best),
        "Its RMS error": np.sqrt(np.mean((best - informed_best) ** 2)),
        "Widest gap": gap.mean(),
        "Widest gap, rates known": informed_gap.mean(),
        "Widest gap in round 1": gap[:, 0].mean(),  # All arms are alike then.
    }
    return {name: f"{value:.2f}" for name, value in columns.items()}
