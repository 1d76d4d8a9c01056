"""What a command may do with a folder that holds a run already."""

import shlex
from typing import Any

from pe_agents.config import loading, stored
from pe_agents.config.request import FREE_TO_CHANGE, Request
from pe_agents.config.settings import Experiment
from pe_agents.errors import ConfigError
from pe_agents.replay import ReverbReplay, RingReplay
from pe_agents.runs.folder import REPLAY, RunFolder
from pe_agents.training.trainer import Choices


def default_folder(request: Request) -> RunFolder:
    """Files of one name may hold different configs: the later one's folder gets a digest."""
    usual, digest = RunFolder(request.default_folder()), request.config_digest()
    own = RunFolder(usual.path.with_name(f"{usual.path.name}-{digest}"))
    is_taken = has_begun(usual) and usual.read_summary().get("config_digest", digest) != digest
    return own if is_taken or own.path.exists() else usual


def has_begun(folder: RunFolder) -> bool:
    return folder.exists() and bool(folder.read_summary()["env_steps"] or folder.config.exists())


def earlier_choices(folder: RunFolder) -> Choices:
    """What its first machine decided, which the checkpoints depend on."""
    saved = [path / REPLAY for path in folder.complete_checkpoints()]
    if not saved:
        return Choices()
    was_ring = any(any(replay.glob("ring.*")) for replay in saved)
    precision = folder.read_summary().get("mixed_precision")
    return Choices(precision, RingReplay if was_ring else ReverbReplay)


def is_finished(folder: RunFolder, experiment: Experiment) -> bool:
    """Refuses a folder that holds another run, or one that is past where it should end."""
    summary, steps = folder.read_summary(), experiment.steps
    _require_same_run(folder)
    limit = ended_by(summary, experiment)
    if limit and _was_finished_here(summary, experiment):
        return summary["finished"]
    if steps < min(summary["steps"], summary["env_steps"]):
        raise ConfigError(
            f"{folder.path} is at step {summary['env_steps']}, past the {steps} steps asked for"
        )
    if limit and not summary["finished"] and f"Experiment.{limit}" in _changes(folder):
        # The run would end without its last evaluation.
        raise ConfigError(f"{folder.path} has met the new Experiment.{limit} already")
    return bool(limit and summary["finished"])


def ended_by(summary: dict[str, Any], experiment: Experiment) -> str | None:
    if summary.get("ended_by") == "callback" and summary["steps"] == experiment.steps:
        return "callback"
    counts = (summary["env_steps"], summary.get("episodes", 0), summary.get("episodes_to_solve"))
    return experiment.ended_by(*counts)


def last_finish(summary: dict[str, Any]) -> int | None:
    """The step at which a run was finished, before any further training."""
    return summary["env_steps"] if summary.get("finished") else summary.get("last_finish")


def _was_finished_here(summary: dict[str, Any], experiment: Experiment) -> bool:
    """Any further training has left no checkpoint. A run ends on a whole tick."""
    is_enough = experiment.steps > summary["env_steps"] - experiment.num_envs
    return is_enough and last_finish(summary) == summary["env_steps"]


def _changes(folder: RunFolder) -> dict[str, tuple[Any, Any]]:
    with loading.as_config_errors():
        return loading.differences(stored.read(folder))


def _require_same_run(folder: RunFolder) -> None:
    changes = [
        f"{name} is {then!r} there and {now!r} here"
        for name, (then, now) in _changes(folder).items()
        if name not in FREE_TO_CHANGE
    ]
    if changes:
        more = f" (and {len(changes) - 3} more)" if len(changes) > 3 else ""
        flags = shlex.join([f"--gin_file={folder.config}", f"--root_dir={folder.path}"])
        raise ConfigError(
            f"{folder.path} holds a different run: {'; '.join(changes[:3])}{more}. Pick another "
            f"root_dir, or resume that run with: python -m launch.train {flags}"
        )
