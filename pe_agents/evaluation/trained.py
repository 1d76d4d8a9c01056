"""Using a run's weights: evaluation and export."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from pe_agents import seeds, xla, zoo
from pe_agents.config import gin_text, loading, stored
from pe_agents.config.request import as_strings
from pe_agents.envs import Environment, Masked
from pe_agents.envs.random_play import random_actions
from pe_agents.errors import ConfigError, one_line, require_integer
from pe_agents.evaluation import conversion, saved_model, video
from pe_agents.evaluation.baselines import Baseline, FunctionPolicy, resolve
from pe_agents.evaluation.best import BestPolicy
from pe_agents.evaluation.player import Player
from pe_agents.evaluation.scoring import Evaluator, Scores
from pe_agents.runs import checksums, files
from pe_agents.runs.folder import MODEL, PROGRESS, RunFolder

_EXAMPLES = 16
_TRAINING_ONLY = ("Exploration.", "Prioritization.", "Schedule.", "Rules.acting", "Rules.target")


def evaluate(
    run: Path,
    gin_params: str | Sequence[str],
    episodes: int | None,
    seed: int = 0,
    untrained: bool = False,
    video_path: Path | None = None,
    video_steps: int = 0,
    baselines: Mapping[str, Baseline] | None = None,
    best: bool = False,
) -> dict[str, Scores]:
    functions = {name: resolve(baseline) for name, baseline in (baselines or {}).items()}
    if video_path is not None:
        video.require_valid(video_path, video_steps)
    bindings = as_strings(gin_params)
    for name in gin_text.bound_values((), bindings):
        if name.startswith(_TRAINING_ONLY):
            raise ConfigError(
                f"{name} affects only training; see Evaluation.epsilon and Rules.evaluation"
            )
    with loaded(run, bindings, best) as player:
        episodes = player.evaluation.episodes if episodes is None else episodes
        require_integer("episodes", episodes)
        with loading.as_config_errors():
            env = player.evaluation_env(episodes)
            policies = {"agent": player.policy(env)}
            if untrained:
                policies["untrained"] = Player(player.resources).policy(env)
            policies |= {k: make(env) for k, make in (player.evaluation.yardsticks or {}).items()}
            if taken := policies.keys() & functions.keys():
                raise ConfigError(f"there is a policy called {min(taken)} already")
            games = episodes, seeds.derive(seed, "test")
            evaluators = {
                name: Evaluator(env, policy, *games, player.jit_compile)
                for name, policy in policies.items()
            }
            with xla.allowed(False):
                for name, function in functions.items():
                    evaluators[name] = Evaluator(env, FunctionPolicy(env, name, function), *games)
        loading.require_all_read([], bindings)
        if video_path is not None:
            video.write(player, seeds.derive(seed, "test"), video_path, video_steps)
        return {name: evaluator() for name, evaluator in evaluators.items()}


def export(run: Path, output: Path, best: bool = False, format: str = "saved_model") -> None:
    if format not in (formats := ["saved_model", *conversion.CONVERTERS]):
        raise ConfigError(f"the format must be one of {formats}, not {format!r}")
    if format in conversion.CONVERTERS:
        if output.exists():
            raise ConfigError(f"{output} exists already: export to a new file")
        with tempfile.TemporaryDirectory() as scratch, loaded(run, (), best) as player:
            export = Path(scratch, "policy")
            with loading.as_config_errors():
                player.export(export)
            conversion.write(export, format, _examples(player.env), player.env.first_action, output)
        return
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise ConfigError(f"{output} exists already: export to a new folder")
    folder, output = zoo.find(run), output.resolve()
    with loading.as_config_errors():
        if not best and _latest_weights(folder).is_relative_to(folder.policy):
            with files.replacing(output) as partial:  # This needs no environment, nor its module.
                shutil.copytree(folder.policy, partial)
        else:
            with loaded(run, (), best) as player:
                player.export(output)


def _examples(env: Environment) -> Iterator[conversion.Arrays]:
    """States of random play, each as a batch of one, by the names of an export's inputs."""
    rng, time_step = np.random.default_rng(0), env.restart(0)
    for _ in range(_EXAMPLES):
        observation, masks = time_step.observation, {}
        if isinstance(observation, Masked):
            own_entry = env.time_step_spec().observation.action_mask.name
            masks = dict.fromkeys({"action_mask", own_entry} - {None}, observation.action_mask)
            observation = observation.observation
        named = observation if isinstance(observation, Mapping) else {"observation": observation}
        yield {name: np.array(x[:1]) for name, x in {**named, **masks}.items()}
        time_step = env.advance(random_actions(env, time_step, rng)).time_step


@contextlib.contextmanager
def loaded(run: Path, bindings: Sequence[str], best: bool = False) -> Iterator[Player]:
    """The run's agent with its latest or best weights, under its config and then `bindings`."""
    folder = zoo.find(run)
    weights = _latest_weights(folder)
    former = stored.former_bindings(folder, gin_text.bound_values((), bindings))
    # The device that trained the run need not exist here, and its export is in float32.
    bindings = ["Experiment.device = None", "Experiment.mixed_precision = False", *bindings]
    with loading.loaded([folder.config], bindings, former), contextlib.ExitStack() as resources:
        with loading.as_config_errors():
            player = Player(resources)
            _read(weights, player)
            if best:
                BestPolicy.of(folder).give_to(player.trained_state())
        yield player


def stored_arrays(run: Path) -> tuple[list[np.ndarray], np.ndarray | None]:
    """A run's latest weights in order, and any observation statistics, with nothing built."""
    weights = _latest_weights(zoo.find(run))
    with files.readable_by_tensorflow(weights.parent) as readable:
        reader = tf.train.load_checkpoint(str(readable / weights.name))
        nodes = tf.train.CheckpointView(str(readable / weights.name))._object_graph_proto.nodes

        def children(node: int) -> dict[str, int]:
            return {child.local_name: child.node_id for child in nodes[node].children}

        def value(node: int) -> np.ndarray:
            return reader.get_tensor(nodes[node].attributes[0].checkpoint_key)

        held = children(0)
        arrays = [value(node) for node in children(held["weights"]).values()]
        statistics = held.get("observation_statistics")
        return arrays, None if statistics is None else value(statistics)


def _read(weights: Path, player: Player) -> None:
    with files.readable_by_tensorflow(weights.parent) as readable:
        prefix = str(readable / weights.name)
        try:
            held = tf.train.CheckpointView(prefix).children(0)
            state = {name: item for name, item in player.trained_state().items() if name in held}
            tf.train.Checkpoint(**state).read(
                prefix
            ).expect_partial().assert_existing_objects_matched()
        except tf.errors.OpError as error:
            raise ConfigError(f"{weights} cannot be read: {one_line(error)[:300]}") from error
        except ValueError as error:
            raise ConfigError(
                "these bindings change the network's shapes, so its weights do not fit. Only "
                f"an equivariant network plays other numbers of arms ({one_line(error)})"
            ) from error


def _latest_weights(folder: RunFolder) -> Path:
    """A finished run's are in its export, and also in its last checkpoint."""
    summary, saved = folder.read_summary(), folder.complete_checkpoints()
    damage = saved_model.damage(folder.policy) if summary["finished"] else None
    if summary["finished"] and not damage:
        return folder.policy / saved_model.WEIGHTS
    if not saved:
        raise ConfigError(
            f"{damage or f'{folder.path} has no export yet'}, and there is no checkpoint"
        )
    if fault := checksums.damage(saved[-1]):
        raise ConfigError(f"{fault}: launch.train can resume from an earlier checkpoint")
    steps = json.loads((saved[-1] / PROGRESS).read_text())["progress"]["env_steps"]
    if damage and steps != summary["env_steps"]:
        raise ConfigError(f"{damage}, and its checkpoint is gone: launch.train can train it again")
    return saved[-1] / MODEL
