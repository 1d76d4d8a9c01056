"""What the benchmarks race against."""

import os
import subprocess
from pathlib import Path

from absl import flags

from pe_agents import ConfigError

PYTHON = flags.DEFINE_string("peer_python", ".venv-sb3/bin/python", "`make peer` installs it.")


def stable_baselines3(task: str, device: str, threads: int, warmup: int, steps: int) -> float:
    """Its DQN's steps per second."""
    return run("sb3_dqn.py", task, device, threads, warmup, steps)[0]


def run(script: str, *arguments: object) -> list[float]:
    """The numbers on the last line that one of this folder's scripts prints."""
    path = Path(__file__).with_name(script)
    env = os.environ | {"PYTHONPATH": str(path.parents[1])}  # For the examples.
    try:
        output = subprocess.check_output(
            [PYTHON.value, path, *map(str, arguments)], text=True, env=env
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise ConfigError(f"cannot run {script} with --peer_python: {error}") from error
    return [float(number) for number in output.splitlines()[-1].split()]
