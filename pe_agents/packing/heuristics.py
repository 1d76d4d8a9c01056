"""The online rules that need no training."""

import bisect
from collections.abc import Callable

from pe_agents.packing.bins import Bins

# (the bins, the item) -> the room of the bin to use; the capacity for a new one
Chooser = Callable[[Bins, int], int]


def first_fit(bins: Bins, item: int) -> int:
    return min(bins.rooms_from(item), key=lambda room: bins.by_room[room][0], default=bins.capacity)


def best_fit(bins: Bins, item: int) -> int:
    return next(iter(bins.rooms_from(item)), bins.capacity)


def sum_of_squares(bins: Bins, item: int) -> int:
    """Minimises Σ N(g)², where N(g) counts the open bins with room g (Csirik et al.)."""
    return _least_growth(bins, item, weight=lambda room: 1)


def weighted_sum_of_squares(bins: Bins, item: int) -> int:
    """Minimises Σ N(g)² F(g)^-1.5, where F is the distribution function of the sizes so far.

    It ends with best fit, once the items left would fill at most 1.5 times the open room.
    The rule is FWSS, from an unreviewed report in the repository Addes4/swedishScienceMafia.
    """
    seen = len(bins.seen)
    bins.is_ending |= 2 * bins.items_left * bins.total_seen <= 3 * bins.open_room * seen
    if bins.is_ending:
        return best_fit(bins, item)
    return _least_growth(
        bins, item, lambda room: ((1 + bisect.bisect(bins.seen, room)) / (1 + seen)) ** -1.5
    )


def best_rule(bins: Bins, item: int) -> int:
    """Counting bins by room pays only if rooms repeat, so with more items than possible rooms."""
    rooms_repeat = bins.capacity // bins.grain <= len(bins.seen) + bins.items_left - 1
    return (weighted_sum_of_squares if rooms_repeat else best_fit)(bins, item)


def _least_growth(bins: Bins, item: int, weight: Callable[[int], float]) -> int:
    """Of Σ weight(g) N(g)². Ties go to the fullest bin."""

    def growth(room: int) -> float:
        gained = weight(room - item) * (2 * bins.count(room - item) + 1) if room > item else 0
        lost = weight(room) * (2 * bins.count(room) - 1) if room < bins.capacity else 0
        return gained - lost

    return min([*bins.rooms_from(item), bins.capacity], key=growth)


HEURISTICS: dict[str, Chooser] = {
    rule.__name__: rule for rule in (first_fit, best_fit, sum_of_squares, weighted_sum_of_squares)
}
