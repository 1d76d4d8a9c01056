"""From what a user calls a run to its folder."""

from pathlib import Path

from pe_agents.errors import ConfigError, suggestion
from pe_agents.runs.folder import RunFolder

_ZOO = Path(__file__).parents[1] / "zoo"


def folders() -> dict[str, RunFolder]:
    """The zoo's, by name."""
    candidates = (RunFolder(path) for path in sorted(_ZOO.iterdir()))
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
