"""The default agent, with nothing set, beside Stable-Baselines3 and each task's simple rule.

Each finished run is added to `--scores`, and is not repeated. So the command resumes, and several
copies of it can share the work by `--task` or `--seed`. Give each one core, with `taskset`.
"""

import functools
import itertools
import pkgutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from absl import flags

import pe_agents
from benchmarks import peers
from benchmarks.scores import Scores
from launch import cli
from pe_agents import registry

_EPISODES = 100


class Task(NamedTuple):
    env: str
    steps: int = 100_000
    rule: str | None = None
    drop_entries: tuple[str, ...] = ()  # Text, which neither library reads.


TASKS = {
    "CartPole": Task("CartPole-v1", 50_000),
    "Acrobot": Task("Acrobot-v1"),
    "MountainCar": Task("MountainCar-v0", 120_000),
    "LunarLander": Task("LunarLander-v3"),
    "Inventory": Task("examples.inventory:Inventory-v0", rule="examples.inventory.base_stock"),
    "MultiInventoryFlat": Task(
        "examples.inventory:MultiInventoryFlat-v0", rule="examples.inventory.joint_s_S_flat"
    ),
    "Wear": Task("examples.wear:WearHistory-v0", rule="examples.wear.threshold"),
    "DoorKey": Task("minigrid:MiniGrid-DoorKey-6x6-v0", drop_entries=("mission",)),
    # These four chose no setting.
    "LavaGap": Task("minigrid:MiniGrid-LavaGapS7-v0", drop_entries=("mission",)),
    "Breakout": Task("MinAtar/Breakout-v1"),
    "Highway": Task("highway_env:highway-fast-v0", 10_000),
    "HigherLower": Task("popgym:popgym-HigherLowerEasy-v0"),
}


def ours(
    task: Task, seed: int, heads: int | None = None, currency: float | None = None
) -> tuple[float, float]:
    """The score, which is taken beneath any wrapper, and the CPU seconds of training."""
    wrapper = ("benchmarks.units.in_other_units", {"currency": currency})
    choices = {
        "Gymnasium.wrappers": currency and [wrapper],
        "Gymnasium.drop_entries": list(task.drop_entries),
        "ensemble_dqn.num_heads": heads,
    }
    bindings = {name: value for name, value in choices.items() if value}
    registry.load()  # Neither side's imports are timed.
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        options: dict[str, Any] = {"env": task.env, "steps": task.steps, "seed": seed}
        pe_agents.train("default.gin", bindings, root_dir=folder, quiet=True, **options)
        seconds = time.process_time() - start
        scores = pe_agents.evaluate(folder, episodes=_EPISODES, seed=seed)
    return scores["agent"]["return"].mean(), seconds


def peer(task: Task, seed: int) -> tuple[float, float]:
    score, seconds = peers.run(
        "sb3_tuned.py", task.env, task.steps, seed, _EPISODES, *task.drop_entries
    )
    return score, seconds


def rule(task: Task, seed: int) -> tuple[float, float]:
    if task.rule is None:
        return np.nan, np.nan
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(task.env), _EPISODES)
    act = pkgutil.resolve_name(task.rule)
    for episode in range(_EPISODES):
        (observation, _), ends = env.reset(seed=seed * _EPISODES + episode), [False]
        while not any(ends):
            observation, _, *ends, _ = env.step(act(observation))
    return float(np.mean(env.return_queue)), np.nan


AGENTS: dict[str, Callable[[Task, int], tuple[float, float]]] = {
    "default": ours,
    "swarm": functools.partial(ours, heads=5),
    "stable_baselines3": peer,
    "rule": rule,
    "small_units": functools.partial(ours, currency=1e-4),
    "large_units": functools.partial(ours, currency=1e4),
}

SCORES = flags.DEFINE_string("scores", "runs/default_agent.csv", "A row for each finished run.")
CHOSEN_TASKS = flags.DEFINE_multi_enum("task", list(TASKS), list(TASKS), "By default all.")
CHOSEN_AGENTS = flags.DEFINE_multi_enum("agent", list(AGENTS), list(AGENTS), "By default all.")
SEEDS = flags.DEFINE_multi_integer("seed", range(5, 10), "None of these chose the settings.")


def main() -> None:
    scores = Scores(Path(SCORES.value))
    chosen = SEEDS.value, CHOSEN_AGENTS.value, CHOSEN_TASKS.value
    for seed, agent, task in itertools.product(*chosen):
        if not scores.has(task, agent, seed):
            scores.add(task, agent, seed, *AGENTS[agent](TASKS[task], seed))
    scores.print()


if __name__ == "__main__":
    cli.run(main)
