"""Packing a user's items, with a trained policy or a classical rule."""

import functools
import heapq
import math
import numbers
import os
import warnings
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np

from pe_agents import zoo
from pe_agents.config import stored
from pe_agents.errors import ConfigError, suggestion
from pe_agents.packing.heuristics import HEURISTICS, OpenBins, Size
from pe_agents.packing.sizes import distribution
from pe_agents.runs import checksums, files
from pe_agents.runtime import libraries

_HARMLESS_DISTANCE = 0.05
_ONE_IN_A_THOUSAND = 1.95  # Of Kolmogorov's distribution.


class UnfamiliarSizes(UserWarning):
    """The policy learned on other sizes: the packing is valid, but may be poor."""


def pack(
    sizes: Iterable[float], capacity: float, policy: str | os.PathLike[str] = "bin_packing"
) -> list[int]:
    """Each item's bin, numbered from 0 as they are opened.

    Items are placed in order. Of the later ones, a policy knows at most their number.

    Args:
        policy: A name in the zoo, a finished run on `BinPacking`, or "first_fit", "best_fit"
            or "sum_of_squares".
    """
    limit = _exact("the capacity", capacity)
    items = [_exact(f"item {index}", size) for index, size in enumerate(sizes)]
    for index, item in enumerate(items):
        if item > limit:
            raise ConfigError(f"item {index} of {float(item):g} is above the capacity, {capacity}")
    choose = HEURISTICS.get(str(policy))
    if choose is None:
        if not Path(policy).exists() and str(policy) not in zoo.folders():
            hint = suggestion(str(policy), [*HEURISTICS, *zoo.folders()])
            raise ConfigError(f"{policy} is no heuristic, run folder or name in the zoo{hint}")
        folder = zoo.find(Path(policy)).path.resolve()
        choose = learned = _load(folder, (folder / "summary.json").stat().st_mtime_ns)
        learned.warn_if_unlike(np.array([float(item / limit) for item in items]))

    bins: OpenBins = {}
    placed: list[int] = []
    opened = 0
    for index, item in enumerate(items):
        room = choose(bins, limit, item, len(items) - index)
        if room == limit:
            placed.append(opened)
            opened += 1
        else:
            placed.append(heapq.heappop(bins[room]))
            if not bins[room]:
                del bins[room]
        if room > item:
            heapq.heappush(bins.setdefault(room - item, []), placed[-1])
    return placed


def _exact(name: str, size: float) -> Size:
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
        folder = zoo.find(path)
        summary = folder.read_summary()
        if summary["environment"] != "BinPacking" or not summary["finished"]:
            raise ConfigError(f"{path} is not a finished run on BinPacking")
        bound = stored.environment_settings(folder)
        settings = {name.rpartition(".")[2]: value for name, value in bound.items()}
        sizes = distribution(settings["sizes"], settings["capacity"])
        self._sizes = sizes._replace(values=sizes.values / settings["capacity"])
        self._least_room = Fraction(sizes.least_useful_room(), settings["capacity"])
        self._slots = settings["slots"]

        libraries.load_tensorflow()
        import tensorflow as tf

        from pe_agents.packing.observation import View

        view = View(*(settings[name] for name in View._fields))
        if damage := checksums.damage(folder.policy):
            raise ConfigError(f"{damage}: launch.train writes it again")
        self._export = files.load_saved_model(folder.policy)
        serve = self._export.signatures["serving_default"]
        if serve.structured_input_signature[1]["bins"].shape[1] is not None:
            raise ConfigError(f"{path} takes a fixed number of bins: pack needs a set_network")

        @tf.function(
            autograph=False, input_signature=[tf.TensorSpec([2, None]), tf.TensorSpec([2])]
        )
        def q_values(bins: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
            inputs = view.observe(bins[:1], bins[1:], turn[:1], turn[1:])
            return tf.reduce_mean(serve(**inputs)["q_values"][0], axis=0)

        self._q_values = q_values

    def __call__(self, bins: OpenBins, capacity: Size, item: Size, items_left: int) -> Size:
        # As in training, bins that hardly any item fits are closed, and then the fullest.
        lowest = min(self._least_room * capacity, item)
        rooms = [capacity, *heapq.nlargest(self._slots - 1, (r for r in bins if r >= lowest))]
        if not (fitting := [index for index, room in enumerate(rooms) if room >= item])[1:]:
            return capacity
        shares, counts = [r / capacity for r in rooms], [1, *(len(bins[r]) for r in rooms[1:])]
        turn = [item / capacity, items_left]
        inputs = (np.array(x, np.float32) for x in ([shares, counts], turn))
        with libraries.exact_float32():
            q_values = self._q_values(*inputs).numpy()
        return rooms[max(fitting, key=q_values.__getitem__)]

    def warn_if_unlike(self, shares: np.ndarray) -> None:
        if not len(shares):
            return
        known = self._sizes.values
        is_outside = np.mean((shares < known[0]) | (shares > known[-1])) > _HARMLESS_DISTANCE
        chance = _ONE_IN_A_THOUSAND / math.sqrt(len(shares))
        if is_outside or self._sizes.distance(shares) > _HARMLESS_DISTANCE + chance:
            warnings.warn(
                f"these sizes are spread unlike those that the policy learned on, which were "
                f"{known[0]:.0%} to {known[-1]:.0%} of the capacity: compare with 'best_fit', or "
                "train on your own with BinPacking.sizes",
                UnfamiliarSizes,
                stacklevel=3,
            )


@functools.lru_cache(maxsize=4)
def _load(path: Path, changed_at: int) -> _Learned:
    """`changed_at` keeps a run that was trained further from being served stale."""
    return _Learned(path)
