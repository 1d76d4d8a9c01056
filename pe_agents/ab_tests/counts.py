"""A test's counts, and what makes them possible."""

import numbers
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

import numpy as np

from pe_agents.errors import ConfigError, blaming

MAX_ARMS = 1_000
MAX_COUNT = 10**12


class Counts(NamedTuple):
    """Totals: `[arms]` for one test, or `[tests, arms]` for several with equally many arms."""

    trials: np.ndarray
    successes: np.ndarray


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


def by_size(tests: Iterable[Counts]) -> list[tuple[list[int], Counts]]:
    """Stacks the tests that have equally many arms. Each stack comes with their positions."""
    groups: dict[int, dict[int, Counts]] = {}
    for position, test in enumerate(tests):
        groups.setdefault(len(test.trials), {})[position] = test
    return [(list(own), Counts(*np.stack(list(own.values()), axis=1))) for own in groups.values()]
