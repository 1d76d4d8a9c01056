"""Copies of an environment in processes, which end with the run whatever state they are in."""

import contextlib
import functools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import connection
from typing import Any

import gymnasium

from pe_agents.errors import EnvironmentFault
from pe_agents.runtime import signals

_CLOSING_SECONDS = 5


class Workers(gymnasium.vector.AsyncVectorEnv):
    def __init__(self, makers: Sequence[Callable[[], gymnasium.Env]], **options: Any) -> None:
        super().__init__([functools.partial(_in_worker, make) for make in makers], **options)

    def reset(self, **options: Any) -> tuple:  # type: ignore[override]
        with self._naming_the_dead():
            return super().reset(**options)

    def step(self, actions: Any) -> tuple:
        with self._naming_the_dead():
            return super().step(actions)

    def close_extras(self, *_: Any, **__: Any) -> None:
        """Gymnasium's own would wait for a hung worker for ever."""
        for pipe in filter(None, self.parent_pipes):
            with contextlib.suppress(OSError), pipe:
                pipe.send(("close", None))
                pipe.poll(_CLOSING_SECONDS / self.num_envs)
        for process in self.processes:
            process.join(_CLOSING_SECONDS / self.num_envs)
        for process in self.processes:
            process.kill()
            process.join()

    @contextlib.contextmanager
    def _naming_the_dead(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError) as error:
            ended = connection.wait([process.sentinel for process in self.processes], timeout=1)
            codes = [x.join() or x.exitcode for x in self.processes if x.sentinel in ended]
            raise EnvironmentFault(
                f"a process of the environment has ended, with the exit code {codes or 'unknown'}"
            ) from error


def _in_worker(make: Callable[[], gymnasium.Env]) -> gymnasium.Env:
    """Gymnasium also makes one copy in the main process."""
    process = multiprocessing.current_process()
    if process.name.startswith(f"Worker<{Workers.__name__}>"):
        process.daemon = False  # Only in its own eyes, so that it may start a simulator's process.
        # Workers must outlive the run's last chunk. Their own children would inherit SIG_IGN.
        for number in signals.STOPPING:
            signal.signal(number, lambda *_: None)
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    return make()


def _exit_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
