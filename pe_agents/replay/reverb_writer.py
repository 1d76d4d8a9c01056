"""Writing environments' steps to Reverb, each frame once."""

import collections
import itertools
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, StepType, TimeStep

from pe_agents.replay.interface import Layout
from pe_agents.replay.windows import Record, record_spec

if TYPE_CHECKING:
    import reverb

TABLE = "replay"
CHUNK_LENGTH = 10  # Longer chunks compress better, but each sample unpacks whole chunks.
_MAX_UNCONFIRMED_ITEMS = 8 * CHUNK_LENGTH


def pack(records: Record) -> np.ndarray:
    """Records `[batch, ...]` as one array: each Reverb column costs memory in every item."""
    leaves = [np.reshape(leaf, [len(leaf), -1]) for leaf in tf.nest.flatten(records)]
    return np.concatenate(leaves, axis=1, dtype=np.float64)


def unpack(packed: tf.Tensor, layout: Layout) -> Record:
    """From `[batch, steps, numbers]`."""
    specs = record_spec(layout)
    parts = tf.nest.pack_sequence_as(specs, tf.split(packed, _sizes(layout), axis=-1))
    return tf.nest.map_structure(
        lambda x, spec: tf.cast(tf.reshape(x, [-1, layout.n_step, *spec.shape]), spec.dtype),
        parts,
        specs,
    )


def _sizes(layout: Layout) -> list[int]:
    return [spec.shape.num_elements() for spec in tf.nest.flatten(record_spec(layout))]


def item_signature(layout: Layout) -> tuple[tf.TensorSpec, ...]:
    """An item's columns: a window of each observation entry's frames, then of records."""
    frames = (
        tf.TensorSpec([layout.frame_stack + layout.n_step, *spec.shape], spec.dtype)
        for spec in tf.nest.flatten(layout.frame_spec)
    )
    return (*frames, tf.TensorSpec([layout.n_step, sum(_sizes(layout))], tf.float64))


class StepWriter:
    """Writes the steps of a batch of environments, each to a stream of its own."""

    def __init__(self, client: "reverb.Client", layout: Layout, timeout_seconds: int) -> None:
        self._layout = layout
        self._ages = np.zeros(layout.num_envs, np.int64)
        self._streams = [_Stream(client, layout, 1000 * timeout_seconds) for _ in self._ages]

    def add(
        self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep, priority: float
    ) -> None:
        is_first = time_step.step_type == StepType.FIRST
        self._ages = np.where(is_first, 0, self._ages + 1)
        action, _, info = policy_step
        records = pack(Record(self._ages, action, outcome.reward, outcome.discount, info))
        observations = tf.nest.flatten(time_step.observation)
        next_frames = tf.nest.flatten(self._layout.newest_frame(outcome.observation))
        for env, stream in enumerate(self._streams):
            stream.priority = priority
            if is_first[env] or not stream.ends_with_observation:
                stream.begin([leaf[env] for leaf in observations])
            stream.add_step([leaf[env] for leaf in next_frames], records[env])

    def flush(self) -> None:
        for stream in self._streams:
            stream.flush()

    def close(self) -> None:
        for stream in self._streams:
            stream.close()


class _Stream:
    """Appends rows of (frame, record) to a stream, and makes each step an item.

    An item is a window of consecutive rows, since Reverb misreads any other selection.
    It may reach into other episodes: `to_transition` tells them apart by the records' ages.
    """

    def __init__(self, client: "reverb.Client", layout: Layout, timeout_ms: int) -> None:
        self._layout = layout
        self._timeout_ms = timeout_ms
        signature = item_signature(layout)
        history = layout.frame_stack + layout.n_step + CHUNK_LENGTH
        self._writer = client.trajectory_writer(history, validate_items=False)
        for column in range(len(signature)):
            self._writer.configure(
                (column,), num_keep_alive_refs=history, max_chunk_length=CHUNK_LENGTH
            )
        *self._blank_frame, blank = (
            np.zeros(s.shape[1:], s.dtype.as_numpy_dtype) for s in signature
        )
        self._no_record = blank - 1
        self._columns: tuple = ()
        self._is_step = collections.deque([False] * layout.n_step, maxlen=layout.n_step)
        self.ends_with_observation = False
        self.priority = 1.0

    def begin(self, observation: list[np.ndarray]) -> None:
        """Appends the frames of the observation that the next step starts from."""
        if self._layout.frame_stack == 1:
            self._append(observation, None)
        else:
            for frame in np.moveaxis(observation[0], -1, 0):
                self._append([frame], None)
        self.ends_with_observation = True

    def add_step(self, next_frame: list[np.ndarray], record: np.ndarray) -> None:
        self._append(next_frame, record)
        # Flushing everything would cut chunks short; this only bounds the backlog.
        self._writer.flush(_MAX_UNCONFIRMED_ITEMS, self._timeout_ms)

    def flush(self) -> None:
        """Returns once the server holds an item for every step, however short its window."""
        while any(itertools.islice(self._is_step, 1, None)):
            self._append(self._blank_frame, None)
            self.ends_with_observation = False
        self._writer.flush(0, self._timeout_ms)

    def close(self) -> None:
        self._writer.close()

    def _append(self, frame: list[np.ndarray], record: np.ndarray | None) -> None:
        row = (
            *(np.array(leaf, order="C") for leaf in frame),
            self._no_record if record is None else record,
        )
        self._writer.append(row)
        self._columns = self._columns or self._writer.history  # Slow to look up, and constant.
        self._is_step.append(record is not None)
        if self._is_step[0]:
            *frames, records = self._columns
            steps, stack = self._layout.n_step, self._layout.frame_stack
            item = (*(column[-stack - steps :] for column in frames), records[-steps:])
            self._writer.create_item(TABLE, self.priority, item)
