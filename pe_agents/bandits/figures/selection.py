"""What the figures need to know of runs: their task, and which seed stands for an agent."""

from collections.abc import Sequence

import numpy as np

from pe_agents.analysis.runs import Run
from pe_agents.config import stored
from pe_agents.evaluation import trained
from pe_agents.runs.folder import RunFolder

_SEED = 1  # Other games than those that score the choice.
_GAMES_FOR_EACH_SCORED = 10


def training_horizons(run: Run) -> np.ndarray:
    return np.atleast_1d(
        stored.environment_settings(RunFolder(run.path))["BernoulliBandit.horizon"]
    )


def best_runs(runs: Sequence[Run], games: int) -> dict[str, Run]:
    """Each agent's run with the least regret on common games of its training task."""

    def regret(run: Run) -> float:
        episodes, alone = _GAMES_FOR_EACH_SCORED * games, "Evaluation.yardsticks = None"
        scores = trained.evaluate(run.path, alone, episodes=episodes, seed=_SEED)
        return scores["agent"]["regret"].mean()

    best = {}
    for agent in dict.fromkeys(run.agent for run in runs):
        seeds = [run for run in runs if run.agent == agent]
        best[agent] = min(seeds, key=regret) if len(seeds) > 1 else seeds[0]
    return best
