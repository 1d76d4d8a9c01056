"""The layout of a run on disk. This module loads no TensorFlow."""

import contextlib
import json
from pathlib import Path
from typing import Any

from pe_agents.errors import ConfigError
from pe_agents.runs import files, protocols

MASKED_SIGNATURE = "with_action_mask"  # Of an export that also takes a mask.
FORMAT_VERSION = 3
MODEL = "model"  # The prefix of the variables' files in a checkpoint.
EXPORTED_WEIGHTS = Path("variables", "variables")  # A checkpoint inside every SavedModel.
REPLAY = "replay"  # A checkpoint's folder for it.
PROGRESS = "progress.json"  # A checkpoint's counters.
_IN_EVERY_SUMMARY = {
    "name": object,
    "environment": str,
    "seed": int,
    "steps": int,
    "env_steps": int,
    "finished": bool,
}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.gin"
        self.summary = path / "summary.json"
        self.metrics = path / "metrics.csv"
        self.episodes = path / "episodes.csv"
        self.tensorboard = path / "tensorboard"
        self.checkpoints = path / "checkpoints"
        self.policy = path / "policy"

    def exists(self) -> bool:
        return self.summary.is_file()

    def read_summary(self) -> dict[str, Any]:
        if not self.exists():
            raise ConfigError(f"{self.path} is not a run folder: it has no summary.json")
        try:
            summary = json.loads(self.summary.read_text(encoding="utf-8-sig"))
            is_newer = summary["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise ConfigError(f"{self.summary} is not a run's summary: {error!r}") from error
        if is_newer:
            raise ConfigError(
                f"{self.path} has format {summary['format_version']}, but this version reads "
                f"formats up to {FORMAT_VERSION}: upgrade pe-agents"
            )
        for name, kind in _IN_EVERY_SUMMARY.items():
            if name not in summary or not isinstance(summary[name], kind):
                raise ConfigError(f'{self.summary} is damaged: it has no proper "{name}"')
        return _with_protocol(summary)

    def write_summary(self, summary: dict[str, Any]) -> None:
        # JSON has no NaN.
        valid = json.loads(json.dumps(summary), parse_constant=lambda _: None)
        text = json.dumps({"format_version": FORMAT_VERSION, **_with_protocol(valid)}, indent=2)
        files.write_text(self.summary, text + "\n")

    def complete_checkpoints(self) -> list[Path]:
        """Oldest first. A checkpoint gets its number only once it is whole."""
        found = (path for path in self.checkpoints.glob("*") if path.name.isdecimal())
        return sorted(found, key=lambda path: int(path.name))

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Refuses a folder that is in use, or that holds anything but a run."""
        if self.path.is_dir() and not self.exists():
            ours = {files.LOCK, self.summary.name + files.PARTIAL}
            if any(entry.name not in ours for entry in self.path.iterdir()):
                raise ConfigError(
                    f"{self.path} is not empty and not a run, since it has no summary.json: "
                    "pick another root_dir"
                )
        return files.locked(self.path)


def _with_protocol(summary: dict[str, Any]) -> dict[str, Any]:
    protocol = protocols.name(summary.get("environment_settings", {}))
    return summary | {"protocol": protocol} if protocol else summary
