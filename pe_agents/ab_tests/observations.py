"""What one test has shown so far, and whether its arms can be compared."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pe_agents.ab_tests import counts
from pe_agents.ab_tests.counts import Counts, whole
from pe_agents.errors import ConfigError, blaming

MAX_CELLS = 500_000  # Periods × arms.
MAX_AMOUNT = 1e15
ENOUGH_TRIALS, ENOUGH_EVENTS = 30, 5
# Equal traffic may be off by chance, and by a share too small for drift to make much of.
_DEVIATIONS, _LEEWAY = 4, 0.02
_SHIFT = 0.05  # The share of an arm's trials that must move for a split to have shifted.


@dataclasses.dataclass(frozen=True)
class Observations:
    """Arrays of `[periods, arms]`. Totals are one period.

    Attributes:
        successes: Where trials have amounts, those whose amount is not 0.
        amounts: `[2, periods, arms]`: the sums of the amounts, and of their squares.
        has_periods: False for totals, in which an arm's traffic may have come at any time.
    """

    trials: np.ndarray
    successes: np.ndarray
    amounts: np.ndarray | None = None
    has_periods: bool = True

    @classmethod
    def of(
        cls,
        trials: Iterable[Any],
        successes: Iterable[Any],
        amounts: Iterable[Any] | None = None,
        squares: Iterable[Any] | None = None,
    ) -> "Observations":
        """From a caller's `[arms]` or `[periods, arms]`, which it checks."""
        trials = list(trials) if isinstance(trials, Iterator) else trials
        has_periods = np.array(trials, object).ndim > 1
        tried, won = (_checked_by_period if has_periods else counts.checked)(trials, successes)
        sums = None if amounts is squares is None else _checked_amounts(won, amounts, squares)
        return cls(np.atleast_2d(tried), np.atleast_2d(won), sums, has_periods)

    @property
    def arms(self) -> int:
        return self.trials.shape[1]

    def totals(self) -> Counts:
        return Counts(self.trials.sum(axis=0), self.successes.sum(axis=0))

    def settled(self, pending: int) -> "Observations":
        """Without the last `pending` periods, whose outcomes are yet to arrive."""
        if whole("pending", pending) and not self.has_periods:
            raise ConfigError(
                "pending counts periods, so it needs counts of two or more dates or periods"
            )
        return self._part(np.s_[..., : max(len(self.trials) - int(pending), 0), :])

    def of_arms(self, indices: Sequence[int] | np.ndarray) -> "Observations":
        return self._part(np.s_[..., indices])

    def position(self, name: str, value: object) -> int:
        if (index := whole(name, value)) >= self.arms:
            raise ConfigError(
                f"{name} must be an arm's position, from 0 to {self.arms - 1}, not {index}"
            )
        return index

    def ranks(self) -> np.ndarray:
        """Of the arms, by their counts alone, so identical arms share one.

        In that order, rounding errors and draws cannot depend on the caller's.
        """
        rows = [*self.totals(), self.trials, self.successes]
        rows += [] if self.amounts is None else list(self.amounts)
        keys = list(map(tuple, np.vstack(rows).T.tolist()))
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        return np.array([ranks[key] for key in keys])

    def evidence(self) -> np.ndarray:
        """How far each arm is, from 0 to 1, towards having run long enough to be judged.

        That takes some trials, and a few of the rarer outcome: seen, or due at the test's rate.
        """
        trials, events = self.totals()
        if self.amounts is None and 2 * events.sum() > trials.sum():
            events = trials - events
        due = trials * (events.sum() / max(trials.sum(), 1))
        return np.minimum(trials / ENOUGH_TRIALS, np.maximum(events, due) / ENOUGH_EVENTS).clip(
            0, 1
        )

    def has_shifting_split(self) -> bool:
        """Whether some arm's trials fell in other periods than the whole test's did."""
        trials = self.trials[:, self.evidence() == 1]
        overall = trials.sum(axis=1, keepdims=True) / max(trials.sum(), 1)
        return bool((np.abs(trials / trials.sum(axis=0) - overall).sum(axis=0) / 2 > _SHIFT).any())

    def needs_steady_rates(self) -> bool:
        """Whether these are totals from unequal traffic, in which drift passes for an effect."""
        trials = self.totals().trials[self.evidence() == 1]
        if self.has_periods or len(trials) < 2:
            return False
        mean = trials.mean()
        return bool(np.abs(trials - mean).max() > _DEVIATIONS * np.sqrt(mean) + _LEEWAY * mean)

    def require_comparable(self, steady: bool, by_flags: bool = False) -> None:
        if not steady and self.needs_steady_rates():
            column, option = (" (--period_column)", "--steady") if by_flags else ("", "steady=True")
            trials = self.totals().trials[self.evidence() == 1]
            raise ConfigError(
                f"these totals come from unequal traffic ({trials.min():,} to {trials.max():,} "
                "trials), so a drift in rates could pick the wrong arm: give counts by date"
                f"{column}, or pass {option} if the rates or the split never changed"
            )

    def _part(self, index: Any) -> "Observations":
        amounts = None if self.amounts is None else self.amounts[index]
        return Observations(self.trials[index], self.successes[index], amounts, self.has_periods)


def mean_by_rank(values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Gives identical arms identical values, which their draws alone would not."""
    return (np.bincount(ranks, values) / np.bincount(ranks))[ranks]


def _checked_by_period(trials: Iterable[Any], successes: Iterable[Any]) -> Counts:
    tried, won = (np.array(x, object) for x in (trials, successes))
    if tried.shape != won.shape or not 0 < tried.size <= MAX_CELLS:
        raise ConfigError(
            f"trials and successes must have one shape [periods, arms], of up to {MAX_CELLS:,} "
            f"counts, not {tried.shape} and {won.shape}"
        )
    rows = []
    for index, pair in enumerate(zip(tried, won, strict=True)):
        with blaming(f"period {index}"):
            rows.append(counts.checked(*pair))
    return Counts(*np.stack(rows, axis=1))


def _checked_amounts(successes: np.ndarray, amounts: Any, squares: Any) -> np.ndarray:
    try:
        _, amounts, squares = np.array([successes, amounts, squares], float)
    except (TypeError, ValueError):
        raise ConfigError("amounts and squares must both be numbers, shaped like trials") from None
    if not ((amounts >= 0) & (amounts <= MAX_AMOUNT * successes)).all():
        raise ConfigError(f"amounts must be the sums of each success's, from 0 to {MAX_AMOUNT:g}")
    # The extremes are equal amounts, and one large amount beside tiny ones.
    least, most = 0.999 * amounts**2 / np.maximum(successes, 1), 1.001 * amounts**2
    if not ((least <= squares) & (squares <= most)).all():
        raise ConfigError("squares must be the sums of each success's squared amount")
    return np.reshape([amounts, squares], [2, -1, successes.shape[-1]])
