"""What a run prints: without the libraries' noise, and at no cost if its reader goes."""

import contextlib
import errno
import faulthandler
import logging
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO

import absl.logging


class Output:
    """A text stream that falls silent once its pipe or terminal has closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()  # So that a line keeps its place in a log file.
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            with open(os.devnull, "w") as null:
                os.dup2(null.fileno(), self._stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def printer(quiet: bool) -> Callable[[str], None]:
    return lambda line: None if quiet else print(line, file=Output(sys.stdout))


@contextlib.contextmanager
def quietly(quiet: bool) -> Iterator[None]:
    with silence_native_code() if quiet else contextlib.ExitStack():
        yield


def silence_native_code() -> contextlib.ExitStack:
    """TensorFlow, Reverb and ALE write to descriptor 2 whatever their log levels say.

    Python's own stderr moves to a copy of it, and still reports any crash. Of what is logged
    there, the libraries' lines are dropped. Closing the result puts everything back.
    """
    undo = contextlib.ExitStack()
    with contextlib.suppress(OSError), open(os.devnull, "w") as null:  # It may be closed.
        if os.path.sameopenfile(2, null.fileno()):
            return undo
        copy = os.dup(2)
        undo.callback(os.close, copy)
        if sys.__stderr__ is not None and not sys.__stderr__.closed:
            _point(sys.__stderr__, copy)
            undo.callback(_point, sys.__stderr__, 2)
        was_enabled = faulthandler.is_enabled()
        undo.callback(lambda: faulthandler.enable(2) if was_enabled else faulthandler.disable())
        faulthandler.enable(copy)
        os.dup2(null.fileno(), 2)
        undo.callback(os.dup2, copy, 2)
        loggers = (absl.logging.get_absl_logger(), logging.getLogger("tensorflow"))
        for log in (absl.logging.get_absl_handler(), *loggers):
            log.addFilter(_is_the_users)
            undo.callback(log.removeFilter, _is_the_users)
    return undo


def _is_the_users(record: logging.LogRecord) -> bool:
    return not {"site-packages", "dist-packages"} & set(record.pathname.split(os.sep))


def _point(stream: TextIO, descriptor: int) -> None:
    """Moves the stream itself, since a user's log handler or progress bar may hold it already."""
    stream.flush()
    file: Any = getattr(stream.buffer, "raw", stream.buffer)
    name = file.name
    file.__init__(descriptor, "w", closefd=False)
    file.name = name
