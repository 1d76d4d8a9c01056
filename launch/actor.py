"""Plays for a learner that was started with --port. Give it the learner's own config.

python -m launch.train --gin_file=swarm/gym.gin --port=8008
python -m launch.actor --gin_file=swarm/gym.gin --server=localhost:8008
"""

from absl import flags

import pe_agents
from launch import cli

SERVER = flags.DEFINE_string("server", None, "The learner's HOST:PORT.", required=True)
GIN_FILES = flags.DEFINE_multi_string("gin_file", [], "As the learner's.")
GIN_PARAMS = flags.DEFINE_multi_string("gin_param", [], "As the learner's.")
SEED = flags.DEFINE_integer("seed", None, "As the learner's. Each actor draws its own games.")
ENV = flags.DEFINE_string("env", None, "As the learner's.")
WAIT = flags.DEFINE_float("wait_seconds", 60, "How long the learner may take to appear.")


def main() -> None:
    pe_agents.act(GIN_FILES.value, GIN_PARAMS.value, **cli.keywords(SERVER, SEED, ENV, WAIT))


if __name__ == "__main__":
    cli.run(main)
