"""This checkout beside an earlier one, in turns.

mkdir earlier && git archive COMMIT | tar -x -C earlier
python -m benchmarks.against_release earlier
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from absl import flags

from launch import cli
from pe_agents.analysis import tables

_ONE_THREAD = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
_SHORT_ATARI = [
    "--steps=3200",
    "--gin_param=Schedule.warmup_steps=320",
    "--gin_param=Evaluation.episodes=1",
    "--gin_param=Atari.max_episode_frames=4000",
]
_POOLING = "bandit/pe_pooling.gin"
# A command, and whether its steps a second count instead of its wall clock.
_PARTS = {
    "sweep": (["sweep", f"--config={_POOLING}", "--seeds=0-9", "--steps=100000"], False),
    "short_run": (["train", f"--gin_file={_POOLING}", "--steps=2000"], False),
    "bandit": (["train", f"--gin_file={_POOLING}", "--steps=100000"], True),
    "deep_sea": (
        ["train", "--gin_file=swarm/deep_sea.gin", "--env=DeepSea-20", "--steps=8000"],
        True,
    ),
    "atari_one_core": (["train", "--gin_file=swarm/atari_cpu.gin", *_SHORT_ATARI], True),
    "nature_cnn": (["train", "--gin_file=swarm/atari.gin", *_SHORT_ATARI, "--steps=960"], True),
}
PARTS = flags.DEFINE_multi_enum("part", list(_PARTS), list(_PARTS), "What to time.")
ROUNDS = flags.DEFINE_integer("rounds", 3, "Turns for each side.", lower_bound=1)


def measure(checkout: Path, part: str) -> float:
    (command, *arguments), counts_steps = _PARTS[part]
    environment, prefix = {**os.environ, "PYTHONPATH": str(checkout)}, []
    if part.endswith("one_core"):
        environment |= _ONE_THREAD
        prefix = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        line = [*prefix, sys.executable, "-m", f"launch.{command}", *arguments, "--root_dir=run"]
        subprocess.run(line, cwd=folder, env=environment, check=True, capture_output=True)
        if not counts_steps:
            return time.perf_counter() - start
        return json.loads(Path(folder, "run/summary.json").read_text())["steps_per_second"]


def main(earlier: str) -> None:
    checkouts, rows = [Path(earlier).resolve(), Path(__file__).parents[1]], {}
    for part in PARTS.value:
        turns = pd.DataFrame([measure(x, part) for x in checkouts] for _ in range(ROUNDS.value))
        counts_steps = _PARTS[part][1]
        ratios = turns[1] / turns[0] if counts_steps else turns[0] / turns[1]
        unit = "{:,.0f} steps/s" if counts_steps else "{:.1f} s"
        spread = f"{ratios.median():.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        rows[part] = [*turns.median().map(unit.format), spread]
    table = pd.DataFrame(rows, ["Earlier", "Now", "Times as fast"]).T
    print(tables.markdown(table.rename_axis("Median")))


if __name__ == "__main__":
    cli.run(main)
