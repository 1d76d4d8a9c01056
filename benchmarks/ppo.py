"""PPO's shipped configs, beside Stable-Baselines3's PPO and each task's simple rule.

Each finished run is added to `--scores`, and is not repeated. So the command resumes, and several
copies of it can share the work by `--task` or `--seed`. Give each one core, with `taskset`.
"""

import itertools
import resource
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import flags

import pe_agents
from benchmarks import peers
from benchmarks.scores import Scores, with_intervals
from launch import cli
from pe_agents import registry
from pe_agents.analysis import tables

_INVENTORY, _JOINT_RULE = "examples.inventory:MultiInventory-v0", "examples.inventory.joint_s_S"


class Task(NamedTuple):
    env: str
    rule: str | None = None
    config: str = "ppo/gym.gin"
    bindings: dict[str, Any] = {}  # noqa: RUF012
    steps: int | None = None  # By default the config's.
    episodes: int = 100
    larger: dict[str, int] | None = None  # The environment's arguments, for a second score.


TASKS = {
    "CartPole": Task("CartPole-v1", steps=100_000),
    "LunarLander": Task("LunarLander-v3", steps=307_200),
    "MultiInventory": Task(_INVENTORY, _JOINT_RULE, steps=204_800),
    "MultiInventory20": Task(
        _INVENTORY, _JOINT_RULE, bindings={"Gymnasium.kwargs": {"products": 20}}
    ),
    "Couriers": Task(
        "examples.couriers:Couriers-v0",
        "examples.couriers.soonest_delivery",
        "sets/ppo.gin",
        {"set_network.choose_from": ["orders", "couriers"]},
        episodes=200,
        larger={"fewest": 9, "most": 15, "slots": 18},
    ),
}

SCORES = flags.DEFINE_string("scores", "runs/ppo.csv", "A row for each finished run.")
CHOSEN_TASKS = flags.DEFINE_multi_enum("task", list(TASKS), list(TASKS), "By default all.")
SEEDS = flags.DEFINE_multi_integer("seed", range(5), "None of these chose the settings.")
PEER = flags.DEFINE_bool("peer", False, "Instead, Stable-Baselines3's PPO on MultiInventory.")


def ours(name: str, seed: int, scores: Scores) -> None:
    """The rule plays the same games as the agent, which are each seed's own."""
    task = TASKS[name]
    rule = {"rule": task.rule} if task.rule else None
    registry.load()
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        options: dict[str, Any] = {"env": task.env, "steps": task.steps, "seed": seed}
        pe_agents.train(task.config, task.bindings, root_dir=folder, quiet=True, **options)
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{name}, seed {seed}: this process has taken at most {peak:.2f} GB", flush=True)
        larger = {f"{name}Larger": {"Gymnasium.kwargs": task.larger}} if task.larger else {}
        for title, bindings in (larger | {name: {}}).items():
            episodes = task.episodes // (4 if bindings else 1)
            played = pe_agents.evaluate(
                folder, bindings, episodes=episodes, seed=seed, baselines=rule
            )
            if rule:
                scores.add(title, "rule", seed, played["rule"]["return"].mean(), np.nan)
            scores.add(title, "ppo", seed, played["agent"]["return"].mean(), seconds)


def main() -> None:
    scores = Scores(Path(SCORES.value))
    for seed in SEEDS.value if PEER.value else ():
        if not scores.has(*(row := ("MultiInventory", "stable_baselines3", seed))):
            steps = TASKS["MultiInventory"].steps
            scores.add(*row, *peers.run("sb3_tuned.py", _INVENTORY, steps, seed, 100))
    for seed, name in itertools.product(SEEDS.value, () if PEER.value else CHOSEN_TASKS.value):
        if not scores.has(name, "ppo", seed):
            ours(name, seed, scores)
    scores.print()
    returns = scores.read()["return"].unstack("agent")
    if {"ppo", "rule"} <= set(returns):
        leads = (returns["ppo"] - returns["rule"]).dropna().groupby("task")
        print(tables.markdown(with_intervals(leads).to_frame("Paired lead over the rule")))


if __name__ == "__main__":
    cli.run(main)
