"""The replay on a Reverb server: compressed frames, shared between heads by masks."""

import contextlib
import importlib.util
import math
import queue
import shutil
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import gin
import numpy as np
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, StepType, TimeStep
from tf_agents.typing import types

from pe_agents.errors import ConfigError, Error, RunError
from pe_agents.replay.interface import Layout, Replay, Sample
from pe_agents.replay.reverb_items import CHUNK_LENGTH, Items
from pe_agents.replay.reverb_steps import StepItems
from pe_agents.replay.reverb_ticks import TickItems
from pe_agents.replay.windows import Record, from_window
from pe_agents.runtime.programs import packer

AVAILABLE = importlib.util.find_spec("reverb") is not None
if AVAILABLE:
    import reverb

    from pe_agents.replay import reverb_server

TIMEOUT_SECONDS = 20
_BY_TICK = "BY_TICK"  # A file in the checkpoints of `TickItems`.
_ITEM_BYTES = 1_350  # What Reverb needs for an item besides its frame, as measured.

Result = TypeVar("Result")


def require_available(purpose: str) -> None:
    if not AVAILABLE:
        raise ConfigError(
            f"{purpose} needs Reverb, which runs only on Python 3.10 or 3.11, on Linux x86-64"
        )


@gin.configurable(module="pe_agents", denylist=["layout", "seed"])
class ReverbReplay(Replay):
    """Runs its own server, which only this process can reach unless the run has actors.

    Reverb's sampling cannot be seeded, so `seed` has no effect.
    """

    def __init__(self, layout: Layout, seed: int = 0) -> None:
        super().__init__(layout)
        self._resources = contextlib.ExitStack()
        self._sampler: _Prefetcher | None = None
        self._ages = np.zeros(layout.num_envs, np.int64)
        if layout.prioritization:
            self.max_priority = tf.Variable(1.0, trainable=False)
        self._port: int | None = None
        self._other_tables: Sequence[reverb.Table] = ()

    def serve(
        self, port: int = 0, everywhere: bool = False, tables: Sequence["reverb.Table"] = ()
    ) -> None:
        """Has `open` let others connect, to these tables too. By default, only over loopback."""
        self._port, self._everywhere, self._other_tables = port, everywhere, tables

    def open(self, workspace: Path, saved: Path | None = None) -> None:
        require_available("resuming a run whose replay is Reverb's" if saved else "ReverbReplay")
        # Given an incomplete checkpoint, Reverb would start empty in silence.
        if saved is not None and not (saved / "DONE").exists():
            raise RunError(f"{saved} is not a complete Reverb checkpoint")
        sampler = reverb.selectors.Uniform()
        if self.layout.prioritization:
            sampler = reverb.selectors.Prioritized(self.layout.prioritization.priority_exponent)
        by_tick = (saved / _BY_TICK).exists() if saved else TickItems.suits(self.layout)
        items = (TickItems if by_tick else StepItems)(self.layout)
        table = reverb.Table(
            items.table,
            sampler=sampler,
            remover=reverb.selectors.Fifo(),
            max_size=math.ceil(self.layout.capacity / items.transitions),
            rate_limiter=reverb.rate_limiters.MinSize(1),
        )
        self._resources.callback(shutil.rmtree, workspace, ignore_errors=True)
        self.server = self._resources.enter_context(
            reverb_server.running([table, *self._other_tables], workspace, saved, self._port or 0)
        )
        self.connect(f"{reverb_server.HOST}:{self.server.port}")
        if self._port is None:
            self._resources.enter_context(reverb_server.private(self.server.port, items.table))
        elif not self._everywhere:
            reverb_server.keep_to_loopback(self.server.port)
        for other in self._other_tables:  # What a checkpoint has of them is an earlier learner's.
            self._client.reset(other.name)

    def connect(self, address: str) -> None:
        """Uses the server at `address`. An actor calls this in place of `open`."""
        self.address = address
        self._client = reverb.Client(address)
        by_tick = TickItems.table in self._client.server_info(TIMEOUT_SECONDS)
        self._items: Items = (TickItems if by_tick else StepItems)(self.layout)
        self._items.connect(self._client, TIMEOUT_SECONDS)
        for stream in self._items.streams:
            self._resources.callback(stream.close)

    def add(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        self._ages = np.where(time_step.step_type == StepType.FIRST, 0, self._ages + 1)
        action, _, info = policy_step
        records = Record(self._ages, action, outcome.reward, outcome.discount, info)
        priority = 1.0 if self.max_priority is None else float(self.max_priority.numpy())
        with server_must_answer():
            self._items.add(time_step, records, outcome, priority)

    def sample_with_keys(self) -> Sample:
        if self._sampler is None:
            if self.size() == 0:
                raise RunError("cannot sample from an empty replay")
            with tf.device("CPU:0"):
                self._sampler = _Prefetcher(self._dataset(), self._items.transitions)
            self._resources.callback(self._sampler.close)
        with server_must_answer():
            return self._sampler.take()

    def update_priorities(self, keys: tf.Tensor, priorities: tf.Tensor) -> None:
        """Batches that are already on their way were drawn by the old priorities."""
        assert self.max_priority is not None
        updates = dict(zip(np.asarray(keys).tolist(), np.asarray(priorities).tolist(), strict=True))
        if (highest := max(updates.values())) > self.max_priority.numpy():
            self.max_priority.assign(highest)
        with server_must_answer():
            in_time(lambda: self._client.mutate_priorities(self._items.table, updates))

    def size(self) -> int:
        with server_must_answer():
            for stream in self._items.streams:
                stream.flush()
            table = self._client.server_info(TIMEOUT_SECONDS)[self._items.table]
        return table.current_size * self._items.transitions

    def save(self, folder: Path) -> None:
        self.size()  # Flushes the writers.
        # Reverb keeps only its newest checkpoint; moved out, this one stays with the model's.
        shutil.move(self._client.checkpoint(), folder)
        if isinstance(self._items, TickItems):
            (folder / _BY_TICK).touch()

    def close(self) -> None:
        self._resources.close()

    def estimate_bytes(self, frames: types.NestedArray) -> int:
        if TickItems.suits(self.layout):
            row = 8 * TickItems(self.layout).signature[0].shape[-1]
            return int(self.layout.capacity * (_ITEM_BYTES / self.layout.num_envs + row))
        per_frame = 0.0
        for leaf in tf.nest.flatten(frames):
            chunks = np.array_split(leaf, max(len(leaf) // CHUNK_LENGTH, 1))
            deflated = sum(len(zlib.compress(chunk.tobytes(), 1)) for chunk in chunks)
            # Reverb's Snappy packs Atari frames about half as tightly as zlib.
            per_frame += min(2 * deflated, leaf.nbytes) / len(leaf)
        return int(self.layout.capacity * (_ITEM_BYTES + per_frame))

    def _dataset(self) -> tf.data.Dataset:
        """Each element is as many batches in a row as an item has transitions."""
        layout, signature = self.layout, self._items.signature

        def rebuild(read: "reverb.ReplaySample") -> Sample:
            transitions = from_window(*self._items.windows(read.data), layout)
            if not layout.prioritization:
                return Sample(transitions)
            return Sample(transitions, read.info.key, tf.cast(read.info.probability, tf.float32))

        items = reverb.TrajectoryDataset(
            self._client.server_address,
            self._items.table,
            dtypes=tuple(spec.dtype for spec in signature),
            shapes=tuple(spec.shape for spec in signature),
            max_in_flight_samples_per_worker=2 * layout.batch_size,
            num_workers_per_iterator=1,
        )
        batches = items.batch(layout.batch_size, drop_remainder=True)
        return batches.map(tf.autograph.experimental.do_not_convert(rebuild))


class _Prefetcher:
    """Samples on a thread, because a dataset whose server has died blocks for ever."""

    def __init__(self, dataset: tf.data.Dataset, parts: int) -> None:
        """Each element is split into `parts` batches."""
        self._parts, self._pack = parts, packer(dataset.element_spec)
        self._ready: list[Sample] = []
        self._batches: queue.Queue[list[Sample] | Exception] = queue.Queue(maxsize=1)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._fill, args=[dataset], daemon=True)
        self._thread.start()

    def take(self) -> Sample:
        if not self._ready:
            batches = self._batches.get(timeout=TIMEOUT_SECONDS)
            if isinstance(batches, Exception):
                raise batches
            self._ready = batches
        return self._ready.pop()

    def close(self) -> None:
        self._closed.set()
        with contextlib.suppress(queue.Empty):
            self._batches.get_nowait()
        self._thread.join(timeout=2)

    def _fill(self, dataset: tf.data.Dataset) -> None:
        try:
            for element in dataset:
                self._batches.put(self._split(element) if self._parts > 1 else [element])
                if self._closed.is_set():
                    return
        except Exception as error:
            self._batches.put(error)

    def _split(self, element: Sample) -> list[Sample]:
        """Here, since a dataset spends more Python on each tensor that it yields."""
        with tf.device("CPU:0"):
            columns = [tf.split(leaf, self._parts) for leaf in tf.nest.flatten(element)]
        return [self._pack(iter(leaves)) for leaves in zip(*columns, strict=True)]


@contextlib.contextmanager
def server_must_answer() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (reverb.ReverbError, RuntimeError, tf.errors.OpError, queue.Empty) as error:
        cause = str(error).partition("\n")[0] or f"nothing within {TIMEOUT_SECONDS} s"
        raise RunError(f"the Reverb server does not answer: {cause}") from error


def in_time(call: Callable[[], Result]) -> Result:
    """For the calls of Reverb's that have no timeout, and would wait for a dead server for ever."""
    outcome: queue.Queue[Result | Exception] = queue.Queue()

    def attempt() -> None:
        try:
            outcome.put(call())
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=attempt, daemon=True).start()
    result = outcome.get(timeout=TIMEOUT_SECONDS)
    if isinstance(result, Exception):
        raise result
    return result
