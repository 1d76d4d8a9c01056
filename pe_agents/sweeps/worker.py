"""A process that trains runs for a sweep, one after another: `launch.sweep_worker`."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from pe_agents.runtime import signals

_THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS")
_MOST_IDLE_BYTES = 2e9  # TensorFlow never frees a program, and those of images take much more.
POLL_SECONDS = 0.2


class Worker:
    """Starts its process when needed, and another once that has ended.

    On Linux it keeps to `cores`, if any are given: its threads hand work to each other so often
    that they would keep waking on another worker's core.
    """

    def __init__(
        self, threads: int, variables: Mapping[str, str] | None = None, cores: Sequence[int] = ()
    ) -> None:
        self.cores = cores
        self.variables = {**dict.fromkeys(_THREAD_VARIABLES, str(threads)), **(variables or {})}
        self._process: subprocess.Popen | None = None

    def train(
        self,
        arguments: Mapping[str, Any],
        working_dir: Path,
        log: Path,
        check_signals: Callable[[], None],
    ) -> int:
        """`pe_agents.train(**arguments)`, with the exit status that `launch.train` would have."""
        process = self._started(working_dir, log)
        with contextlib.suppress(EOFError, ConnectionError):  # Its exit status tells why.
            self._connection.send((arguments, working_dir, log))
            while process.poll() is None and not self._connection.poll(POLL_SECONDS):
                check_signals()
            if self._connection.poll() and self._connection.recv():
                with contextlib.suppress(psutil.Error):
                    if psutil.Process(process.pid).memory_info().rss > _MOST_IDLE_BYTES:
                        self.close()
                return 0
        while process.returncode is None:
            check_signals()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
        return process.returncode

    def close(self) -> None:
        """A run that is under way writes its checkpoint first."""
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._connection.close()
            self._process = None

    def _started(self, working_dir: Path, log: Path) -> subprocess.Popen:
        if self._process and self._process.poll() is None:
            return self._process
        self.close()
        self._connection, theirs = multiprocessing.Pipe()
        with theirs, log.open("a") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "launch.sweep_worker", str(theirs.fileno())],
                stdout=output,
                stderr=output,
                env={**os.environ, **self.variables, signals.PARENT_VARIABLE: str(os.getpid())},
                cwd=working_dir,
                pass_fds=[theirs.fileno()],
            )
        if self.cores and hasattr(os, "sched_setaffinity"):
            with contextlib.suppress(OSError):  # A sandbox forbids it, which costs only speed.
                os.sched_setaffinity(self._process.pid, self.cores)
        return self._process
