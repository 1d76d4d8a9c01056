"""Turning SIGTERM and Ctrl-C into a request to stop at a safe point."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

from pe_agents.errors import Interrupted

# A sweep names its process here, so that its runs stop even if it is killed outright.
PARENT_VARIABLE = "PE_AGENTS_PARENT"


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], None]]:
    """Yields a function that raises `Interrupted` if a signal has come since."""
    received: list[int] = []

    def check() -> None:
        if os.environ.get(PARENT_VARIABLE, str(os.getppid())) != str(os.getppid()):
            raise Interrupted("stopped by the end of its sweep", signal.SIGHUP)
        if received:
            raise Interrupted(f"stopped by {signal.Signals(received[0]).name}", received[0])

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt  # A second Ctrl-C gets out of a hung environment.
        received.append(number)

    with contextlib.ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, note)
                handlers.callback(signal.signal, number, previous)
        yield check
