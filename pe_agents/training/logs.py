"""A run's logs: `metrics.csv`, `episodes.csv` and TensorBoard."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from pe_agents.runs import files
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
        with tf.device("CPU:0"):
            self._tensorboard = tf.summary.create_file_writer(str(folder.tensorboard))

    def add_episodes(self, columns: Mapping[str, np.ndarray]) -> None:
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        self._episodes.append(dict(zip(columns, row, strict=True)) for row in rows)

    def add_row(self, row: Mapping[str, float]) -> None:
        self._metrics.append([row])
        with self._tensorboard.as_default(step=row["env_steps"]):
            for name, value in row.items():
                if name != "env_steps":
                    tf.summary.scalar(_tag(name), value)

    def sync(self) -> dict[str, int]:
        """Puts everything on disk, and returns each file's size."""
        self._tensorboard.flush()
        for path in self._files():
            files.sync(path)
        return {self._key(path): path.stat().st_size for path in self._files()}

    def close(self) -> None:
        self._tensorboard.close()

    def _files(self) -> list[Path]:
        folder = self._folder
        paths = [folder.metrics, folder.episodes, *folder.tensorboard.glob("events.out.*")]
        return [path for path in paths if path.exists()]

    def _key(self, path: Path) -> str:
        return path.relative_to(self._folder.path).as_posix()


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


def _tag(column: str) -> str:
    """`eval_return` is `eval/return`; other columns stand under `train/`."""
    if column.startswith("eval_"):
        return column.replace("_", "/", 1)
    return f"train/{column.removeprefix('train_')}"
