"""The classical online rules, as baselines."""

from collections.abc import Callable
from fractions import Fraction

Size = int | Fraction
# Each amount of room, with a heap of the numbers of the bins that have it.
OpenBins = dict[Size, list[int]]
# (open bins, capacity, item, items left) -> the room of the bin to use; the capacity for a new one
Chooser = Callable[[OpenBins, Size, Size, int], Size]


def first_fit(bins: OpenBins, capacity: Size, item: Size, items_left: int) -> Size:
    return min((room for room in bins if room >= item), key=lambda r: bins[r][0], default=capacity)


def best_fit(bins: OpenBins, capacity: Size, item: Size, items_left: int) -> Size:
    return min((room for room in bins if room >= item), default=capacity)


def sum_of_squares(bins: OpenBins, capacity: Size, item: Size, items_left: int) -> Size:
    """Keeps the squared counts of bins by room small (Csirik et al.). Ties go to the fullest."""

    def growth(room: Size) -> tuple[int, Size]:
        gained = 2 * len(bins.get(room - item, ())) + 1 if room > item else 0
        lost = 2 * len(bins[room]) - 1 if room < capacity else 0
        return gained - lost, room

    return min((room for room in (*bins, capacity) if room >= item), key=growth)


HEURISTICS: dict[str, Chooser] = {
    rule.__name__: rule for rule in (first_fit, best_fit, sum_of_squares)
}
