"""What both ways of keeping transitions in a Reverb table share."""

import abc
import collections
import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import TimeStep
from tf_agents.typing import types

from pe_agents.replay.interface import Layout
from pe_agents.replay.windows import Record

with contextlib.suppress(ImportError):  # `ReverbReplay` says so, if it is asked for.
    import reverb

CHUNK_LENGTH = 10  # Longer chunks compress better, but each sample unpacks whole chunks.
_MAX_UNCONFIRMED_ITEMS = 8 * CHUNK_LENGTH


class Items(abc.ABC):
    """How steps become a table's items, and those windows again.

    Attributes:
        transitions: In each item.
        signature: Of an item's columns.
    """

    table: str
    transitions: int
    signature: tuple[tf.TensorSpec, ...]

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.streams: list[Stream] = []

    def connect(self, client: "reverb.Client", timeout_seconds: int) -> None:
        count = self._layout.num_envs // self.transitions
        self.streams = [Stream(client, self, timeout_seconds) for _ in range(count)]

    @abc.abstractmethod
    def add(self, time_step: TimeStep, records: Record, outcome: TimeStep, priority: float) -> None:
        """Writes one step of each environment."""

    @abc.abstractmethod
    def windows(self, columns: Sequence[tf.Tensor]) -> tuple[types.NestedTensor, Record]:
        """What `from_window` takes, from a batch of items: `transitions` batches in a row."""


class Stream:
    """Appends rows, and makes an item of the window that starts at each step's.

    An item is a window of consecutive rows, since Reverb misreads any other selection. It may
    reach into other episodes: `to_transition` tells them apart by the records' ages.

    Attributes:
        blank: A row that belongs to no episode. Its last column has the records.
        ends_with_blank: Whether a flush has broken off the run of rows.
    """

    def __init__(self, client: "reverb.Client", items: Items, timeout_seconds: int) -> None:
        self._table, self._timeout_ms = items.table, 1000 * timeout_seconds
        lengths = [spec.shape[0] for spec in items.signature]
        history = max(lengths) + CHUNK_LENGTH
        self._writer = client.trajectory_writer(history, validate_items=False)
        # Its Python layer, which we pass over, costs five times what the writing does.
        self._native = self._writer._writer
        for column in range(len(lengths)):
            chunks = reverb.pybind.ConstantChunkerOptions(CHUNK_LENGTH, history)
            self._native.ConfigureChunker(column, chunks)
        self.blank = [np.zeros(x.shape[1:], x.dtype.as_numpy_dtype) for x in items.signature]
        self.blank[-1] -= 1
        self.ends_with_blank = True
        self._windows = [collections.deque[Any](maxlen=length) for length in lengths]
        self._is_step = collections.deque([False] * lengths[-1], maxlen=lengths[-1])
        self._items, self._priority = 0, 1.0

    def append(self, row: list[np.ndarray], priority: float | None = None) -> None:
        """Only a step has a priority."""
        for window, cell in zip(self._windows, self._native.Append(row), strict=True):
            window.append(cell)
        self.ends_with_blank = row is self.blank
        self._is_step.append(priority is not None)
        self._priority = priority or self._priority
        if self._is_step[0]:
            item = list(map(list, self._windows))
            self._native.CreateItem(self._table, self._priority, item, [False] * len(item))
            self._items += 1
            if self._items % CHUNK_LENGTH == 0:
                # Flushing everything would cut chunks short; this only bounds the backlog.
                self._writer.flush(_MAX_UNCONFIRMED_ITEMS, self._timeout_ms)

    def flush(self) -> None:
        """Returns once the server holds an item for every step, however short its window."""
        while any(itertools.islice(self._is_step, 1, None)):
            self.append(self.blank)
        self._writer.flush(0, self._timeout_ms)

    def close(self) -> None:
        self._writer.close()


def pack(nest: types.NestedArray) -> np.ndarray:
    """Arrays `[batch, ...]` as one: each Reverb column costs memory in every item."""
    leaves = [np.asarray(leaf).reshape(len(leaf), -1) for leaf in tf.nest.flatten(nest)]
    return np.concatenate(leaves, axis=1, dtype=np.float64)


def unpack(packed: tf.Tensor, specs: types.NestedTensorSpec) -> types.NestedTensor:
    """From `[batch, steps, numbers]`."""
    parts = tf.nest.pack_sequence_as(specs, tf.split(packed, sizes(specs), axis=-1))
    return tf.nest.map_structure(
        lambda x, spec: tf.cast(tf.reshape(x, [-1, packed.shape[1], *spec.shape]), spec.dtype),
        parts,
        specs,
    )


def sizes(specs: types.NestedTensorSpec) -> list[int]:
    return [spec.shape.num_elements() for spec in tf.nest.flatten(specs)]
