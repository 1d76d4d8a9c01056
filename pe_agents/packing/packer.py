"""Packing a user's items, with a trained policy or a classical rule."""

import math
import numbers
import os
import warnings
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np

from pe_agents.config import stored
from pe_agents.errors import ConfigError, suggestion
from pe_agents.exports.loading import Export
from pe_agents.packing.bins import Bins
from pe_agents.packing.heuristics import HEURISTICS, Chooser, best_rule
from pe_agents.packing.sizes import distribution
from pe_agents.runs.finding import find, folders, load_finished
from pe_agents.runtime import libraries

_DEFAULT_POLICY = "bin_packing"


class UnfamiliarSizes(UserWarning):
    """The policy that was named learned on other sizes: the packing is valid, but may be poor."""


def pack(
    sizes: Iterable[float], capacity: float, policy: str | os.PathLike[str] | None = None
) -> list[int]:
    """Each item's bin, numbered from 0 as they are opened.

    Items are placed in order. Of the later ones, a policy knows at most their number.

    Args:
        policy: A name in the zoo, a finished run on `BinPacking`, or "first_fit", "best_fit",
            "sum_of_squares" or "weighted_sum_of_squares". By default the zoo's "bin_packing"
            plays while the sizes so far are like those it learned on, and otherwise the best rule.
    """
    items, limit = _in_whole_units(sizes, capacity)
    bins, placed = Bins(limit, len(items)), []
    for item, choose in zip(items, _choosers(policy, [x / limit for x in items]), strict=True):
        bins.announce(item)
        placed.append(bins.place(item, choose(bins, item)))
    return placed


def _choosers(policy: str | os.PathLike[str] | None, shares: list[float]) -> list[Chooser]:
    """The one that places each item."""
    if str(policy) in HEURISTICS:
        return [HEURISTICS[str(policy)]] * len(shares)
    if policy is None:
        folder = folders()[_DEFAULT_POLICY].path
    elif Path(policy).exists() or str(policy) in folders():
        folder = Path(policy)
    else:
        hint = suggestion(str(policy), [*HEURISTICS, *folders()])
        raise ConfigError(f"{policy} is no heuristic, run folder or name in the zoo{hint}")
    learned = load_finished(_Learned, folder, "BinPacking")
    are_unfamiliar = learned.sizes.is_unlike(np.array(shares))
    if policy is None:
        players: list[Chooser] = [learned, best_rule]
        return [players[is_unfamiliar] for is_unfamiliar in are_unfamiliar.tolist()]
    if are_unfamiliar[-1:].any():
        lowest, highest = learned.sizes.values[[0, -1]]
        warnings.warn(
            f"these sizes are spread unlike those that {policy} learned on, which were "
            f"{lowest:.0%} to {highest:.0%} of the capacity: name no policy, or "
            "train on your own with BinPacking.sizes",
            UnfamiliarSizes,
            stacklevel=3,
        )
    return [learned] * len(shares)


def _in_whole_units(sizes: Iterable[float], capacity: float) -> tuple[list[int], int]:
    is_ordered = isinstance(sizes, Iterable) and not isinstance(sizes, Mapping | Set | str | bytes)
    if not is_ordered or getattr(sizes, "ndim", 1) != 1:
        raise ConfigError(
            f"sizes must be a list of numbers in order of arrival, not this {type(sizes).__name__}"
        )
    limit = _exact("the capacity", capacity)
    items = [_exact(f"item {index}", size) for index, size in enumerate(sizes)]
    for index, item in enumerate(items):
        if item > limit:
            raise ConfigError(f"item {index} of {float(item):g} is above the capacity, {capacity}")
    units = math.lcm(*{x.denominator for x in (limit, *items)})
    return [int(item * units) for item in items], int(limit * units)


def _exact(name: str, size: float) -> int | Fraction:
    """As it is written, so that 0.1 and 0.2 fill 0.3 and no rounding overfills a bin."""
    if (
        not isinstance(size, numbers.Real | Decimal)
        or isinstance(size, bool)
        or not 0 < float(size) < math.inf
    ):
        raise ConfigError(f"{name} must be a positive number, not {size!r}")
    return int(size) if size == int(size) else Fraction(str(size))


class _Learned:
    """A run's export, as a `Chooser`."""

    def __init__(self, path: Path) -> None:
        bound = stored.environment_settings(find(path))
        settings = {name.rpartition(".")[2]: value for name, value in bound.items()}
        sizes = distribution(settings["sizes"], settings["capacity"])
        self.sizes = sizes._replace(values=sizes.values / settings["capacity"])
        self._least_room = Fraction(sizes.least_useful_room(), settings["capacity"])
        self._slots = settings["slots"]

        export = Export(path)
        import tensorflow as tf

        from pe_agents.packing.observation import View

        view = View(*(settings[name] for name in View._fields))
        if None not in export.specs["bins"].shape:
            raise ConfigError(f"{path} takes a fixed number of bins: pack needs a set_network")

        @tf.function(
            autograph=False, input_signature=[tf.TensorSpec([2, None]), tf.TensorSpec([2])]
        )
        def q_values(bins: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
            inputs = view.observe(bins[:1], bins[1:], turn[:1], turn[1:])
            if export.mask_name:  # The caller chooses among the bins that fit.
                inputs[export.mask_name] = tf.ones_like(bins[:1], tf.bool)
            outputs = export.signatures["serving_default"](**inputs)
            return tf.reduce_mean(outputs["q_values"][0], axis=0)

        self._q_values = q_values

    def __call__(self, bins: Bins, item: int) -> int:
        # As in training, bins that hardly any item fits are closed, and then the fullest.
        capacity = bins.capacity
        lowest = min(math.ceil(self._least_room * capacity), item)
        rooms = [capacity, *reversed(bins.rooms_from(lowest)[1 - self._slots :])]
        if not (fitting := [index for index, room in enumerate(rooms) if room >= item])[1:]:
            return capacity
        shares, counts = [r / capacity for r in rooms], [1, *map(bins.count, rooms[1:])]
        turn = [item / capacity, bins.items_left]
        inputs = (np.array(x, np.float32) for x in ([shares, counts], turn))
        with libraries.exact_float32():
            q_values = self._q_values(*inputs).numpy()
        return rooms[max(fitting, key=q_values.__getitem__)]
