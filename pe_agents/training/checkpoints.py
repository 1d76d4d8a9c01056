"""Checkpoints: numbered folders that hold the model, the replay and the counters together."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from pe_agents.config.settings import Experiment
from pe_agents.errors import ConfigError, EnvironmentFault, RunError, one_line
from pe_agents.evaluation.best import BestPolicy
from pe_agents.runs import checksums, files, logs
from pe_agents.runs.folder import FORMAT_VERSION, MODEL, PROGRESS, REPLAY, RunFolder
from pe_agents.runtime import seeds
from pe_agents.training import state
from pe_agents.training.progress import Progress
from pe_agents.training.trainer import Trainer

_STEPS_ON_THEIR_WAY = 10_000
# What reading a checkpoint without checksums may raise.
_UNREADABLE = (
    OSError,
    RuntimeError,
    ValueError,
    LookupError,
    TypeError,
    AssertionError,
    tf.errors.OpError,
)


def save(folder: RunFolder, trainer: Trainer, progress: Progress, run_logs: logs.Logs) -> None:
    """Adds a checkpoint, and then prunes old ones."""
    if not all(np.isfinite(weight).all() for weight in trainer.algorithm.network.get_weights()):
        raise RunError(f"the weights are NaN or infinite at step {progress.env_steps}")
    earlier = folder.complete_checkpoints()
    path = folder.checkpoints / f"{int(earlier[-1].name) + 1 if earlier else 1:06d}"
    try:
        with files.replacing(path) as partial:
            partial.mkdir(parents=True)
            state.write(trainer, partial / MODEL)
            if trainer.replay is not None:
                trainer.replay.save(partial / REPLAY)
            trainer.best.write(partial)
            record = {
                "format_version": FORMAT_VERSION,
                "progress": dataclasses.asdict(progress),
                "logs": run_logs.sync(),
                "log_checksums": run_logs.checksums(),
            }
            (partial / PROGRESS).write_text(json.dumps(record, indent=2))
            checksums.record(partial)
    except (OSError, RuntimeError, tf.errors.OpError) as error:
        raise RunError(f"cannot write the checkpoint {path}: {one_line(error)}") from error
    for old in folder.complete_checkpoints()[: -trainer.checkpoints.keep]:
        files.discard(old)


def start(
    folder: RunFolder, trainer: Trainer, say: Callable[[str], None] = print
) -> tuple[Progress, dict[str, int]]:
    """Readies `trainer` at the latest sound checkpoint, if any. Also returns the logs' sizes."""
    for leftover in folder.checkpoints.glob(f"*{files.PARTIAL}"):
        files.remove(leftover)
    workspace = folder.checkpoints / f"{REPLAY}{files.PARTIAL}"
    faults: dict[Path, str] = {}
    for path in reversed(folder.complete_checkpoints()):
        if damage := checksums.damage(path):
            faults[path] = damage
            continue
        try:
            restored = _restore(folder, path, trainer, workspace)
        except (ConfigError, EnvironmentFault):
            raise  # These say nothing against the checkpoint.
        except _UNREADABLE as error:
            faults[path] = f"{path} cannot be read: {one_line(error)[:300]}"
            if checksums.are_recorded(
                path
            ):  # It is as it was written, so the cause lies elsewhere.
                raise RunError(faults[path]) from error
            if trainer.replay is not None:
                trainer.replay.close()
            continue
        for damaged, fault in faults.items():
            files.discard(aside := damaged.with_suffix(".damaged"))
            damaged.rename(aside)
            say(f"Warning: {fault}, so the run goes back to checkpoint {path.name}.")
        return restored
    if faults:
        raise RunError(f"{next(iter(faults.values()))}, and no earlier checkpoint is sound")
    _restart_episodes(trainer, 0)
    if trainer.replay is not None:
        trainer.replay.open(workspace)
    return Progress(), {}


def _restore(
    folder: RunFolder, path: Path, trainer: Trainer, workspace: Path
) -> tuple[Progress, dict[str, int]]:
    record = json.loads((path / PROGRESS).read_text())
    progress = Progress(**record["progress"])
    logs.require_as_synced(folder, record["logs"], record.get("log_checksums", {}))
    # A TensorFlow environment is then overwritten by its saved state. Others have none.
    _restart_episodes(trainer, progress.env_steps)
    with files.readable_by_tensorflow(path) as readable:
        state.read(trainer, readable / MODEL, record.get("format_version", 1))
        if trainer.replay is not None:
            trainer.replay.open(workspace, readable / REPLAY)
            _require_whole_replay(trainer.replay.size(), trainer.experiment, progress.env_steps)
    trainer.best = BestPolicy.read(path)
    if trainer.env.learned_statistics():  # Its copies take them at a restart.
        _restart_episodes(trainer, progress.env_steps)
    return progress, record["logs"]


def _require_whole_replay(size: int, experiment: Experiment, env_steps: int) -> None:
    expected = min(env_steps, experiment.replay_capacity)
    # Actors hold back their newest steps, and one that is killed takes them with it.
    slack = max(expected // 2, _STEPS_ON_THEIR_WAY) if experiment.remote_actors else 0
    if size < expected - slack:
        raise ValueError(f"its replay holds {size} transitions instead of {expected}")


def _restart_episodes(trainer: Trainer, env_steps: int) -> None:
    trainer.agent.clock.steps.assign(env_steps)
    trainer.driver.restart(seeds.derive(trainer.experiment.seed, "training", env_steps))
