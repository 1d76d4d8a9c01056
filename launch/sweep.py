"""Trains configs × environments × seeds × bindings. Repeating the command resumes it.

python -m launch.sweep --gin_file=sweeps/thesis.gin --root_dir=runs/thesis --dry_run
python -m launch.sweep --config=Swarm=swarm/gym.gin --config=Double=swarm/gym.gin,agents/double.gin
    --env=CartPole-v1 --env=Acrobot-v1 --seeds=0-4 --root_dir=runs/control
"""

import re
import shlex
from pathlib import Path

from absl import flags

import pe_agents
from launch import cli, executor_flags
from pe_agents.sweeps import planning

GIN_FILES = flags.DEFINE_multi_string("gin_file", [], "A file that binds Sweep.configs and more.")
GIN_PARAMS = flags.DEFINE_multi_string("gin_param", [], "A binding for Sweep, or for every run.")
CONFIGS = flags.DEFINE_multi_string("config", [], "An agent: [NAME=]FILE[,OVERLAY...].")
ENVS = flags.DEFINE_multi_string("env", [], "DeepSea-N, or a Gymnasium id.")
SEEDS = flags.DEFINE_string("seeds", None, "Such as 0,1,2 or 0-9.")
VARIED = flags.DEFINE_multi_string("vary", [], "Values to try: 'Name.parameter=[1, 2]'.")
STEPS = flags.DEFINE_integer("steps", None, "Each run's environment steps.")
ROOT_DIR = flags.DEFINE_string("root_dir", "runs/sweep", "Gets a folder for each run.")
INDEX = flags.DEFINE_integer("index", None, "Train only this run: $SLURM_ARRAY_TASK_ID.")
DRY_RUN = flags.DEFINE_bool("dry_run", False, "List the runs, and check each config and id.")
flags.adopt_module_key_flags(executor_flags)


def main() -> None:
    bindings, root_dir = _bindings(), Path(ROOT_DIR.value)
    if DRY_RUN.value:
        jobs = planning.plan(GIN_FILES.value, bindings, root_dir)
        print(planning.describe(jobs), flush=True)
        planning.check(planning.pick(jobs, INDEX.value))
        return
    options = cli.keywords(ROOT_DIR, INDEX) | {"executor": executor_flags.executor()}
    outcomes = pe_agents.sweep(GIN_FILES.value, bindings, **options)
    if failed := sum(failure is not None for failure in outcomes.values()):
        raise pe_agents.RunError(f"{failed} of {len(outcomes)} run(s) failed")
    if INDEX.value is None:
        print(f"To compare: python -m launch.report {shlex.quote(str(root_dir))} --output=report")


def _bindings() -> list[str]:
    """The flags that stand for bindings, after `--gin_param`."""
    varied = (text.partition("=") for text in VARIED.value)
    grid = ", ".join(f"{name.strip()!r}: {values}" for name, _, values in varied)
    values = {
        "Sweep.configs": CONFIGS.value and repr(_configs(CONFIGS.value)),
        "Sweep.envs": ENVS.value and repr(ENVS.value),
        "Sweep.seeds": SEEDS.value and repr(_seeds(SEEDS.value)),
        "Sweep.grid": grid and f"{{{grid}}}",
        "Experiment.steps": STEPS.present and repr(STEPS.value),
    }
    return [*GIN_PARAMS.value, *(f"{key} = {value}" for key, value in values.items() if value)]


def _configs(texts: list[str]) -> dict[str, list[str]]:
    configs = {}
    for text in texts:
        name, _, files = text.rpartition("=")
        name = name or "+".join(Path(file).stem for file in files.split(","))
        if name in configs:
            raise pe_agents.ConfigError(f"two configs are called {name}: use --config=NAME=FILE")
        configs[name] = files.split(",")
    return configs


def _seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        bounds = re.fullmatch(r"\s*(\d+)(?:-(\d{1,5}))?\s*", part)
        if not bounds or int(bounds[1]) > int(bounds[2] or bounds[1]):
            raise pe_agents.ConfigError(f"--seeds looks like 0,1,2 or 0-9, not {text!r}")
        seeds += range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1)
    return seeds


if __name__ == "__main__":
    cli.run(main)
