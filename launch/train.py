"""Trains an agent, or resumes its run.

python -m launch.train --gin_file=bandit/pe_pooling.gin --steps=600000
python -m launch.train --gin_file=swarm/atari.gin --gin_file=agents/voting.gin --env=ALE/Pong-v5
"""

from typing import Any

from absl import flags

import pe_agents
from launch import cli

GIN_FILES = flags.DEFINE_multi_string("gin_file", [], "A config; later ones override earlier.")
GIN_PARAMS = flags.DEFINE_multi_string("gin_param", [], "A binding that overrides the files.")
ROOT_DIR = flags.DEFINE_string("root_dir", None, "The run folder. Default: one under runs/.")
SEED = flags.DEFINE_integer("seed", None, "Overrides the config's seed.")
STEPS = flags.DEFINE_integer("steps", None, "Overrides the config's environment steps.")
ENV = flags.DEFINE_string("env", None, "DeepSea-N, or a Gymnasium id: my_module:MyEnv-v0.")
NAME = flags.DEFINE_string("name", None, "The agent's name in reports.")
PORT = flags.DEFINE_integer("port", None, "Only learn, from launch.actor processes on this port.")
EVERYWHERE = flags.DEFINE_bool(
    "listen_everywhere", False, "Open --port to other machines. There is no authentication."
)
DRY_RUN = flags.DEFINE_bool("dry_run", False, "Check and describe the run; write nothing.")


def main() -> None:
    files, params = GIN_FILES.value, GIN_PARAMS.value
    options: dict[str, Any] = {"seed": SEED.value, "steps": STEPS.value, "env": ENV.value}
    options["port"] = PORT.value
    if DRY_RUN.value:
        print(pe_agents.dry_run(files, params, **options))
        return
    options["listen_everywhere"] = EVERYWHERE.value
    summary = pe_agents.train(files, params, **options, root_dir=ROOT_DIR.value, name=NAME.value)
    speed = summary["steps_per_second"]
    print(f"{summary['env_steps']:,} steps" + (f" at {speed:,.0f} a second" if speed else ""))
    if "episodes_to_solve" in summary:
        solved, played = summary["episodes_to_solve"], summary["episodes"]
        print(f"Solved in {solved:,} episodes" if solved else f"Not solved in {played:,} episodes")
    scores = {key.removeprefix("eval_"): summary[key] for key in summary if key.startswith("eval_")}
    print("Evaluation:", ", ".join(f"{name} {value:.4g}" for name, value in scores.items()))
    print(f"Export: {summary['root_dir']}/policy")


if __name__ == "__main__":
    cli.run(main)
