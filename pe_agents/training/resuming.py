"""What a command may do with a folder that holds a run already."""

from pathlib import Path
from typing import Any

from pe_agents.config import loading, stored
from pe_agents.config.request import FREE_TO_CHANGE, Request
from pe_agents.config.settings import Experiment
from pe_agents.errors import ConfigError
from pe_agents.runs.folder import RunFolder


def default_folder(request: Request, environment: str, seed: int) -> Path:
    """Files of one name may hold different configs: the later one's folder gets a digest."""
    usual = RunFolder(request.default_folder(environment, seed))
    own = usual.path.with_name(f"{usual.path.name}-{request.config_digest()}")
    return (
        own
        if own.exists() or (has_begun(usual) and _other_settings(usual, request))
        else usual.path
    )


def has_begun(folder: RunFolder) -> bool:
    return folder.exists() and bool(folder.read_summary()["env_steps"] or folder.config.exists())


def former_bindings(folder: RunFolder, request: Request) -> list[str]:
    return stored.former_bindings(folder, request.bound_values()) if has_begun(folder) else []


def is_finished(folder: RunFolder, request: Request, experiment: Experiment) -> bool:
    """Refuses a folder that holds another run, or one that is past where it should end."""
    summary, steps = folder.read_summary(), experiment.steps
    if refused := _other_settings(folder, request):
        more = f" (and {len(refused) - 3} more)" if len(refused) > 3 else ""
        raise ConfigError(
            f"{folder.path} holds a different run: {'; '.join(refused[:3])}{more}. "
            "Pick another root_dir"
        )
    limit = ended_by(summary, experiment)
    if limit and _was_finished_here(summary, experiment):
        return summary["finished"]
    if steps < min(summary["steps"], summary["env_steps"]):
        raise ConfigError(
            f"{folder.path} is at step {summary['env_steps']}, past the {steps} steps asked for"
        )
    if limit and not summary["finished"] and f"Experiment.{limit}" in _changes(folder, request):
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


def _changes(folder: RunFolder, request: Request) -> dict[str, tuple[Any, Any]]:
    with loading.as_config_errors():
        return loading.differences(stored.read(folder), former_bindings(folder, request))


def _other_settings(folder: RunFolder, request: Request) -> list[str]:
    return [
        f"{name} is {then!r} there and {now!r} here"
        for name, (then, now) in _changes(folder, request).items()
        if name not in FREE_TO_CHANGE
    ]
