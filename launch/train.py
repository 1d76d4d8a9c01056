"""Trains an agent, or resumes its run.

python -m launch.train --env=CartPole-v1
python -m launch.train --gin_file=bandit/pe_pooling.gin --steps=600000
python -m launch.train --gin_file=swarm/atari.gin --gin_file=agents/voting.gin --env=ALE/Pong-v5
"""

from absl import flags

import pe_agents
from launch import cli
from launch.outcome import print_outcome

GIN_FILES = flags.DEFINE_multi_string("gin_file", [], "Later ones win. Default: what suits --env.")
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
INIT_FROM = flags.DEFINE_string(
    "init_from", None, "A run or zoo model, whose weights to start from."
)
DRY_RUN = flags.DEFINE_bool("dry_run", False, "Check and describe the run; write nothing.")


def main() -> None:
    files, params = GIN_FILES.value, GIN_PARAMS.value
    options = cli.keywords(SEED, STEPS, ENV, PORT, INIT_FROM)
    if DRY_RUN.value:
        print(pe_agents.dry_run(files, params, **options))
        return
    options |= cli.keywords(ROOT_DIR, NAME, EVERYWHERE)
    print_outcome(pe_agents.train(files, params, **options))


if __name__ == "__main__":
    cli.run(main)
