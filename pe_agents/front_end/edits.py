"""Noticing that a run's objects have changed since this process was given them.

A run keeps its function, but the classes and globals which that reads are the notebook's latest.
"""

import contextlib
from collections.abc import Iterator, Mapping

from pe_agents.config import code_checksum, objects
from pe_agents.errors import ConfigError

# From a stored checksum to the one that our last call left. Playing alone changes it where an
# environment draws from a global generator, or writes a log.
_AFTER_USE: dict[str, str] = {}


@contextlib.contextmanager
def watching(stored: Mapping[str, tuple[str, str]]) -> Iterator[list[str]]:
    """Gives the keywords of those that are edited. What happens within counts as no edit."""
    edited = [
        keyword
        for keyword, (name, checksum) in stored.items()
        if _checksum_now(name, checksum) not in (checksum, _AFTER_USE.get(checksum))
        and (checksum in _AFTER_USE or not code_checksum.is_from_another_python(checksum))
    ]
    try:
        yield edited
    finally:
        for keyword, (name, checksum) in stored.items():
            if keyword not in edited:
                _AFTER_USE[checksum] = _checksum_now(name, checksum)


def _checksum_now(name: str, checksum: str) -> str:
    try:
        return code_checksum.of(objects.python_object(name, checksum))
    except ConfigError:  # It is not in this process yet, and will be checked as it is imported.
        return checksum
