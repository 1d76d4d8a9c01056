"""Keeping the thread that runs XLA's programs on its caller's core.

On a CPU, a caller hands each program to that thread and sleeps. Linux wakes it on another
core, which is asleep and has cold caches. That took a third of a small network's tick.
"""

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import tensorflow as tf

from pe_agents.runtime import stack

Result = TypeVar("Result")

_PROBES = 20


class _Thread:
    def __init__(self, thread_id: int) -> None:
        self._id, self._current_core = thread_id, ctypes.CDLL(None).sched_getcpu
        self._cores = os.sched_getaffinity(thread_id)

    def move_to(self, cores: set[int]) -> None:
        if cores != self._cores:
            os.sched_setaffinity(self._id, cores)
            self._cores = cores

    def call(self, run: Callable[[], Result], is_short: bool) -> Result:
        allowed = os.sched_getaffinity(0)
        try:
            self.move_to(cores := {self._current_core()} if is_short else allowed)
            os.sched_setaffinity(0, cores)
        except OSError:  # A sandbox forbids it, which costs only speed.
            return run()
        try:
            return run()
        finally:  # Between calls the caller may move, and start threads that use any core.
            os.sched_setaffinity(0, allowed)


def call(run: Callable[[], Result], is_short: bool) -> Result:
    """`run` calls one program. A long one leaves Linux free to balance the cores."""
    thread = _find()
    return thread.call(run, is_short) if thread else run()


def release() -> None:
    """Lets it use its caller's cores again."""
    if _find.cache_info().currsize:
        call(lambda: None, is_short=False)


@functools.cache
def _find() -> _Thread | None:
    """It has no name, but is the only other thread that runs once for each call."""
    can_pin = stack.XLA_HAS_A_THREAD and hasattr(os, "sched_getaffinity")
    if not can_pin or len(os.sched_getaffinity(0)) == 1:
        return None
    with tf.device("CPU:0"):
        probe = functools.partial(tf.function(lambda x: -x, jit_compile=True), tf.constant(1.0))
        probe()
        before = _times_run()
        for _ in range(_PROBES):
            probe()
    found = [
        thread
        for thread, count in _times_run().items()
        if count >= before.get(thread, count) + _PROBES and thread != threading.get_native_id()
    ]
    return _Thread(found[0]) if len(found) == 1 else None


def _times_run() -> dict[int, int]:
    counts = {}
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):  # It has ended.
            counts[int(path.parent.name)] = int(path.read_text().split()[2])
    return counts
