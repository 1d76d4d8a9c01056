"""Searches gin bindings with Optuna. Repeating the command resumes the search.

python -m launch.tune --gin_file=my_search.gin --root_dir=runs/search
"""

from absl import flags

import pe_agents
from launch import cli, executor_flags

GIN_FILES = flags.DEFINE_multi_string("gin_file", [], "A file that binds Tune.config and more.")
GIN_PARAMS = flags.DEFINE_multi_string("gin_param", [], "A binding for Tune, or for every run.")
ROOT_DIR = flags.DEFINE_string("root_dir", "runs/tune", "Gets the study, its runs and best.gin.")
AS_STORED = flags.DEFINE_bool("as_stored", False, "Go on with the config that its trials stored.")
flags.adopt_module_key_flags(executor_flags)


def main() -> None:
    options = cli.keywords(ROOT_DIR, AS_STORED)
    pe_agents.tune(GIN_FILES.value, GIN_PARAMS.value, executor=executor_flags.executor(), **options)


if __name__ == "__main__":
    cli.run(main)
