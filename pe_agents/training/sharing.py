"""Training many seeds in one process, which traces and compiles each config once."""

import collections
import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import gin

from pe_agents.config import bindings
from pe_agents.programs import Shelf

# For each config: its programs, and what tracing them has read from gin.
_Memory = collections.defaultdict[tuple[str, ...], tuple[Shelf, dict[Any, Any]]]
_MEMORY = contextvars.ContextVar[_Memory | None]("memory", default=None)


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    """Only for runs of our own parts, in which a seed sets nothing but variables."""
    token = _MEMORY.set(collections.defaultdict(lambda: (Shelf(), {})))
    try:
        yield
    finally:
        _MEMORY.reset(token)


@contextlib.contextmanager
def between_seeds(run: contextlib.ExitStack) -> Iterator[None]:
    """Around the assembly of the run that gin describes, which lasts as long as `run`."""
    if (memory := _MEMORY.get()) is None:
        yield
        return
    lines = gin.config_str().splitlines()
    shelf, reads = memory[tuple(x for x in lines if not x.startswith("Experiment.seed = "))]
    run.enter_context(shelf.in_use())
    yield
    bindings.pool_reads(reads)
