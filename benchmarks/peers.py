"""What the speed benchmarks race against."""

import subprocess
from pathlib import Path

from absl import flags

from pe_agents import ConfigError

PYTHON = flags.DEFINE_string("peer_python", ".venv-sb3/bin/python", "`make peer` installs it.")


def stable_baselines3(task: str, device: str, threads: int, warmup: int, steps: int) -> float:
    """Its DQN's steps per second."""
    script = Path(__file__).with_name("sb3_dqn.py")
    command = [PYTHON.value, *map(str, (script, task, device, threads, warmup, steps))]
    try:
        return float(subprocess.check_output(command, text=True).split()[-1])
    except (OSError, subprocess.CalledProcessError) as error:
        raise ConfigError(f"cannot run Stable-Baselines3 with --peer_python: {error}") from error
