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

from launch import cli
from pe_agents.ab_tests import OutsideTrainingRange, allocate


def seconds(call: Callable[[], object], times: int) -> float:
    """The median, after one call to warm up."""
    return statistics.median(timeit.repeat(call, number=1, repeat=times + 1)[1:])


def main() -> None:
    warnings.simplefilter("ignore", OutsideTrainingRange)
    for policy, batch in (("ab_test", 5_000), ("Thompson fallback", 50)):
        for arms in (4, 50):
            call = partial(allocate, [2_000] * arms, range(100, 100 + arms), 100_000, batch)
            print(f"{policy}, {arms} arms: {1000 * seconds(call, 200):.1f} ms a call")

    with tempfile.TemporaryDirectory() as folder:
        counts = Path(folder, "counts.csv")
        counts.write_text("arm,trials,successes\nA,2000,25\nB,2000,31\n")
        flags = [f"--counts={counts}", "--remaining=20000", "--batch=2000"]
        for arguments in (["-m", "launch.allocate", *flags], ["-c", "import tensorflow"]):
            run = partial(
                subprocess.run, [sys.executable, *arguments], capture_output=True, check=True
            )
            print(f"{arguments[1]}: {seconds(run, 5):.1f} s")


if __name__ == "__main__":
    cli.run(main)
