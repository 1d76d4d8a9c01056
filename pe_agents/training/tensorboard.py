"""A run's log rows, as TensorBoard's scalars, and its config as text and hyperparameters."""

import textwrap
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.scalar.metadata import create_summary_metadata
from tensorboard.plugins.text.summary_v2 import text_pb

from pe_agents.config.gin_text import values_in


class TensorBoard:
    def __init__(self, folder: Path, first_step: int) -> None:
        """A TensorBoard that is open forgets what it has read from `first_step` on."""
        folder.mkdir(exist_ok=True)
        self._file = tf.io.TFRecordWriter(str(folder / f"events.out.tfevents.{time.time():.6f}"))
        self._write(file_version="brain.Event:2")
        for _ in range(2):  # It passes over the first start that it sees, and old logs have none.
            self._write(step=first_step, session_log={"status": "START"})

    def add_row(self, row: Mapping[str, float]) -> None:
        scalars = (_scalar(_tag(name), x) for name, x in row.items() if name != "env_steps")
        self._write(step=int(row["env_steps"]), summary=Summary(value=scalars))

    def add_config(self, config: str) -> None:
        settings = {
            name: value if isinstance(value, bool | int | float | str) else repr(value)
            for name, value in values_in(config).items()
        }
        as_code = textwrap.indent(config, "    ")
        values = [*text_pb("config", as_code).value, *hparams_pb(settings).value]
        self._write(summary=Summary(value=values))

    def close(self) -> None:
        self._file.close()

    def _write(self, **fields: Any) -> None:
        """In one record: `tf.summary.scalar` for each would cost a small run 5% of its speed."""
        self._file.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._file.flush()


def _scalar(tag: str, value: float) -> Summary.Value:
    tensor = {"dtype": "DT_FLOAT", "float_val": [value]}
    return Summary.Value(tag=tag, tensor=tensor, metadata=create_summary_metadata(None, None))


def _tag(column: str) -> str:
    """`eval_return` is `eval/return`; other columns stand under `train/`."""
    if column.startswith("eval_"):
        return column.replace("_", "/", 1)
    return f"train/{column.removeprefix('train_')}"
