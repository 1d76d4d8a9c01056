"""Checkpoints: numbered folders that hold the model, the replay and the counters together."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import tensorflow as tf

from pe_agents import seeds
from pe_agents.config.settings import Experiment
from pe_agents.errors import ConfigError, RunError, one_line
from pe_agents.runs import files
from pe_agents.runs.folder import FORMAT_VERSION, MODEL, RunFolder
from pe_agents.training import state
from pe_agents.training.assembly import Trainer
from pe_agents.training.progress import Progress

_REPLAY = "replay"
_PROGRESS = "progress.json"
_STEPS_ON_THEIR_WAY = 10_000


def save(folder: RunFolder, trainer: Trainer, progress: Progress, logs: dict[str, int]) -> None:
    """Adds a checkpoint, and then prunes old ones. `logs` holds the log files' sizes."""
    if not all(np.isfinite(weight).all() for weight in trainer.algorithm.network.get_weights()):
        raise RunError(f"the weights are NaN or infinite at step {progress.env_steps}")
    earlier = folder.complete_checkpoints()
    path = folder.checkpoints / f"{int(earlier[-1].name) + 1 if earlier else 1:06d}"
    try:
        with files.replacing(path) as partial:
            partial.mkdir(parents=True)
            state.write(trainer, partial / MODEL)
            if trainer.replay is not None:
                trainer.replay.save(partial / _REPLAY)
            record = {
                "format_version": FORMAT_VERSION,
                "progress": dataclasses.asdict(progress),
                "logs": logs,
            }
            (partial / _PROGRESS).write_text(json.dumps(record, indent=2))
    except (OSError, RuntimeError, tf.errors.OpError) as error:
        raise RunError(f"cannot write the checkpoint {path}: {one_line(error)}") from error
    for old in folder.complete_checkpoints()[: -trainer.checkpoints.keep]:
        files.discard(old)


def start(folder: RunFolder, trainer: Trainer) -> tuple[Progress, dict[str, int]]:
    """Readies `trainer` at the latest checkpoint, if any. Returns what `save` was given."""
    for leftover in folder.checkpoints.glob(f"*{files.PARTIAL}"):
        files.remove(leftover)
    workspace = folder.checkpoints / f"{_REPLAY}{files.PARTIAL}"
    saved = folder.complete_checkpoints()
    if not saved:
        _restart_episodes(trainer, 0)
        if trainer.replay is not None:
            trainer.replay.open(workspace)
        return Progress(), {}
    try:
        return _restore(saved[-1], trainer, workspace)
    except ConfigError:
        raise  # A port in use says nothing against the checkpoint.
    except (
        OSError,
        RuntimeError,
        ValueError,
        AssertionError,
        tf.errors.OpError,
    ) as error:
        advice = f"; remove it to resume from {saved[-2].name}" if len(saved) > 1 else ""
        raise RunError(f"cannot read {saved[-1]}: {one_line(error)[:300]}{advice}") from error


def _restore(path: Path, trainer: Trainer, workspace: Path) -> tuple[Progress, dict[str, int]]:
    record = json.loads((path / _PROGRESS).read_text())
    progress = Progress(**record["progress"])
    # A TensorFlow environment is then overwritten by its saved state. Others have none.
    _restart_episodes(trainer, progress.env_steps)
    state.read(trainer, path / MODEL, record.get("format_version", 1))
    if trainer.replay is not None:
        trainer.replay.open(workspace, path / _REPLAY)
        _require_whole_replay(trainer.replay.size(), trainer.experiment, progress.env_steps)
    return progress, record["logs"]


def _require_whole_replay(size: int, experiment: Experiment, env_steps: int) -> None:
    expected = min(env_steps, experiment.replay_capacity)
    # Actors hold back their newest steps, and one that is killed takes them with it.
    slack = max(expected // 2, _STEPS_ON_THEIR_WAY) if experiment.remote_actors else 0
    if size < expected - slack:
        raise ValueError(f"its replay holds {size} transitions instead of {expected}")


def _restart_episodes(trainer: Trainer, env_steps: int) -> None:
    trainer.driver.restart(seeds.derive(trainer.experiment.seed, "training", env_steps))
