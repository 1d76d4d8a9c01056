"""`np.random` and `random` as each copy of an environment sees them.

Forked copies would all draw alike from them, and copies in one process would share them.
"""

import contextlib
import random
from collections.abc import Iterator

import numpy as np

_SCRATCH = random.Random()


class OwnGenerators:
    """A context in which they are one copy's own. It must lie within `kept`."""

    def __init__(self, seed: int) -> None:
        self._numpy = np.random.MT19937(seed)
        self._keep(random.Random(seed).getstate())

    def __enter__(self) -> None:
        np.random.set_bit_generator(self._numpy)
        random.setstate(self._python)

    def __exit__(self, *_: object) -> None:
        # Reading the state costs as much as a step of CartPole, so one draw tests for a change.
        has_spare_gaussian = self._python[-1] is not None
        if random.random() != self._next_draw or has_spare_gaussian:
            version, (*words, position), spare = random.getstate()
            self._keep((version, (*words, max(position - 2, 0)), spare))  # Before that draw.

    def _keep(self, state: tuple) -> None:
        self._python = state
        _SCRATCH.setstate(state)
        self._next_draw = _SCRATCH.random()


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """Gives the rest of the process its own back."""
    numpy, python = np.random.get_bit_generator(), random.getstate()
    try:
        yield
    finally:
        np.random.set_bit_generator(numpy)
        random.setstate(python)
