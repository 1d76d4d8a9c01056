"""Training speed under each Python, and so under each TensorFlow. They take turns.

python -m benchmarks.stacks --python=.venv/bin/python --python=.venv-3.13/bin/python
"""

import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from absl import flags

from launch import cli
from pe_agents.analysis import tables

PYTHONS = flags.DEFINE_multi_string("python", None, "Each has pe-agents.", required=True)
ROUNDS = flags.DEFINE_integer("rounds", 3, "Turns for each.", lower_bound=1)

_PARTS = 8  # Of a run. The first two hold its warm-up and its compiling, and are not timed.
_TASKS = {
    "The paper's bandit agent": (["bandit/pe_pooling.gin"], 320_000),
    "Double DQN on CartPole": (["swarm/gym.gin", "agents/double.gin"], 24_000),
    "Atari-100k's quick Swarm": (["swarm/atari_100k_quick.gin"], 3_200),
}


def speed(python: str, gin_files: list[str], steps: int) -> float:
    bindings = [
        f"Logging.every_steps = {steps // _PARTS}",
        f"Evaluation.every_steps = {2 * steps}",
        "Evaluation.at_start = False",
        "Evaluation.episodes = 1",
        *["Schedule.warmup_steps = 400", "Experiment.replay_capacity = 4_000"]
        * ("atari" in gin_files[0]),
    ]
    arguments = [f"--gin_file={x}" for x in gin_files] + [f"--gin_param={x}" for x in bindings]
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "launch.train", f"--steps={steps}", f"--root_dir={folder}"]
        subprocess.run([*command, *arguments], check=True, capture_output=True)
        rows = pd.read_csv(Path(folder, "metrics.csv"))[["env_steps", "seconds"]]
    timed = rows[rows["env_steps"].between(2 * steps // _PARTS, steps - 1)]
    played, seconds = timed.iloc[-1] - timed.iloc[0]
    return played / seconds


def main() -> None:
    turns = pd.DataFrame(
        {"Steps a second": task, "python": python, "speed": speed(python, *_TASKS[task])}
        for _ in range(ROUNDS.value)
        for task in _TASKS
        for python in PYTHONS.value
    )
    cells = turns.groupby(["Steps a second", "python"], sort=False)["speed"].apply(
        lambda x: f"{x.median():,.0f} ({x.min():,.0f} to {x.max():,.0f})"
    )
    print(tables.markdown(cells.unstack()))


if __name__ == "__main__":
    cli.run(main)
