"""A run's logs: `metrics.csv` and `episodes.csv`, kept in step with TensorBoard's files."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pe_agents.errors import ConfigError
from pe_agents.runs import checksums, files
from pe_agents.runs.folder import RunFolder


class Logs:
    """Append-only files that can be cut back to a checkpoint, so no step is logged twice."""

    def __init__(
        self,
        folder: RunFolder,
        metric_names: Sequence[str],
        episode_names: Sequence[str],
        sizes: Mapping[str, int],
    ) -> None:
        """Keeps only what had been written when `sync` returned `sizes`."""
        self._folder = folder
        for path in self._files():
            size = sizes.get(self._key(path))
            if size is None:
                path.unlink()
            elif path.stat().st_size > size:
                with path.open("r+b") as file:
                    file.truncate(size)
        self._metrics = _Table(folder.metrics, metric_names)
        self._episodes = _Table(folder.episodes, episode_names)

    def add_episodes(self, columns: Mapping[str, np.ndarray]) -> None:
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        self._episodes.append(dict(zip(columns, row, strict=True)) for row in rows)

    def add_row(self, row: Mapping[str, float]) -> None:
        self._metrics.append([row])

    def sync(self) -> dict[str, int]:
        """Puts everything on disk, and returns each file's size."""
        for path in self._files():
            files.sync(path)
        return {self._key(path): path.stat().st_size for path in self._files()}

    def checksums(self) -> dict[str, int]:
        return {x.name: checksums.of(x) for x in (self._folder.metrics, self._folder.episodes)}

    def _files(self) -> list[Path]:
        folder = self._folder
        paths = [folder.metrics, folder.episodes, *folder.tensorboard.glob("events.out.*")]
        return [path for path in paths if path.exists()]

    def _key(self, path: Path) -> str:
        return path.relative_to(self._folder.path).as_posix()


def damage(folder: RunFolder, summary: Mapping[str, Any]) -> dict[Path, str]:
    """What is wrong with each log of a finished run: it must end where the summary does."""
    (_, last_row), (episodes, _) = _ending(folder.metrics), _ending(folder.episodes)
    is_whole = {
        folder.metrics: last_row == summary["env_steps"],
        folder.episodes: episodes is not None and episodes == summary.get("episodes", episodes),
    }
    return {x: f"{x} is missing, cut short or damaged" for x in is_whole if not is_whole[x]}


def _ending(path: Path) -> tuple[int | None, float | None]:
    """A log's number of rows and its last step, if every row is whole."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header, count, steps = next(rows := filter(any, csv.reader(file))), 0, "0"
            column = header.index("env_steps")
            for row in rows:
                if len(row) != len(header):
                    return None, None
                count, steps = count + 1, row[column]
        return count, float(steps)
    except (OSError, csv.Error, ValueError, StopIteration):
        return None, None


def require_as_synced(folder: RunFolder, sizes: Mapping[str, int], sums: Mapping[str, int]) -> None:
    """Rows must not be added to a log that has been cut short, or saved by another program."""
    for path in (folder.metrics, folder.episodes):
        if path.exists() and (size := sizes.get(path.name)):
            with path.open("rb") as file:
                file.seek(size - 2)
                ending = file.read(2)  # All that format 1 can be checked by.
            found = checksums.of(path, size)
            if ending[1:] != b"\n" or ending == b"\r\n" or sums.get(path.name, found) != found:
                raise ConfigError(
                    f"{path} is not as its run wrote it: restore it, or move it away to go on "
                    "with a new log"
                )


class _Table:
    """A CSV file. One that exists keeps its columns."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self._path = path
        if not path.exists():
            path.write_text(",".join(columns) + "\n")
        with path.open(newline="") as file:
            self._columns = next(csv.reader(file))

    def append(self, rows: Iterable[Mapping[str, float]]) -> None:
        lines = [",".join(_text(row.get(name)) for name in self._columns) + "\n" for row in rows]
        if lines:
            with self._path.open("a") as file:
                file.writelines(lines)


def _text(value: float | None) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, int) else f"{value:.7g}"
