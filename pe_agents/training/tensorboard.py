"""A run's log rows, as TensorBoard's scalars, and its config as text and hyperparameters."""

import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path

import tensorflow as tf
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.scalar.metadata import create_summary_metadata
from tensorboard.plugins.text.summary_v2 import text_pb

from pe_agents.config.gin_text import values_in


class TensorBoard:
    def __init__(self, folder: Path) -> None:
        with tf.device("CPU:0"):
            self._writer = tf.summary.create_file_writer(str(folder))

    def add_row(self, row: Mapping[str, float]) -> None:
        scalars = (_scalar(_tag(name), x) for name, x in row.items() if name != "env_steps")
        self._write(scalars, int(row["env_steps"]))

    def add_config(self, config: str) -> None:
        settings = {
            name: value if isinstance(value, bool | int | float | str) else repr(value)
            for name, value in values_in(config).items()
        }
        as_code = textwrap.indent(config, "    ")
        self._write([*text_pb("config", as_code).value, *hparams_pb(settings).value], step=0)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _write(self, values: Iterable[Summary.Value], step: int) -> None:
        """In one call: `tf.summary.scalar` for each would cost a small run 5% of its speed."""
        with self._writer.as_default(step):
            tf.summary.experimental.write_raw_pb(Summary(value=values).SerializeToString())


def _scalar(tag: str, value: float) -> Summary.Value:
    tensor = {"dtype": "DT_FLOAT", "float_val": [value]}
    return Summary.Value(tag=tag, tensor=tensor, metadata=create_summary_metadata(None, None))


def _tag(column: str) -> str:
    """`eval_return` is `eval/return`; other columns stand under `train/`."""
    if column.startswith("eval_"):
        return column.replace("_", "/", 1)
    return f"train/{column.removeprefix('train_')}"
