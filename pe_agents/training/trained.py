"""Using a run's weights: evaluation and export."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from pe_agents import seeds
from pe_agents.errors import ConfigError, require_integer
from pe_agents.training import checkpoints, config, saved_model
from pe_agents.training.assembly import Player
from pe_agents.training.evaluation import Evaluator, Scores
from pe_agents.training.request import as_strings
from pe_agents.training.run_folder import RunFolder


def evaluate(
    run: Path, gin_params: str | Sequence[str], episodes: int | None, seed: int
) -> dict[str, Scores]:
    bindings = as_strings(gin_params)
    with _loaded(run, bindings) as player:
        episodes = player.evaluation.episodes if episodes is None else episodes
        require_integer("episodes", episodes)
        with config.as_config_errors():
            env = player.evaluation_env(episodes)
            yardsticks = player.evaluation.yardsticks or {}
            policies = {"agent": player.policy(env)}
            policies |= {name: make(env) for name, make in yardsticks.items()}
            evaluators = {
                name: Evaluator(
                    env, policy, episodes, seeds.derive(seed, "test"), player.jit_compile
                )
                for name, policy in policies.items()
            }
        config.require_all_read([], bindings)
        return {name: evaluator() for name, evaluator in evaluators.items()}


def export(run: Path, output: Path) -> None:
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise ConfigError(f"{output} exists already: export to a new folder")
    with _loaded(run, ()) as player, config.as_config_errors():
        saved_model.write(player.policy(player.env), player.env.first_action, output.resolve())


@contextlib.contextmanager
def _loaded(run: Path, bindings: Sequence[str]) -> Iterator[Player]:
    folder = RunFolder(run)
    weights = _latest_weights(folder)
    # The device that trained the run need not exist here.
    bindings = ["Experiment.device = None", *bindings]
    with config.loaded([folder.config], bindings), contextlib.ExitStack() as resources:
        with config.as_config_errors():
            player = Player(resources)
            checkpoint = tf.train.Checkpoint(weights=list(player.q_network.model.weights))
            checkpoint.read(str(weights)).expect_partial().assert_existing_objects_matched()
        yield player


def _latest_weights(folder: RunFolder) -> Path:
    is_finished = folder.read_summary()["finished"]
    if is_finished and folder.policy.is_dir():
        return folder.policy / saved_model.WEIGHTS
    if saved := folder.complete_checkpoints():
        return saved[-1] / checkpoints.MODEL
    raise ConfigError(f"{folder.path} has no checkpoint and no export yet")
