"""Using a run's weights: evaluation and export."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from pe_agents.annotations import Count, require
from pe_agents.assembly.agent import Agent
from pe_agents.config import gin_text, loading, stored
from pe_agents.config.request import as_strings
from pe_agents.errors import ConfigError, one_line
from pe_agents.evaluation import video
from pe_agents.evaluation.baselines import Baselines, by_name, evaluator
from pe_agents.evaluation.best import BestPolicy
from pe_agents.evaluation.scoring import Evaluator, Scores
from pe_agents.runs import checksums, files
from pe_agents.runs.finding import find
from pe_agents.runs.folder import EXPORTED_WEIGHTS, MODEL, PROGRESS, RunFolder
from pe_agents.runtime import seeds

_STATISTICS = ("observation_statistics", "value_statistics")
_TRAINING_ONLY = ("Exploration.", "Prioritization.", "Schedule.", "Rules.acting", "Rules.target")


def evaluate(
    run: Path,
    gin_params: str | Sequence[str],
    episodes: int | None,
    seed: int = 0,
    untrained: bool = False,
    video_path: Path | None = None,
    video_steps: int = 0,
    baselines: Baselines = None,
    best: bool = False,
) -> dict[str, Scores]:
    given = by_name(baselines)
    require("episodes", episodes, Count | None)
    if video_path is not None:
        video.require_valid(video_path, video_steps)
    bindings = as_strings(gin_params)
    for name in gin_text.bound_values((), bindings):
        if name.startswith(_TRAINING_ONLY):
            raise ConfigError(
                f"{name} affects only training; see Evaluation.epsilon and Rules.evaluation"
            )
    with loaded(run, bindings, best) as agent:
        episodes = agent.evaluation.episodes if episodes is None else episodes
        configured = dict(agent.evaluation.yardsticks or {})
        with loading.as_config_errors():
            env = agent.envs.for_evaluation(episodes)
            agents = {"agent": agent} | ({"untrained": Agent(agent.resources)} if untrained else {})
            if taken := (agents | configured).keys() & given.keys():
                raise ConfigError(f"there is a policy called {min(taken)} already")
            games = episodes, seeds.derive(seed, "test"), agent.jit_compile
            ours = {name: Evaluator(env, x.policy(env), *games) for name, x in agents.items()}
            theirs = {
                name: evaluator(name, x, env, *games) for name, x in (configured | given).items()
            }
        loading.require_all_read([], bindings)
        if video_path is not None:
            video.write(agent, games[1], video_path, video_steps)
        scores = {name: play() for name, play in ours.items()}
        if env.normalization is not None and env.normalization.is_in_export():
            env.normalization.switch_off()  # A baseline sees what an export takes.
        return scores | {name: play() for name, play in theirs.items()}


@contextlib.contextmanager
def loaded(run: Path, bindings: Sequence[str], best: bool = False) -> Iterator[Agent]:
    """The run's agent with its latest or best weights, under its config and then `bindings`."""
    folder = find(run)
    weights = latest_weights(folder)
    stored.read(folder)  # Refuses a config that has been changed.
    # The device that trained the run need not exist here, and its export is in float32.
    bindings = ["Experiment.device = None", "Experiment.mixed_precision = False", *bindings]
    with loading.loaded([folder.config], bindings), contextlib.ExitStack() as resources:
        with loading.as_config_errors():
            agent = Agent(resources)
            _read(weights, agent)
            if best:
                BestPolicy.of(folder).give_to(agent.trained_state())
        yield agent


def stored_arrays(run: Path) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """A run's latest weights in order, and its statistics by name, with nothing built."""
    weights = latest_weights(find(run))
    with files.readable_by_tensorflow(weights.parent) as readable:
        reader = tf.train.load_checkpoint(str(readable / weights.name))
        view = tf.train.CheckpointView(str(readable / weights.name))

        def value(node: int) -> np.ndarray:
            attribute = view._object_graph_proto.nodes[node].attributes[0]
            return reader.get_tensor(attribute.checkpoint_key)

        held = view.children(0)
        arrays = [value(node) for node in view.children(held["weights"]).values()]
        return arrays, {name: value(held[name]) for name in _STATISTICS if name in held}


def _read(weights: Path, agent: Agent) -> None:
    with files.readable_by_tensorflow(weights.parent) as readable:
        prefix = str(readable / weights.name)
        try:
            held = tf.train.CheckpointView(prefix).children(0)
            state = {name: item for name, item in agent.trained_state().items() if name in held}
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


def latest_weights(folder: RunFolder) -> Path:
    """A finished run's are in its export, and also in its last checkpoint."""
    summary, saved = folder.read_summary(), folder.complete_checkpoints()
    damage = checksums.export_damage(folder.policy) if summary["finished"] else None
    if summary["finished"] and not damage:
        return folder.policy / EXPORTED_WEIGHTS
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
