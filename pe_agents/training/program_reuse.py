"""Training many seeds in one process, which traces and compiles each config once."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import gin

from pe_agents.config import bindings
from pe_agents.runtime.programs import ProgramCache


@dataclasses.dataclass
class _Config:
    cache: ProgramCache = dataclasses.field(default_factory=ProgramCache)
    reads: dict[Any, Any] = dataclasses.field(default_factory=dict)  # From gin, in tracing too.
    exports: bool = False


_IN_NO_PROGRAM = ("Experiment.seed = ", "Experiment.steps = ", "Experiment.planned_steps = ")
_MEMORY = contextvars.ContextVar[dict[tuple, _Config] | None]("memory", default=None)


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    """Only for runs of our own parts, in which a seed sets nothing but variables."""
    token = _MEMORY.set({})
    try:
        yield
    finally:
        _MEMORY.reset(token)


@contextlib.contextmanager
def between_seeds(run: contextlib.ExitStack, mixed_precision: bool | None) -> Iterator[None]:
    """Around the assembly of the run that gin describes, which lasts as long as `run`."""
    # A resumed run may keep a precision that this machine would not choose.
    if config := _current(mixed_precision):
        run.enter_context(config.cache.in_use())
    yield
    if config:
        bindings.pool_reads(config.reads)


def try_export_once(attempt: Callable[[], None]) -> None:
    """What one seed can export, all can."""
    config = _current() or _Config()
    if not config.exports:
        attempt()
        config.exports = True


def _current(*more: object) -> _Config | None:
    if (memory := _MEMORY.get()) is None:
        return None
    lines = gin.config_str().splitlines()
    key = tuple(line for line in lines if not line.startswith(_IN_NO_PROGRAM))
    return memory.setdefault((*key, *more), _Config())
