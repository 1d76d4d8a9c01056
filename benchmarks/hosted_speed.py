"""CartPole at the sizes of `swarm/gym.gin`, beside Stable-Baselines3's DQN.

Each side is timed by the wall clock from its warm-up on, our logs included and evaluation left
out. They take turns, so that a slow spell of the machine falls on all. A second table shows
where a tick's time goes.
"""

import functools
import importlib.util
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

import pe_agents
from benchmarks import peers
from launch import cli
from pe_agents.analysis import tables
from pe_agents.config.request import Request

ROUNDS = flags.DEFINE_integer("rounds", 3, "Turns for each side.", lower_bound=1)

_WARMUP_STEPS, _TIMED_STEPS = 2_000, 30_000
_AGENTS: dict[str, tuple[str, str | None]] = {
    "Double DQN": ("double", None),
    "Swarm": ("swarm", None),
}
if importlib.util.find_spec("reverb"):
    _AGENTS["Double DQN on Reverb"] = ("double", "@ReverbReplay")


def request(agent: str, replay: str | None = None) -> Request:
    bindings = [f"Experiment.replay = {replay}", "Evaluation.every_steps = 1_000_000"]
    return Request.create(["swarm/gym.gin", f"agents/{agent}.gin"], bindings)


def our_speed(wanted: Request) -> float:
    last = _WARMUP_STEPS + _TIMED_STEPS
    with tempfile.TemporaryDirectory() as folder:
        options = {"steps": last + 8, "root_dir": folder, "quiet": True}
        pe_agents.train(wanted.gin_files, wanted.gin_params, **options)  # type: ignore[arg-type]
        seconds = pd.read_csv(Path(folder, "metrics.csv"), index_col="env_steps")["seconds"]
    return _TIMED_STEPS / (seconds[last] - seconds[_WARMUP_STEPS])


def race() -> pd.DataFrame:
    peer = functools.partial(peers.stable_baselines3, "cartpole", "cpu")
    sides: dict[str, Callable[[], float]] = {
        "Stable-Baselines3, one thread": lambda: peer(1, _WARMUP_STEPS, _TIMED_STEPS),
        "Stable-Baselines3, its default threads": lambda: peer(0, _WARMUP_STEPS, _TIMED_STEPS),
        **{name: functools.partial(our_speed, request(*x)) for name, x in _AGENTS.items()},
    }
    speeds = pd.DataFrame({name: run() for name, run in sides.items()} for _ in range(ROUNDS.value))
    ratios = speeds.div(speeds.iloc[:, :2].max(axis=1), axis=0)
    columns = {
        "Steps a second": speeds.median().map("{:,.0f}".format),
        "Times its faster setting": ratios.median().map("{:.2f}".format),
        "Range": ratios.apply(lambda x: f"{x.min():.2f} to {x.max():.2f}"),
    }
    return pd.DataFrame(columns).rename_axis("Median")


def breakdown(wanted: Request) -> dict[str, str]:
    from pe_agents.training import session

    with tempfile.TemporaryDirectory() as folder, session.prepared(wanted) as trainer:
        assert trainer.replay
        trainer.replay.open(Path(folder, "workspace"))
        driver, actions = trainer.driver, np.arange(trainer.env.batch_size) % 2
        driver.restart(0)
        calls = [functools.partial(driver.advance, np.full(driver.max_ticks, n)) for n in (0, 1)]
        calls.append(lambda: [trainer.env.advance(actions) for _ in range(driver.max_ticks)])  # type: ignore[arg-type]
        turns = [[timeit.timeit(call, number=1) for call in calls] for _ in range(100)]
    playing, whole, stepping = 1e6 * np.median(turns, axis=0) / driver.max_ticks
    parts = {
        "Environments": stepping,
        "Acting and storing": playing - stepping,
        "Sampling and learning": whole - playing,
    }
    return {name: f"{value:.0f}" for name, value in parts.items()}


def main() -> None:
    print(tables.markdown(race()), end="\n\n")
    parts = {name: breakdown(request(*x)) for name, x in _AGENTS.items()}
    print(tables.markdown(pd.DataFrame(parts).T.rename_axis("µs for 8 steps and an update")))


if __name__ == "__main__":
    cli.run(main)
