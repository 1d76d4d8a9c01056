"""The one check of observations, for training and for play.

It refuses what a network would misread, and needs neither TensorFlow nor TF-Agents.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from pe_agents.errors import EnvironmentFault


@dataclasses.dataclass(frozen=True)
class Spec:
    """One array of an observation.

    Attributes:
        shape: With None for an axis of any size.
        is_category: Whether the bounds are binding. An amount beyond them is read right.
        space: What messages call it.
    """

    shape: tuple[int | None, ...]
    dtype: np.dtype
    low: Any
    high: Any
    is_category: bool
    space: str

    @classmethod
    def of(cls, space: Any) -> "Spec":
        low: Any
        high: Any
        match space:
            case spaces.Discrete():
                low, high = space.start, np.add(space.start, space.n) - 1
            case spaces.MultiDiscrete():
                low, high = space.start, np.add(space.start, space.nvec) - 1
            case spaces.MultiBinary():
                low, high = 0, 1
            case _:
                low, high = space.low, space.high
        is_amount = isinstance(space, spaces.Box) and (space.shape or space.dtype != np.uint8)
        return cls(space.shape, space.dtype, low, high, not is_amount, str(space))

    def check(self, value: Any, name: str, batch: tuple[int, ...] = ()) -> np.ndarray:
        """A copy of `value`, in this spec's type."""
        given = np.asarray(value)
        if given.dtype.kind == "f" and not is_finite(given):
            raise EnvironmentFault(f"a NaN or infinite {name}")
        if not _fits(given.shape, batch + self.shape):
            raise EnvironmentFault(
                f"the {name} a shape of {given.shape}, unlike its space, {self.space}"
            )
        if given.dtype.kind in "biuf":
            stored = given.astype(self.dtype)
            is_kept = self.dtype.kind == "f" or given.dtype == self.dtype or (stored == given).all()
            if is_kept and not (self.is_category and self._is_outside(stored)):
                return stored
        shown = " ".join(np.array2string(given.ravel(), threshold=12).split())
        raise EnvironmentFault(
            f"the {name} {shown if given.ndim else repr(given.item())}, "
            f"which is outside its space, {self.space}"
        )

    def _is_outside(self, values: np.ndarray) -> bool:
        return bool(np.count_nonzero((values < self.low) | (values > self.high)))


def is_finite(values: np.ndarray) -> bool:
    return np.count_nonzero(np.isfinite(values)) == np.size(values)  # Faster than `all` on a few.


def _fits(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    return shape == wanted or (
        len(shape) == len(wanted)
        and all(n == m or (m is None and n > 0) for n, m in zip(shape, wanted, strict=True))
    )
