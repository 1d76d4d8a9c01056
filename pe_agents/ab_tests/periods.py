"""Comparing arms within periods, so that what moves all rates alike cancels.

A rate is an arm's effect times a period's. Given a period's successes, their split among
the arms depends on the arms' effects alone. Counts are `[..., periods, arms]`.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from pe_agents.ab_tests.counts import Counts

SPREAD = 0.5  # Before any counts, the deviation of an arm's log effect.
_DRAWS = 2**13
_MAX_STEPS, _CONVERGED = 200, 1e-9


class Effects(NamedTuple):
    """The Laplace approximation to the posterior of the arms' log effects."""

    mode: np.ndarray  # [..., arms]
    precision: np.ndarray  # [..., arms, arms]

    @classmethod
    def of(cls, counts: Counts, spread: float = SPREAD) -> "Effects":
        """By Newton's method, on a concave log posterior."""
        trials, successes = (np.asarray(x, float) for x in counts)
        # The split is multinomial for rare successes. Common ones vary less, and count for more.
        total, won = (x.sum(axis=-1, keepdims=True) for x in (trials, successes))
        successes = successes * (total + 1) / (total - won + 1)
        won = successes.sum(axis=-1, keepdims=True)
        log_trials, identity = np.log(np.maximum(trials, 1e-300)), np.eye(trials.shape[-1])
        mode = np.zeros_like(trials.sum(axis=-2))
        for _ in range(_MAX_STEPS):
            split = special.softmax(log_trials + mode[..., None, :], axis=-1)
            expected = won * split
            gradient = (successes - expected).sum(axis=-2) - mode / spread**2
            precision = identity * (expected.sum(axis=-2)[..., None] + spread**-2)
            precision -= expected.swapaxes(-1, -2) @ split
            step = np.linalg.solve(precision, gradient[..., None])[..., 0]
            size = np.abs(step).max(axis=-1, keepdims=True)
            mode += step / np.maximum(2 * size, 1)  # A long step could overshoot.
            if size.max() < _CONVERGED:
                break
        return cls(mode, precision)

    def draws(self, noise: np.ndarray) -> np.ndarray:
        """`[..., draws, arms]`, from standard normal `noise` of that shape."""
        return self.mode[..., None, :] + noise @ np.linalg.inv(np.linalg.cholesky(self.precision))


def log_effects(counts: Counts, spread: float = SPREAD) -> np.ndarray:
    """`[draws, arms]` from one test's posterior, always the same."""
    order = counts.canonical_order()
    draws = Effects.of(counts.of_arms(order), spread).draws(_noise(len(order))[:, 1:])
    return draws[:, np.argsort(order)]


def rates(counts: Counts) -> np.ndarray:
    """Likewise: the rate that each arm would have had with the traffic of all periods."""
    trials, successes = counts.totals()
    logs = log_effects(counts)
    typical, effects = np.exp(logs.mean(axis=0)), np.exp(logs)
    # A period's level is its successes over its trials, each weighted by its arm's effect.
    levels = counts.successes.sum(axis=1) / np.maximum(counts.trials @ typical, 1e-300)
    won, lost = successes.sum(), (trials - successes).sum()
    adjustment = counts.trials.sum(axis=1) @ levels / won if won else 1
    pooled = special.betaincinv(won + 1, lost + 1, special.ndtr(_noise(len(trials))[:, 0]))
    # Counts say nothing of a shift in all effects, so each draw's is taken out.
    shifts = effects @ (trials + 1) / (typical @ (trials + 1))
    return effects * (adjustment * pooled / shifts)[:, None]


def probability_best(draws: np.ndarray) -> np.ndarray:
    return np.bincount(draws.argmax(axis=1), minlength=draws.shape[1]) / len(draws)


@functools.lru_cache(maxsize=2)
def _noise(arms: int) -> np.ndarray:
    """Evenly spread standard normals, for the overall rate and for each arm."""
    from scipy.stats import qmc  # Slow to import.

    return qmc.MultivariateNormalQMC(np.zeros(arms + 1), seed=0).random(_DRAWS)
