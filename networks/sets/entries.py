"""The part that each entry of an observation plays in a set network."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from networks.torsos import is_image

_COUNT_SUFFIXES = ("_mask", "_count")


class Entries(NamedTuple):
    """Whatever is in neither is context."""

    sets: dict[str, str | None]  # With the entry that counts its elements. The chosen come first.
    pairs: list[str]  # These hold something for each pair of the two chosen sets.

    def free_axes(self, name: str) -> int:
        """How many of its leading axes may have any size."""
        return 2 if name in self.pairs else int(name in {*self.sets, *self.sets.values()})


def sort_entries(
    specs: Mapping[str, tf.TensorSpec], chosen: Sequence[str], sets: Sequence[str] | None
) -> Entries:
    """`chosen` are the sets that actions belong to."""
    shapes = {name: tuple(spec.shape) for name, spec in specs.items()}
    if isinstance(sets, str):
        raise ValueError(f"sets must be a list, such as [{sets!r}]")
    for name in (named := [*chosen, *(sets or ())]):
        if len(shapes.get(name, ())) not in (1, 2):
            raise ValueError(f"{name!r} is no entry of shape (elements, features) among {shapes}")
    others = {name: shape for name, shape in shapes.items() if name not in named}
    pairs = _pair_entries(others, {name: shapes[name][0] for name in chosen}, chosen)
    if sets is None:
        named += [x for x in others if len(shapes[x]) == 2 and not is_image(specs[x])]
    if not named:
        raise ValueError(f"there is no entry of shape (elements, features) among {shapes}")
    return Entries({x: _count_entry(shapes, x) for x in named if x not in pairs}, pairs)


def _pair_entries(
    shapes: Mapping[str, tuple], sizes: Mapping[str, int], chosen: Sequence[str]
) -> list[str]:
    if len(chosen) != 2:
        return []
    first, second = (sizes[name] for name in chosen)
    for name, shape in shapes.items():
        if first != second and len(shape) <= 3 and shape[:2] == (second, first):
            raise ValueError(
                f"{name} has the shape {shape}, but an entry for the pairs of "
                f"{' and '.join(chosen)} begins with {(first, second)}: transpose it, "
                "or list it in `sets` if it is one"
            )
    return [name for name, x in shapes.items() if len(x) <= 3 and x[:2] == (first, second)]


def _count_entry(shapes: Mapping[str, tuple], name: str) -> str | None:
    found = [name + suffix for suffix in _COUNT_SUFFIXES if name + suffix in shapes]
    if len(found) > 1 or any(shapes[entry] != shapes[name][:1] for entry in found):
        raise ValueError(
            f"{' or '.join(found)} would mark {name}'s padding, and so must be one entry "
            f"of shape {shapes[name][:1]}: rename it if it means something else"
        )
    return next(iter(found), None)
