"""Actions that are one choice or several, and their masks. This needs no TensorFlow."""

import contextlib
from typing import Any

import numpy as np
from gymnasium import spaces

from pe_agents.errors import EnvironmentFault


class ActionLayout:
    """An action picks one option in each choice, counting from 0.

    A mask, or a policy's logits, lists the options of all choices in turn, as in sb3-contrib.

    Attributes:
        sizes: Each choice's number of options, in the action's shape.
        width: The options of all choices together.
        starts: Where each choice begins among those.
    """

    def __init__(self, sizes: Any) -> None:
        self.sizes = np.asarray(sizes, np.int64)
        self.width = int(self.sizes.sum())
        self.starts = np.cumsum(self.sizes) - self.sizes.ravel()

    @classmethod
    def of(cls, actions: Any) -> "ActionLayout":
        """From a Gymnasium space, or a bounded spec."""
        match actions:
            case spaces.Discrete():
                return cls(actions.n)
            case spaces.MultiDiscrete():
                return cls(actions.nvec)
            case spaces.MultiBinary():
                return cls(np.full(actions.shape, 2))
        return cls(np.broadcast_to(actions.maximum, tuple(actions.shape)) + 1)

    @property
    def is_single(self) -> bool:
        return not self.sizes.ndim

    def __str__(self) -> str:
        if self.is_single:
            return str(self.width)
        return f"{self.sizes.size:,} choices at once, with {self.width:,} options in all"

    def places(self, action: Any) -> np.ndarray:
        """Where its options are in a mask."""
        return self.starts + np.ravel(action)

    def holds(self, actions: np.ndarray) -> bool:
        return not np.count_nonzero((actions < 0) | (actions >= self.sizes))

    def best(self, scores: np.ndarray) -> np.ndarray:
        """From `[batch, width]`, the action that has each choice's highest."""
        picks = [x.argmax(axis=1) for x in np.split(scores, self.starts[1:], axis=1)]
        return np.stack(picks, axis=1).reshape(-1, *self.sizes.shape)

    def is_playable(self, masks: np.ndarray) -> bool:
        return bool(self._has_options(masks).all())

    def check_mask(self, value: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """As booleans. Several choices' masks may also come one by one, or as a matrix's rows."""
        mask = np.asarray(value if self.is_single else self._joined(value, batch))
        if mask.shape != (*batch, self.width) or not ((mask == 0) | (mask == 1)).all():
            shown = " ".join(np.array2string(mask, threshold=12).split())
            each = f" for each of {batch[0]} observations" if batch else ""
            order = "" if self.is_single else ": one for each option of each choice, in turn"
            raise EnvironmentFault(
                f"the action mask {shown}, which must be {self.width} zeros and ones{each}{order}"
            )
        if not self.is_playable(mask):
            choice = np.nonzero(~self._has_options(mask))[-1][0]
            nothing = "no action" if self.is_single else f"no option in choice {choice}"
            raise EnvironmentFault(f"an action mask that allows {nothing}")
        return mask.astype(bool)

    def _has_options(self, masks: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(masks, self.starts, axis=-1, dtype=bool)

    def _joined(self, value: Any, batch: tuple[int, ...]) -> Any:
        with contextlib.suppress(TypeError):  # It is flat already.
            if batch:
                return [self._joined(each, ()) for each in value]
            if list(map(len, value)) == self.sizes.ravel().tolist():
                return np.concatenate(value)
        return value
