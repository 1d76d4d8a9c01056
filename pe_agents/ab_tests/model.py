"""The one model behind every rate, mean, interval and verdict.

An arm's log-odds in a period, or the log of its mean amount, is the arm's effect plus the
period's level. So whatever moves all arms alike cancels. Effects share a normal prior, whose
spread is inferred with them: the posterior is a mixture, with a part for each of a few spreads.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from pe_agents.ab_tests import laplace
from pe_agents.ab_tests.counts import Counts
from pe_agents.ab_tests.observations import Observations

_DRAWS = 2**12
_CURVE_POINTS = 64
_UNSHRUNK = 10.0  # A spread so wide that it is no prior at all.
_BORROWED_AMOUNTS = 20
_TAIL_ALLOWANCE = 2


class Spreads(NamedTuple):
    """The deviations by which a test's effects may differ, and the probability of each."""

    sizes: np.ndarray
    weights: np.ndarray


VAGUE = Spreads(np.geomspace(0.05, 2, 6), np.full(6, 1 / 6))


class Posterior:
    """Of one test. Its draws are evenly spread, and always the same."""

    def __init__(
        self, seen: Observations, spreads: Spreads = VAGUE, log_rates: bool = False
    ) -> None:
        """With `log_rates`, periods scale the rates of success, and not their odds."""
        order = np.argsort(seen.ranks(), kind="stable")
        self._fit = _fit(seen.of_arms(order), spreads.sizes, log_rates)
        self._sizes = spreads.sizes
        self._weights = special.softmax(self._fit.log_evidence() + np.log(spreads.weights))
        self._modes, self._scales = (
            x[:, np.argsort(order)] for x in (self._fit.effects, self._fit.scales())
        )
        self._effects = self._draws(self._weights)

    def probability_best(self, lower_is_better: bool) -> np.ndarray:
        best = (np.min if lower_is_better else np.max)(self._effects, axis=0)
        return (self._effects == best).mean(axis=1)

    def means(self) -> np.ndarray:
        """`[arms, draws]`: what each arm would have had with the traffic of all periods."""
        return self._means(self._effects)

    def less_shrunk_means(self) -> np.ndarray:
        """Likewise, had wide spreads been likelier in proportion to their size."""
        return self._means(self._draws(self._weights * self._sizes))

    def _draws(self, weights: np.ndarray) -> np.ndarray:
        ends = np.rint(_DRAWS * weights.cumsum()[:-1] / weights.sum()).astype(int)
        noises = np.split(_noise(self._scales.shape[2]), ends)
        parts = zip(self._modes, self._scales, noises, strict=True)
        return np.hstack([mode[:, None] + scale @ noise.T for mode, scale, noise in parts])

    def _means(self, effects: np.ndarray) -> np.ndarray:
        """By way of a curve, since a sum over the periods for each draw would be slow."""
        points, family = np.linspace(effects.min(), effects.max(), _CURVE_POINTS), self._fit.family
        curve = family.link(self._fit.means(int(self._weights.argmax()), points))
        return family.mean(np.interp(effects, points, curve))


def as_totals(seen: Observations) -> Counts:
    """Totals at steady rates that say what `seen` does within its periods, and as surely."""
    if len(seen.trials) == 1:
        return seen.totals()
    fit = laplace.Fit(laplace.BINOMIAL, seen.trials, seen.successes, 1, np.array([_UNSHRUNK]))
    trials, rates = seen.totals().trials, fit.means(0, fit.effects[0])
    information = trials * rates * (1 - rates) + 1e-9
    if_steady = information * (1 - information / information.sum()) + 1e-9
    within_periods = np.diag(fit.precision[0]) - _UNSHRUNK**-2
    trials = np.rint(trials * (within_periods / if_steady).clip(0, 1))
    return Counts(*np.rint([trials, trials * rates]).astype(np.int64))


def _fit(seen: Observations, spreads: np.ndarray, log_rates: bool) -> laplace.Fit:
    # Beside well-tried arms, a handful of trials is likelier a stray than a find: it counts less.
    evidence = seen.evidence() + 1e-9
    doubt = evidence.max() / evidence
    if seen.amounts is not None:
        dispersions = doubt * _dispersions(seen.totals(), *seen.amounts.sum(axis=1))
        return laplace.Fit(laplace.POISSON, seen.trials, seen.amounts[0], dispersions, spreads)
    if log_rates:
        dispersions = doubt * _failure_rates(seen)
        return laplace.Fit(laplace.POISSON, seen.trials, seen.successes, dispersions, spreads)
    return laplace.Fit(laplace.BINOMIAL, seen.trials, seen.successes, doubt, spreads)


def _failure_rates(seen: Observations) -> np.ndarray:
    """Each count's variance over its mean. One without trials has its arm's."""
    failures = seen.trials - seen.successes
    by_arm = (failures.sum(axis=0) + 1) / (seen.trials.sum(axis=0) + 1)
    return (failures + 1) / (seen.trials + 1 / by_arm)


def _dispersions(counts: Counts, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Each arm's variance over its mean.

    A sample from a long tail has usually missed the amounts that make most of its variance.
    So an arm with few amounts borrows the whole test's, and all are raised by what that tail
    may yet hold.
    """
    if not squares.any():
        return np.ones(len(sums))
    typical = squares.sum() / sums.sum()  # Half of the money, roughly, is in larger amounts.
    scatter = np.maximum(squares - sums**2 / np.maximum(counts.trials, 1), 0)
    pooled, borrowed = (scatter.sum() + typical**2) / sums.sum(), _BORROWED_AMOUNTS * typical
    amounts = counts.successes.sum()
    unevenness = typical / (sums.sum() / amounts) - 1  # Their squared coefficient of variation.
    unseen = _TAIL_ALLOWANCE * unevenness / np.sqrt(amounts)
    return (scatter + borrowed * pooled) / (sums + borrowed) * (1 + unseen)


@functools.lru_cache(maxsize=2)
def _noise(dimensions: int) -> np.ndarray:
    """Standard normals, of which any run of rows is evenly spread."""
    from scipy.stats import qmc  # Slow to import.

    return qmc.MultivariateNormalQMC(np.zeros(dimensions), seed=0).random(_DRAWS)
