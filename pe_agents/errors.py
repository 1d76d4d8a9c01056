"""The errors that users are meant to read."""

import contextlib
import difflib
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

# Our packages and the stack's. A fault's place is the innermost line outside them.
_LIBRARIES = sys.stdlib_module_names | {
    *("launch", "networks", "pe_agents", "absl", "ale_py", "gin", "gymnasium", "keras"),
    *("numpy", "pandas", "reverb", "tensorflow", "tensorflow_probability", "tf_agents"),
    "tf_keras",
}


class Error(Exception):
    """A failure whose message says everything: commands print it without a traceback."""


class ConfigError(Error, ValueError):
    """A flag, binding, file or environment that cannot be used."""


class RunError(Error, RuntimeError):
    """A run that cannot go on. Its last checkpoint is intact."""


class EnvironmentFault(RunError):
    """An environment raised an exception, or returned something unusable."""


class Interrupted(Error):
    """A signal stopped the work. The same command resumes it."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    """Names `place` in any ConfigError from within."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{place}: {error}") from error


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"cannot write to {path}: {error.strerror}") from error


def suggestion(name: str, known: Iterable[str]) -> str:
    """A message's ending that offers the known name nearest to `name`, if one is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def one_line(error: BaseException) -> str:
    """An error's message, with the user's line that raised it, or else the gin name it was in."""
    text, _, callers = str(error).partition("In call to configurable")
    message = " ".join(text.split())
    if isinstance(error, Error):
        return message
    if not message or not isinstance(error, ValueError):
        message = f"{type(error).__name__}: {message}"
    if place := _users_line(error):
        return f"{message} (in {place})"
    return f"{message} (check the bindings of {callers.split()[0]})" if callers else message


def _users_line(error: BaseException) -> str | None:
    places = [
        f"{Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
        and not Path(frame.f_code.co_filename).name.startswith(("__autograph", "<"))
    ]
    return places[-1] if places else None
