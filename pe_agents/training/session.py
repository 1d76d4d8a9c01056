"""One call of `train`: build the run, claim its folder, and hand it to the loop."""

import contextlib
import importlib.metadata
import platform
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from pe_agents.config import loading, objects, overlays, stored
from pe_agents.config.request import Request
from pe_agents.config.settings import Experiment
from pe_agents.errors import ConfigError, RunError, one_line
from pe_agents.runs import checksums, files, logs
from pe_agents.runs.folder import RunFolder
from pe_agents.runtime import devices, libraries, signals, terminal
from pe_agents.training import program_reuse, replays, resuming, warm_start
from pe_agents.training.loop import Loop
from pe_agents.training.trainer import Choices, Trainer
from pe_agents.version import __version__

_PACKAGES = (
    *("tensorflow", "keras", "tf-keras", "tf-agents"),
    *("dm-reverb", "gymnasium", "ale-py", "numpy"),
)
_TO_GO_ON = {
    "steps": "Ask for more steps",
    "callback": "Ask for more steps",
    "episodes": "Raise Experiment.episodes",
    "stop_when_solved": "Bind Experiment.stop_when_solved=False",
}


@contextlib.contextmanager
def prepared(request: Request, folder: RunFolder | None = None) -> Iterator[Trainer]:
    """The requested run, built and checked, as it would go on in `folder`. Nothing is written."""
    gin_files, bindings = request.gin_files, request.bindings
    overlays.require_each_to_count(gin_files)
    overlays.require_heads_for_ensembles(gin_files, bindings)
    defaults, choices = list[str](), Choices()
    if folder and resuming.has_begun(folder):
        defaults, choices = stored.former_defaults(folder), resuming.earlier_choices(folder)
    with loading.loaded(gin_files, bindings, defaults), contextlib.ExitStack() as resources:
        with (
            loading.as_config_errors(),
            libraries.without_collections(),
            program_reuse.between_seeds(resources, choices.mixed_precision),
        ):
            trainer = Trainer(resources, request, choices)
        loading.require_all_read(gin_files, bindings, trainer.idle_settings)
        yield trainer


def train(request: Request, root_dir: Path | None, quiet: bool) -> dict[str, Any]:
    folder = resuming.default_folder(request) if root_dir is None else RunFolder(root_dir)
    with prepared(request, folder) as trainer:
        return train_in(folder, request, trainer, quiet)


def train_in(folder: RunFolder, request: Request, trainer: Trainer, quiet: bool) -> dict[str, Any]:
    say = terminal.printer(quiet)
    if not resuming.has_begun(folder):
        program_reuse.try_export_once(trainer.try_export)
    is_finished = folder.exists() and folder.read_summary()["finished"]
    taken = [] if is_finished or folder.complete_checkpoints() else warm_start.apply(trainer)
    with folder.locked():
        if _has_work_left(folder, trainer.experiment, say):
            identity = _identity(request, trainer, folder)
            say(f"Training {identity['name']} on {trainer.env.name}, in {folder.path}")
            say("\n".join([*_notices(request, trainer), *taken]))
            _run(trainer, folder, identity, quiet)
        return {**folder.read_summary(), "root_dir": str(folder.path)}


def _has_work_left(folder: RunFolder, experiment: Experiment, say: Callable[[str], None]) -> bool:
    if not resuming.has_begun(folder):
        return True
    summary, is_finished = folder.read_summary(), resuming.is_finished(folder, experiment)
    damage = checksums.export_damage(folder.policy) if is_finished else None
    if is_finished and not damage:
        advice = _TO_GO_ON[str(resuming.ended_by(summary, experiment))]
        say(f"{folder.path} is finished already. {advice} to train further.")
        for problem in logs.damage(folder, summary).values():
            say(f"Warning: {problem}.")
        return False
    if not is_finished:
        objects.require_imports_unedited(folder.path, stored.bound_values(folder))
    if summary["env_steps"] and not folder.complete_checkpoints():
        cause = damage or f"{folder.path} cannot be resumed"
        raise ConfigError(f"{cause}: its checkpoints are gone")
    if damage:
        say(f"Warning: {damage}, so the export is written again.")
    for log in (folder.metrics, folder.episodes):
        if summary["env_steps"] and not log.exists():
            say(f"Warning: {log} is missing, so a new one begins.")
    return True


def _notices(request: Request, trainer: Trainer) -> Iterator[str]:
    hardware, replay = trainer.agent.hardware, replays.describe(trainer.agent)
    precision = ", in mixed precision" * hardware.mixed_precision
    yield f"Device: {hardware.notice}{precision}. Replay: {replay}."
    if trainer.agent.envs.mask_notice:
        yield f"Action masks: {trainer.agent.envs.mask_notice}."
    if request.port:
        host = socket.gethostname() if request.listen_everywhere else "localhost"
        yield f"Start launch.actor with the same config, and --server={host}:{request.port}"
    if request.listen_everywhere:
        yield f"Warning: anyone who can reach port {request.port} can read and alter this run."


def _run(trainer: Trainer, folder: RunFolder, identity: dict[str, Any], quiet: bool) -> None:
    try:
        with signals.deferred() as check_signals:
            files.sign_lock(folder.path)
            if not folder.exists():
                folder.write_summary({**identity, "finished": False, "env_steps": 0})
            Loop(trainer, folder, identity, quiet).run(check_signals)
    except (OSError, tf.errors.ResourceExhaustedError) as error:
        raise RunError(f"cannot go on in {folder.path}: {one_line(error)}") from error
    finally:  # Its workspace is in the folder, and must go while that is locked.
        if trainer.replay is not None:
            trainer.replay.close()


def _identity(request: Request, trainer: Trainer, folder: RunFolder) -> dict[str, Any]:
    versions = {"pe-agents": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    before = folder.read_summary() if folder.exists() else {}
    return {
        "versions": versions,
        "name": request.name or before.get("name", request.label),
        "fingerprint": request.fingerprint(),
        "config_digest": request.config_digest(),
        "environment": trainer.env.name,
        "environment_settings": trainer.agent.envs.settings,
        "seed": trainer.experiment.seed,
        "steps": trainer.experiment.steps,
        "device": trainer.agent.hardware.device,
        "processor": devices.processor(trainer.agent.hardware.device),
        "mixed_precision": trainer.agent.hardware.mixed_precision,
        "last_finish": resuming.last_finish(before),
    }
