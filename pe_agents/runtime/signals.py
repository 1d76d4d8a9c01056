"""Turning SIGTERM, SIGHUP and Ctrl-C into a request to stop at a safe point."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

from pe_agents.errors import Interrupted

# A sweep names its process here, so that its runs stop even if it is killed outright.
PARENT_VARIABLE = "PE_AGENTS_PARENT"
STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 2  # A sweep or a shell passes on a signal that the run has had already.
_RECEIVED: list[int] = []


class Aborted(KeyboardInterrupt):
    """A second signal, which gets out of a hung environment without a checkpoint."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def is_pending() -> bool:
    """Whether long work should hurry to its next safe point."""
    return bool(_RECEIVED)


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], None]]:
    """Yields a function that raises `Interrupted` if a signal has come since."""
    received = _RECEIVED if threading.current_thread() is threading.main_thread() else []
    times: list[float] = []

    def check() -> None:
        if os.environ.get(PARENT_VARIABLE, str(os.getppid())) != str(os.getppid()):
            raise Interrupted("stopped by the end of its sweep", signal.SIGHUP)
        if received:
            raise Interrupted(f"stopped by {signal.Signals(received[0]).name}", received[0])

    def note(number: int, _: object) -> None:
        times.append(time.monotonic())
        # A sweep's SIGTERM is always an echo, though a long write may delay this handler.
        if received and number == signal.SIGTERM and PARENT_VARIABLE in os.environ:
            return
        is_late = times[-1] > times[0] + _ECHO_SECONDS and number != signal.SIGHUP
        if is_late or (number == signal.SIGINT and number in received):
            raise Aborted(number)
        received.append(number)

    with contextlib.ExitStack() as handlers:
        if received is _RECEIVED:
            handlers.callback(received.clear)
            for number in STOPPING:
                if (number, signal.getsignal(number)) != (signal.SIGHUP, signal.SIG_IGN):  # nohup
                    handlers.callback(signal.signal, number, signal.signal(number, note))
        yield check
