"""The peak memory of a sweep of large runs, beside the memory that it is told it may use.

python -m benchmarks.sweep_memory --gigabytes=4
"""

import contextlib
import tempfile
import threading
from unittest import mock

import psutil
from absl import flags

import pe_agents
from launch import cli

GIGABYTES = flags.DEFINE_float("gigabytes", 4, "The memory that the machine seems to have.")
_SWEEP = [
    "Sweep.configs = {'large': ['swarm/atari_cpu.gin']}",
    "Experiment.replay_capacity = 192_000",  # Its ring then takes 1.4 GB.
    "Sweep.seeds = [0, 1]",
    "Experiment.steps = 320",
    "Schedule.warmup_steps = 160",
    "Atari.max_episode_frames = 200",
]


def main() -> None:
    done, totals = threading.Event(), []

    def watch() -> None:
        while not done.wait(0.1):
            with contextlib.suppress(psutil.NoSuchProcess):
                totals.append(sum(x.memory_info().rss for x in psutil.Process().children()))

    threading.Thread(target=watch, daemon=True).start()
    machine = psutil.virtual_memory()._replace(total=GIGABYTES.value * 1e9)
    with (
        mock.patch("psutil.virtual_memory", lambda: machine),
        tempfile.TemporaryDirectory() as root,
    ):
        pe_agents.sweep([], _SWEEP, root_dir=root)
    done.set()
    print(f"The workers took at most {max(totals) / 1e9:.1f} GB of {GIGABYTES.value:g} GB.")


if __name__ == "__main__":
    cli.run(main)
