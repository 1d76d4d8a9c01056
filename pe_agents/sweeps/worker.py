"""A process that works for a sweep, on one run after another: `launch.sweep_worker`."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from pe_agents.config.request import Request
from pe_agents.runtime import devices, signals

_THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS")
POLL_SECONDS = 0.2


class Share(NamedTuple):
    """A worker's part of the machine.

    On Linux it keeps to `cores`, if any are given: its threads hand work to each other so often
    that they would keep waking on another worker's core.
    """

    threads: int = 1
    cores: Sequence[int] = ()
    gpus: str = ""  # TensorFlow takes memory on every GPU that it can see.


class Worker:
    """Starts its process when needed, and another once that has ended."""

    def __init__(self, share: Share) -> None:
        self.share = share
        self.is_used = False
        self._process: subprocess.Popen | None = None

    def move_to(self, share: Share) -> None:
        if share != self.share:
            self.close()
            self.share = share

    def start(self, working_dir: Path, log: Path) -> subprocess.Popen:
        if self._process and self._process.poll() is None:
            return self._process
        self.close()
        variables = dict.fromkeys(_THREAD_VARIABLES, str(self.share.threads))
        variables[devices.VISIBLE_GPUS] = self.share.gpus
        variables[signals.PARENT_VARIABLE] = str(os.getpid())
        self._connection, theirs = multiprocessing.Pipe()
        with theirs, log.open("a") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "launch.sweep_worker", str(theirs.fileno())],
                stdout=output,
                stderr=output,
                env=os.environ | variables,
                cwd=working_dir,
                pass_fds=[theirs.fileno()],
            )
        if self.share.cores and hasattr(os, "sched_setaffinity"):
            with contextlib.suppress(OSError):  # A sandbox forbids it, which costs only speed.
                os.sched_setaffinity(self._process.pid, self.share.cores)
        return self._process

    def ask(
        self,
        request: Request,
        folder: Path | None,
        working_dir: Path,
        log: Path,
        check_signals: Callable[[], None],
    ) -> tuple[int, Any]:
        """Has it train `request` in `folder`, or without a folder find its `Needs`.

        Returns:
            The exit status that `launch.train` would have, and the answer.
        """
        process = self.start(working_dir, log)
        self.is_used = True
        with contextlib.suppress(EOFError, ConnectionError):  # Its exit status tells why.
            self._connection.send((request, folder, working_dir, log))
            while process.poll() is None and not self._connection.poll(POLL_SECONDS):
                check_signals()
            if self._connection.poll():
                return 0, self._connection.recv()
        while process.returncode is None:
            check_signals()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
        return process.returncode, None

    def close_if_above(self, most_bytes: float) -> None:
        with contextlib.suppress(psutil.Error):
            if self._process and psutil.Process(self._process.pid).memory_info().rss > most_bytes:
                self.close()

    def close(self) -> None:
        """A run that is under way writes its checkpoint first."""
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._connection.close()
        self._process, self.is_used = None, False
