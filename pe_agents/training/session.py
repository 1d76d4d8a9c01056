"""One call of `train`: build the run, claim its folder, and hand it to the loop."""

import contextlib
import importlib.metadata
import platform
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gin
import tensorflow as tf

from pe_agents import runtime, signals
from pe_agents.config import loading
from pe_agents.config.request import FREE_TO_CHANGE, Request
from pe_agents.config.settings import Experiment
from pe_agents.errors import ConfigError, EnvironmentFault, Interrupted, RunError, one_line
from pe_agents.runs import files
from pe_agents.runs.folder import RunFolder
from pe_agents.training.assembly import Trainer
from pe_agents.training.loop import Loop
from pe_agents.version import __version__

_PACKAGES = ("tensorflow", "keras", "tf-agents", "dm-reverb", "gymnasium", "ale-py", "numpy")
_TO_GO_ON = {
    "steps": "Raise --steps",
    "episodes": "Raise Experiment.episodes",
    "stop_when_solved": "Bind Experiment.stop_when_solved=False",
}


@contextlib.contextmanager
def prepared(request: Request) -> Iterator[Trainer]:
    """The requested run, checked and ready to start. Nothing has been written."""
    request.require_every_file_to_count()
    with loading.loaded(request.gin_files, request.bindings), contextlib.ExitStack() as resources:
        with loading.as_config_errors():
            trainer = Trainer(resources, request)
        loading.require_all_read(request.gin_files, request.bindings)
        yield trainer


def train(request: Request, root_dir: Path | None, quiet: bool) -> dict[str, Any]:
    say = runtime.printer(quiet)
    with prepared(request) as trainer:
        experiment = trainer.experiment
        folder = RunFolder(root_dir or request.default_folder(trainer.env.name, experiment.seed))
        with folder.locked():
            if folder.exists() and _is_finished(folder, experiment):
                advice = _TO_GO_ON[str(_ended_by(folder.read_summary(), experiment))]
                say(f"{folder.path} is finished already. {advice} to train further.")
            else:
                identity = _identity(request, trainer, folder)
                say(f"Training {identity['name']} on {trainer.env.name}, in {folder.path}")
                say("\n".join(_notices(request, trainer)))
                try:
                    _run(trainer, folder, identity, quiet)
                finally:  # Its workspace is in the folder, and must go while that is locked.
                    if trainer.replay is not None:
                        trainer.replay.close()
            return {**folder.read_summary(), "root_dir": str(folder.path)}


def _notices(request: Request, trainer: Trainer) -> Iterator[str]:
    device = runtime.describe_device(trainer.device)
    precision = ", in mixed precision" * trainer.mixed_precision
    yield f"Device: {device}{precision}. Replay: {trainer.replay_name}."
    if trainer.mask_notice:
        yield f"Action masks: {trainer.mask_notice}."
    if request.port:
        host = socket.gethostname() if request.listen_everywhere else "localhost"
        yield f"Start launch.actor with the same config, and --server={host}:{request.port}"
    if request.listen_everywhere:
        yield f"Warning: anyone who can reach port {request.port} can read and alter this run."
    if trainer.experiment.steps <= (warmup := trainer.schedule.warmup_steps):
        yield f"Warning: nothing is learned in the first {warmup:,} steps, the warm-up."
    elif trainer.experiment.steps < (first := warmup + trainer.schedule.update_every_steps):
        yield f"Warning: nothing is learned before the first update, at step {first:,}."


def _run(trainer: Trainer, folder: RunFolder, identity: dict[str, Any], quiet: bool) -> None:
    with signals.deferred() as check_signals:
        try:
            folder.sign_lock()
            if not folder.exists():
                folder.write_summary({**identity, "finished": False, "env_steps": 0})
            files.write_text(folder.config, gin.operative_config_str())
            loop = Loop(trainer, folder, identity)
            if loop.progress.env_steps:
                runtime.printer(quiet)(f"Resuming from step {loop.progress.env_steps:,}")
            loop.run(check_signals, quiet)
        except Interrupted as stop:
            message = f"{stop} at step {loop.progress.env_steps:,}; the same command resumes"
            raise Interrupted(message, stop.signal_number) from None
        except EnvironmentFault as fault:
            step = loop.progress.env_steps + trainer.driver.unreported_steps
            raise RunError(f"at step {step}, {fault}") from fault
        except (OSError, tf.errors.ResourceExhaustedError) as error:
            raise RunError(f"cannot go on in {folder.path}: {one_line(error)}") from error


def _is_finished(folder: RunFolder, experiment: Experiment) -> bool:
    """Refuses a folder that holds another run, or one that cannot be resumed."""
    summary, steps = folder.read_summary(), experiment.steps
    if not summary["env_steps"] and not folder.config.exists():
        return False
    with loading.as_config_errors():
        changes = loading.differences(folder.config.read_text(encoding="utf-8"))
    refused = [
        f"{name} is {then!r} there and {now!r} here"
        for name, (then, now) in changes.items()
        if name not in FREE_TO_CHANGE
    ]
    if refused:
        more = f" (and {len(refused) - 3} more)" if len(refused) > 3 else ""
        raise ConfigError(
            f"{folder.path} holds a different run: {'; '.join(refused[:3])}{more}. "
            "Pick another root_dir"
        )
    if steps < min(summary["steps"], summary["env_steps"]):
        raise ConfigError(
            f"{folder.path} is at step {summary['env_steps']}, past the {steps} steps asked for"
        )
    if limit := _ended_by(summary, experiment):
        if summary["finished"]:
            return True
        if f"Experiment.{limit}" in changes:  # The run would end without its last evaluation.
            raise ConfigError(f"{folder.path} has met the new Experiment.{limit} already")
    if summary["env_steps"] and not folder.complete_checkpoints():
        raise ConfigError(f"{folder.path} cannot be resumed: its checkpoints are gone")
    return False


def _ended_by(summary: dict[str, Any], experiment: Experiment) -> str | None:
    counts = (summary["env_steps"], summary.get("episodes", 0), summary.get("episodes_to_solve"))
    return experiment.ended_by(*counts)


def _identity(request: Request, trainer: Trainer, folder: RunFolder) -> dict[str, Any]:
    versions = {"pe-agents": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    stored = folder.read_summary() if folder.exists() else {}
    return {
        "versions": versions,
        "name": request.name or stored.get("name", request.label),
        "fingerprint": request.fingerprint(),
        "environment": trainer.env.name,
        "environment_settings": trainer.env_settings,
        "seed": trainer.experiment.seed,
        "steps": trainer.experiment.steps,
        "device": trainer.device,
        "mixed_precision": trainer.mixed_precision,
    }
