"""Fitting what is believed of a new test to past ones."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from pe_agents.ab_tests import forks, model
from pe_agents.ab_tests.counts import Counts, by_size
from pe_agents.ab_tests.observations import Observations
from pe_agents.errors import ConfigError, blaming
from pe_agents.runtime import libraries

SPREADS = np.geomspace(0.02, 1, 8, dtype=np.float32)
_EM_STEPS = 200
_TESTS_OF_DOUBT = 4  # Spread evenly over the spreads, so that a short history rules none out.
_MAX_BASE_SUCCESSES = 10  # A new test's own counts must be able to overrule the past rate.


@dataclasses.dataclass(frozen=True)
class Prior:
    """What `fit_prior` has learned from past tests.

    Attributes:
        arm_rate: The Beta distribution of any arm's rate, for a backtest's rivals.
        base_rate: The Beta distribution of a test's overall rate.
        spread_weights: How likely its arms are to differ by each of eight amounts, from
            2% to 100% of that rate.
    """

    arm_rate: tuple[float, float]
    base_rate: tuple[float, float]
    spread_weights: tuple[float, ...]

    def spreads(self) -> model.Spreads:
        """The same, as deviations of the log-odds."""
        failure_rate = self.base_rate[1] / sum(self.base_rate)
        sizes = np.minimum(SPREADS / failure_rate, model.VAGUE.sizes.max())
        return model.Spreads(sizes.astype(float), np.array(self.spread_weights))


def fit_prior(
    history: str | os.PathLike[str] | Iterable[tuple[Iterable[Any], Iterable[Any]]],
    *,
    steady: bool = False,
) -> Prior:
    """`history` is a file of past tests, or each test's `(trials, successes)`.

    Those are totals or counts by period, and `steady` is needed or not, as for `estimate`.
    """
    if isinstance(history, str | os.PathLike):
        from pe_agents.ab_tests import reading

        tests = reading.read_history(Path(history), reading.Hints()).tests
    else:
        tests = dict(_checked(history))
    for name, test in tests.items():
        with blaming(f"past test {name}"):
            test.require_comparable(steady)
    return fitted_to([model.as_totals(test) for test in tests.values()])


def _checked(history: Iterable[Any]) -> Iterator[tuple[str, Observations]]:
    try:
        pairs = [(trials, successes) for trials, successes in history]
    except (TypeError, ValueError):
        raise ConfigError("history must be a path, or a list of (trials, successes)") from None
    for index, pair in enumerate(pairs):
        with blaming(f"past test {index}"):
            yield str(index), Observations.of(*pair)


def fitted_to(tests: list[Counts]) -> Prior:
    totals = Counts(*np.reshape([np.sum(test, axis=1) for test in tests], [-1, 2]).T)
    if not 0 < totals.successes.sum() < totals.trials.sum():
        raise ConfigError("the past tests need at least one success and one failure")
    a, b = _fit_beta(totals)
    shrink = min(_MAX_BASE_SUCCESSES / a, 1)
    arm_rate = _fit_beta(Counts(*np.concatenate(tests, axis=1)))
    return Prior(arm_rate, (shrink * a, shrink * b), _fit_spreads(tests))


def _fit_beta(counts: Counts) -> tuple[float, float]:
    """The beta-binomial's mode, under a hyperprior of (a + b)^(-5/2) that keeps it finite."""
    from scipy import optimize

    def cost(logs: np.ndarray) -> float:
        a, b = np.exp(logs)
        fits = special.betaln(a + counts.successes, b + counts.trials - counts.successes)
        return 2.5 * np.log(a + b) - logs.sum() - np.sum(fits - special.betaln(a, b))

    rate = counts.successes.sum() / counts.trials.sum()
    start = np.log([1 / (1 - rate), 1 / rate])
    a, b = np.exp(optimize.minimize(cost, start, method="Nelder-Mead").x)
    return float(a), float(b)


@forks.safe
def _fit_spreads(tests: list[Counts]) -> tuple[float, ...]:
    libraries.load_tensorflow()
    from pe_agents.ab_tests import beliefs

    logs = np.concatenate(
        [beliefs.spread_log_likelihoods(*np.asarray(x, np.float32)) for _, x in by_size(tests)]
    )
    return tuple(mixture_weights(logs, _TESTS_OF_DOUBT).tolist())


def mixture_weights(log_likelihoods: np.ndarray, tests_of_doubt: float) -> np.ndarray:
    """From `[tests, components]`, by expectation-maximisation."""
    tests, components = log_likelihoods.shape
    weights = np.full(components, 1 / components)
    for _ in range(_EM_STEPS):
        claims = special.softmax(log_likelihoods + np.log(weights), axis=1).sum(axis=0)
        weights = (claims + tests_of_doubt / components) / (tests + tests_of_doubt)
    return weights
