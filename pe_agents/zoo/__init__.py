"""Trained models, by name. Listing them loads no TensorFlow.

Each is a finished run folder, cut down to its config, summary and export. Its summary
also has a description, its score on new games, and the command that made it.
"""

from typing import Any

from pe_agents.errors import ConfigError, suggestion
from pe_agents.exports.loading import Export
from pe_agents.runs.finding import folders

__all__ = ["load", "models"]


def models() -> dict[str, dict[str, Any]]:
    """Each model's summary, with "description", "score" and "command"."""
    return {name: folder.read_summary() for name, folder in folders().items()}


def load(name: str) -> Any:
    """The model's SavedModel. Call its `signatures["serving_default"]`."""
    if name not in folders():
        raise ConfigError(f"the zoo has no model {name}{suggestion(name, folders())}")
    return Export(folders()[name].path).model
