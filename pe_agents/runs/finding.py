"""From what a user calls a run to its folder."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pe_agents.errors import ConfigError, suggestion
from pe_agents.runs.folder import RunFolder

Player = TypeVar("Player")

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


def load_finished(kind: Callable[[Path], Player], run: Path, environment: str) -> Player:
    """`kind(folder)` for a finished run on that environment. It is kept until the run changes."""
    path = find(run).path.resolve()
    summary = RunFolder(path).read_summary()
    if summary["environment"] != environment or not summary["finished"]:
        raise ConfigError(f"{path} is not a finished run on {environment}")
    return _load(kind, path, (path / "summary.json").stat().st_mtime_ns)


@functools.lru_cache(maxsize=8)
def _load(kind: Callable[[Path], Any], path: Path, changed_at: int) -> Any:
    return kind(path)
