"""A run's log rows, as TensorBoard's scalars."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf


class TensorBoard:
    def __init__(self, folder: Path) -> None:
        with tf.device("CPU:0"):
            self._writer = tf.summary.create_file_writer(str(folder))

    def add_row(self, row: Mapping[str, float]) -> None:
        with self._writer.as_default(step=row["env_steps"]):
            for name, value in row.items():
                if name != "env_steps":
                    tf.summary.scalar(_tag(name), value)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def _tag(column: str) -> str:
    """`eval_return` is `eval/return`; other columns stand under `train/`."""
    if column.startswith("eval_"):
        return column.replace("_", "/", 1)
    return f"train/{column.removeprefix('train_')}"
