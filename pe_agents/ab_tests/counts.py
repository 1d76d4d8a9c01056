"""A test's counts, and what makes them possible."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from pe_agents.errors import ConfigError, blaming

MAX_ARMS = 1_000
MAX_COUNT = 10**12
MAX_CELLS = 500_000  # Periods × arms.


class Counts(NamedTuple):
    """`[arms]` for one test, or `[tests, arms]` for several with equally many arms.

    One test's may also be `[periods, arms]`.
    """

    trials: np.ndarray
    successes: np.ndarray

    @property
    def has_periods(self) -> bool:
        return self.trials.ndim == 2

    def totals(self) -> "Counts":
        """One test's, over all of its periods."""
        return Counts(*(np.atleast_2d(x).sum(axis=0) for x in self))

    def settled(self, pending: int) -> "Counts":
        """Without the last `pending` periods, whose successes are yet to arrive."""
        if whole("pending", pending) and not self.has_periods:
            raise ConfigError(
                "pending counts periods, so it needs counts of two or more dates or periods"
            )
        return Counts(*(x[: max(len(x) - int(pending), 0)] for x in self))

    def canonical_order(self) -> np.ndarray:
        """Of the arms. In it, rounding errors and draws cannot depend on the caller's."""
        return np.lexsort(np.vstack([*self, *self.totals()]))

    def of_arms(self, indices: Sequence[int] | np.ndarray) -> "Counts":
        return Counts(*(x[..., indices] for x in self))


def whole(name: str, value: object, minimum: int = 0) -> int:
    """`value` as an int. A float such as 3.0 will do, since tables often hold them."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not minimum <= value <= MAX_COUNT or value % 1:  # type: ignore[operator]
        shown = value if is_number else repr(value)
        raise ConfigError(
            f"{name} must be a whole number from {minimum} to {MAX_COUNT:,}, not {shown}"
        )
    return int(value)  # type: ignore[call-overload]


def require_possible(trials: int, successes: int) -> None:
    if successes > trials:
        raise ConfigError(f"{successes:,} successes are more than the {trials:,} trials")


def checked(trials: Iterable[float], successes: Iterable[float]) -> Counts:
    """One test's counts, from any sequences."""
    if isinstance(trials, Mapping | Set) or isinstance(successes, Mapping | Set):
        raise ConfigError("trials and successes must be lists in one order, not a dict or a set")
    try:
        arms = list(zip(trials, successes, strict=True))
    except (TypeError, ValueError):
        raise ConfigError("trials and successes must each have one number for each arm") from None
    if not 1 <= len(arms) <= MAX_ARMS:
        raise ConfigError(f"a test must have from 1 to {MAX_ARMS:,} arms, not {len(arms):,}")
    for index, (tried, won) in enumerate(arms):
        with blaming(f"arm {index}"):
            require_possible(whole("trials", tried), whole("successes", won))
    return Counts(*np.array(arms, np.int64).T)


def checked_by_period(trials: Iterable[Any], successes: Iterable[Any]) -> Counts:
    """One test's counts, which may have a row for each period."""
    if isinstance(trials, Iterator):
        trials = list(trials)
    if np.array(trials, object).ndim < 2:
        return checked(trials, successes)
    tried, won = (np.array(x, object) for x in (trials, successes))
    if tried.shape != won.shape or not 0 < tried.size <= MAX_CELLS:
        raise ConfigError(
            f"trials and successes must have one shape [periods, arms], of up to {MAX_CELLS:,} "
            f"counts, not {tried.shape} and {won.shape}"
        )
    rows = []
    for index, pair in enumerate(zip(tried, won, strict=True)):
        with blaming(f"period {index}"):
            rows.append(checked(*pair))
    return Counts(*np.stack(rows, axis=1))


def arm_index(name: str, value: object, counts: Counts) -> int:
    if (index := whole(name, value)) >= (arms := counts.trials.shape[-1]):
        raise ConfigError(f"{name} must be an arm's position, from 0 to {arms - 1}, not {index}")
    return index


def by_size(tests: Iterable[Counts]) -> list[tuple[list[int], Counts]]:
    """Stacks the tests that have equally many arms. Each stack comes with their positions."""
    groups: dict[int, dict[int, Counts]] = {}
    for position, test in enumerate(tests):
        groups.setdefault(len(test.trials), {})[position] = test
    return [(list(own), Counts(*np.stack(list(own.values()), axis=1))) for own in groups.values()]
