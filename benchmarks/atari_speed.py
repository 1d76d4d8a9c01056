"""Pong with the Nature CNN, batch 32 and an update every 4 steps, on the device in use.

`--part=peer` races our Double DQN against Stable-Baselines3's DQN, `steps` shows where a
step's time goes, and `cover` what the exact cover adds to a Bootstrapped update. `100k`
instead times the two Atari-100k configs, on a game with all 18 actions. Rivals take turns,
so that a slow spell of the machine falls on both. "Stolen" is the time that a virtual
machine's host gave to others: above a few percent, the cores were not idle.
"""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
from absl import flags

import pe_agents
from benchmarks import peers
from launch import cli
from pe_agents import registry
from pe_agents.config.request import Request
from pe_agents.runtime import devices

if TYPE_CHECKING:
    from pe_agents.training.trainer import Trainer

_USUAL_PARTS = ["peer", "steps", "cover"]
PARTS = flags.DEFINE_multi_enum("part", _USUAL_PARTS, [*_USUAL_PARTS, "100k"], "")
ROUNDS = flags.DEFINE_integer("rounds", 3, "Turns for each side of the race.", lower_bound=1)
GIN_PARAMS = flags.DEFINE_multi_string("gin_param", [], "Such as Experiment.jit_compile=False.")

_NUM_ENVS, _WARMUP_STEPS, _TIMED_STEPS = 8, 400, 1_600


def request(agent: str, *bindings: str) -> Request:
    common = [
        f"Experiment.num_envs = {_NUM_ENVS}",
        f"Schedule.warmup_steps = {_WARMUP_STEPS}",
        "Evaluation.episodes = 1",
        "Experiment.environment = 'ALE/Pong-v5'",
    ]
    files = ["swarm/atari.gin", f"agents/{agent}.gin"]
    return Request.create(files, [*common, *bindings, *GIN_PARAMS.value])


def our_speed() -> tuple[float, str]:
    """As `launch.train` reports it, and the device that it used."""
    double, steps = request("double"), _WARMUP_STEPS + _TIMED_STEPS
    with tempfile.TemporaryDirectory() as folder:
        summary = pe_agents.train(
            double.gin_files, double.gin_params, steps=steps, root_dir=folder, quiet=True
        )
    return summary["steps_per_second"], summary["device"]


def race() -> None:
    print("our steps/s   Stable-Baselines3's   ratio   stolen")
    ratios = []
    for _ in range(ROUNDS.value):
        psutil.cpu_times_percent()
        ours, device = our_speed()
        kind = "cuda" if device.startswith("GPU") else "cpu"
        theirs = peers.stable_baselines3("pong", kind, 0, _WARMUP_STEPS, _TIMED_STEPS)
        ratios.append(ours / theirs)
        stolen = getattr(psutil.cpu_times_percent(), "steal", 0)
        print(f"{ours:11.1f}{theirs:22.1f}{ratios[-1]:8.2f}{stolen:8.0f}%")
    where = devices.describe(device)
    print(f"Median ratio, with both on {where}: {statistics.median(ratios):.2f}")


def dqn(trainer: "Trainer") -> Any:
    """Its algorithm, whose parts are timed here without regard to the contract."""
    return trainer.algorithm


@contextlib.contextmanager
def warmed_up(wanted: Request) -> Iterator["Trainer"]:
    from pe_agents.training import session

    with tempfile.TemporaryDirectory() as folder, session.prepared(wanted) as trainer:
        dqn(trainer).replay.open(Path(folder, "workspace"))
        trainer.driver.restart(0)
        trainer.driver.advance(np.zeros(_WARMUP_STEPS // _NUM_ENVS, int))
        yield trainer


def milliseconds(call: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        call()
    return 1000 * (time.perf_counter() - start) / times


def in_turns(calls: Sequence[Callable[[], object]], rounds: int) -> np.ndarray:
    """The milliseconds of each, as `[calls, rounds]`."""
    return np.array([[milliseconds(call) for call in calls] for _ in range(rounds)]).T


def one_update(trainer: "Trainer") -> Callable[[], float]:
    """On a fixed batch. Reading the loss waits for the device."""
    learn, batch = dqn(trainer).learn, dqn(trainer).replay.sample()
    learn(batch, ())
    return lambda: float(learn(batch, ())[0]["loss"])


def breakdown() -> None:
    for agent in ("double", "swarm"):
        with warmed_up(request(agent)) as trainer:
            device = trainer.agent.hardware.device
            print(f"{agent} on {device}, ms for {_NUM_ENVS} steps: {_breakdown(trainer)}")


def _breakdown(trainer: "Trainer") -> str:
    updates, noops = _NUM_ENVS // 4, np.zeros(_NUM_ENVS, int)
    learning = updates * milliseconds(one_update(trainer), 20)
    emulating = milliseconds(lambda: trainer.env.advance(noops), 50)
    playing = milliseconds(lambda: trainer.driver.advance(np.array([0])), 50)
    parts = {
        "emulating": emulating,
        "acting and storing": playing - emulating,
        "sampling": updates * milliseconds(dqn(trainer).replay.sample, 100),
        "learning": learning,
        "all, overlapped": milliseconds(lambda: trainer.driver.advance(np.array([updates])), 20),
    }
    return ", ".join(f"{name} {value:.1f}" for name, value in parts.items())


def cover() -> None:
    """The heads are first moved off their targets, or each would accept only one action."""
    for heads in (5, 10):
        updates = []
        for agent in ("bootstrapped", "swarm"):
            with warmed_up(request(agent, f"ensemble_dqn.num_heads = {heads}")) as trainer:
                target = dqn(trainer).collect_policy.target_network
                target.set_weights(target.copy().get_weights())
                updates.append(one_update(trainer))
        bootstrapped, swarm = in_turns(updates, rounds=100)
        plain, added = np.median(bootstrapped), np.median(swarm - bootstrapped)
        print(f"{heads} heads: the cover adds {added / plain:.1%} to an update of {plain:.1f} ms")


def atari_100k() -> None:
    bindings = [f"Schedule.warmup_steps = {_WARMUP_STEPS}", "Evaluation.episodes = 1"]
    steps = _WARMUP_STEPS + _NUM_ENVS * np.arange(9)
    with contextlib.ExitStack() as stack:
        turns = []
        for name in ("atari_100k", "atari_100k_quick"):
            wanted = Request.create([f"swarm/{name}.gin"], bindings, env="ALE/Boxing-v5")
            trainer = stack.enter_context(warmed_up(wanted))
            updates = trainer.agent.schedule.updates_between(steps)
            turns.append(partial(trainer.driver.advance, updates))
        full, quick = in_turns(turns, rounds=30)
    print(f"atari_100k.gin takes {np.median(full / quick):.2f} times as long")


def main() -> None:
    registry.load()
    for part in PARTS.value:
        {"peer": race, "steps": breakdown, "cover": cover, "100k": atari_100k}[part]()


if __name__ == "__main__":
    cli.run(main)
