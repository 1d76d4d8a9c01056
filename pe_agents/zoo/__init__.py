"""Trained models, by name. Listing them loads no TensorFlow.

Each is a finished run folder, cut down to its config, summary and export. Its summary
also has a description, its score on new games, and the command that made it.
"""

from pathlib import Path
from typing import Any

from pe_agents.errors import ConfigError, suggestion
from pe_agents.runs import files
from pe_agents.runs.folder import RunFolder

__all__ = ["load", "models"]


def folders() -> dict[str, RunFolder]:
    candidates = (RunFolder(path) for path in sorted(Path(__file__).parent.iterdir()))
    return {folder.path.name: folder for folder in candidates if folder.exists()}


def find(run: Path) -> RunFolder:
    """A run may also be named by its export, or be in the zoo."""
    if not RunFolder(run).exists() and str(run) in folders():
        return folders()[str(run)]
    if not run.exists():
        raise ConfigError(
            f"{run} is not a run folder, nor a name in the zoo{suggestion(str(run), folders())}"
        )
    parent = RunFolder(run.parent)
    return parent if run == parent.policy and parent.exists() else RunFolder(run)


def models() -> dict[str, dict[str, Any]]:
    """Each model's summary, with "description", "score" and "command"."""
    return {name: folder.read_summary() for name, folder in folders().items()}


def load(name: str) -> Any:
    """The model's SavedModel. Call its `signatures["serving_default"]`."""
    if name not in folders():
        raise ConfigError(f"the zoo has no model {name}{suggestion(name, folders())}")
    return files.load_saved_model(folders()[name].policy)
