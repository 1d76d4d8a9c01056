"""How long `allocate` takes, as a function and as a command, beside importing TensorFlow."""

import statistics
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.resources import measure
from launch import cli
from pe_agents.ab_tests import OutsideTrainingRange, allocate


def seconds(call: Callable[[], object], times: int) -> float:
    """The median, after one call to warm up."""
    return statistics.median(timeit.repeat(call, number=1, repeat=times + 1)[1:])


def write_users(path: Path, count: int) -> None:
    with path.open("w") as file:
        file.write("user_id,timestamp,group,converted\n")
        file.writelines(
            f"{i},2026-01-{1 + i % 27:02d} {i % 23:02d}:{i % 59:02d}:{i % 53:02d},"
            f"{'AB'[i % 2]},{int(i % 47 == 0)}\n"
            for i in range(count)
        )


def main() -> None:
    warnings.simplefilter("ignore", OutsideTrainingRange)
    for arms in (4, 50):
        trials, successes = (
            np.full([28, arms], 100),
            np.random.default_rng(0).poisson(5, [28, arms]),
        )
        for kind, test in {
            "totals": (trials.sum(0), successes.sum(0)),
            "28 periods": (trials, successes),
        }.items():
            call = partial(allocate, *test, 100_000, 5_000)
            print(f"{kind}, {arms} arms: {1000 * seconds(call, 50):.1f} ms a call")

    with tempfile.TemporaryDirectory() as folder:
        counts = Path(folder, "counts.csv")
        counts.write_text("arm,trials,successes\nA,2000,25\nB,2000,31\n")
        flags = [f"--counts={counts}", "--remaining=20000", "--batch=2000"]
        for arguments in (["-m", "launch.allocate", *flags], ["-c", "import tensorflow"]):
            run = partial(
                subprocess.run, [sys.executable, *arguments], capture_output=True, check=True
            )
            print(f"{arguments[1]}: {seconds(run, 5):.1f} s")
        for users in (1_000_000, 5_000_000):
            write_users(counts, users)
            command = [sys.executable, "-m", "launch.allocate", *flags]
            measure(f"{users:,} users, {counts.stat().st_size / 1e6:.0f} MB", command, Path(folder))


if __name__ == "__main__":
    cli.run(main)
