"""Output that may lose its reader, which must cost a run nothing."""

import errno
import os
import sys
from collections.abc import Callable
from typing import Any, TextIO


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
