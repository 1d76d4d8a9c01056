"""The time and memory of refusals, of many actions and of large reports, and a long run's growth.

Each refusal runs under a cap of 4 GB on its address space.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from launch import cli
from pe_agents.runs.folder import RunFolder

_CAP_BYTES = 4 * 10**9
_TRAIN = [sys.executable, "-m", "launch.train", "--gin_file=swarm/gym.gin"]
_HUGE_SPACE = """
import gymnasium
class Huge(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(10**7), gymnasium.spaces.Discrete(2)
gymnasium.register("Huge-v0", Huge)
"""
_MANY_ACTIONS = """
import gymnasium
class Wide(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(2)
    def __init__(self, actions):
        self.action_space = gymnasium.spaces.Discrete(actions)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 1, float(action == 0), True, False, {}
for actions in (2_500, 5_000, 10_000):
    gymnasium.register(f"Wide{actions}-v0", Wide, kwargs={"actions": actions})
"""
_TOO_LARGE = [
    "--env=huge:Huge-v0",
    "--gin_param=Schedule.batch_size=1_000_000_000",
    "--gin_param=Experiment.num_envs=100_000",
    "--gin_param=Experiment.replay_capacity=10_000_000_000",
    "--gin_param=mlp_torso.units=[100_000, 100_000]",
]
_GROWTH_STEPS = (40_000, 120_000)


def measure(title: str, command: list[str], folder: Path, is_capped: bool = False) -> None:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (_CAP_BYTES, _CAP_BYTES))

    start = time.perf_counter()
    process = subprocess.Popen(
        command,
        cwd=folder,
        preexec_fn=cap if is_capped else None,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert process.stderr
    message, (_, _, usage) = process.stderr.read().strip(), os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    print(f"{title}: {seconds:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB. {message}", flush=True)


def write_runs(root: Path, agents: int, seeds: int) -> None:
    rng = np.random.default_rng(0)
    for agent, seed in np.ndindex(agents, seeds):
        folder = RunFolder(root / f"{agent}-{seed}")
        folder.path.mkdir(parents=True)
        names = {"name": f"agent {agent}", "environment": "Env-v0", "seed": seed}
        folder.write_summary({**names, "steps": 19, "env_steps": 19, "finished": True})
        rows = "".join(f"{step},{rng.normal(step)}\n" for step in range(20))
        folder.metrics.write_text(f"env_steps,eval_return\n{rows}")
        folder.episodes.write_text(f"env_steps,return\n{rows}")


def growth(folder: Path) -> float:
    """In bytes a step, between two points after the replay is full."""
    bindings = ["Experiment.replay_capacity=2000", "Evaluation.every_steps=1_000_000"]
    flags = [*(f"--gin_param={x}" for x in bindings), "--steps=1000000", f"--root_dir={folder}"]
    memory = []
    with psutil.Popen(
        [*_TRAIN, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as run:
        for steps in _GROWTH_STEPS:
            log = RunFolder(folder).metrics
            while run.poll() is None and not (log.exists() and f"\n{steps}," in log.read_text()):
                time.sleep(0.2)
            memory.append(run.memory_info().rss)
        run.kill()
    return np.diff(memory)[0] / np.diff(_GROWTH_STEPS)[0]


def many_actions(scratch: Path) -> None:
    (scratch / "wide.py").write_text(_MANY_ACTIONS)
    explore = [*_TRAIN[:-1], "--gin_file=explore/gym.gin", "--gin_param=Schedule.warmup_steps=64"]
    for actions in (2_500, 5_000, 10_000):
        command = [*explore, f"--env=wide:Wide{actions}-v0", "--steps=128"]
        measure(f"Exploring {actions:,} actions", command, scratch)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "huge.py").write_text(_HUGE_SPACE)
        for flag in _TOO_LARGE:
            measure(flag, [*_TRAIN, flag], scratch, is_capped=True)
        many_actions(scratch)
        for agents, seeds in ((2, 500), (100, 5)):
            write_runs(runs := scratch / f"runs{agents}", agents, seeds)
            report = [sys.executable, "-m", "launch.report", str(runs), "--output=report"]
            measure(f"A report on {agents} agents × {seeds} seeds", report, scratch)
        print(f"CartPole on Reverb, once it is full: {growth(scratch / 'run'):+.0f} bytes a step")


if __name__ == "__main__":
    cli.run(main)
