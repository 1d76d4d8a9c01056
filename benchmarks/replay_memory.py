"""The memory of an Atari replay on Reverb, and the cost of its checkpoints, as it fills.

Random play fills the replay of `swarm/atari.gin`. After it is full, 100,000 more steps,
with sampling, show whether memory keeps growing.
"""

import gc
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil
from absl import flags

from launch import cli
from pe_agents import registry

if TYPE_CHECKING:
    from pe_agents.envs import Environment
    from pe_agents.replay import Replay

ENV = flags.DEFINE_string("env", "ALE/Breakout-v5", "The game.")
SIZES = flags.DEFINE_list("sizes", ["200000", "500000", "1000000"], "Transitions, ascending.")
EXTRA_STEPS = flags.DEFINE_integer("extra_steps", 100_000, "Steps after the replay is full.")


def resident_bytes() -> int:
    gc.collect()
    return psutil.Process().memory_info().rss


def random_play(env: "Environment", replay: "Replay") -> Iterator[int]:
    """Stores a tick at a time, and yields the number of steps so far."""
    from tf_agents.trajectories import PolicyStep

    rng, steps = np.random.default_rng(0), 0
    time_step = env.restart(0)
    while True:
        action = rng.integers(0, env.action_spec().maximum + 1, env.batch_size)
        mask = rng.random([env.batch_size, *replay.layout.info_spec.shape]) < 0.5
        step = env.advance(action)
        replay.add(time_step, PolicyStep(action, (), mask), step.outcome)
        time_step, steps = step.time_step, steps + env.batch_size
        yield steps


def main() -> None:
    registry.load()
    from pe_agents.config.request import Request
    from pe_agents.training import session

    sizes = [int(size) for size in SIZES.value]
    bindings = [f"Experiment.replay_capacity = {sizes[-1]}", "Schedule.warmup_steps = 0"]
    request = Request.create("swarm/atari.gin", bindings, env=ENV.value)
    with tempfile.TemporaryDirectory() as scratch, session.prepared(request) as trainer:
        replay, saved = trainer.replay, Path(scratch, "saved")
        assert replay is not None
        replay.open(Path(scratch, "workspace"))
        play, empty = random_play(trainer.env, replay), resident_bytes()
        print("transitions  replay MB  bytes each  checkpoint s  checkpoint MB  MB after it")
        for size in sizes:
            while next(play) < size:
                pass
            held, used = replay.size(), resident_bytes() - empty
            start = time.perf_counter()
            replay.save(saved)
            seconds = time.perf_counter() - start
            on_disk = sum(path.stat().st_size for path in saved.iterdir())
            shutil.rmtree(saved)
            print(
                f"{held:11,}{used / 1e6:11,.0f}{used / held:12,.0f}{seconds:14.1f}"
                f"{on_disk / 1e6:15,.0f}{(resident_bytes() - empty) / 1e6:13,.0f}"
            )

        full = resident_bytes()
        while next(play) < sizes[-1] + EXTRA_STEPS.value:
            replay.sample()
        growth = resident_bytes() / full - 1
        print(
            f"The process holds {full / 1e9:.2f} GB when full, and {growth:+.1%} after more steps."
        )


if __name__ == "__main__":
    cli.run(main)
