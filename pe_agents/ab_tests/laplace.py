"""Fitting `link(mean) = an arm's effect + a period's level`, by Laplace's method.

Levels have flat priors, and effects a normal one. There is a fit for each of several spreads
of that prior, along the first axis of each array.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

_MAX_STEPS, _CONVERGED = 100, 1e-6
_ROUNDING = 1e-13  # Keeps the precision positive beside counts of 10¹².

_Function = Callable[[np.ndarray], np.ndarray]


class Family(NamedTuple):
    """An exponential family, with its canonical link."""

    link: _Function
    mean: _Function
    variance: _Function  # Given the mean.
    cumulant: _Function


BINOMIAL = Family(
    lambda p: special.logit(p.clip(1e-300, 1 - 1e-16)),
    special.expit,
    lambda p: p * (1 - p),
    lambda x: np.logaddexp(0, x),
)
POISSON = Family(np.log, np.exp, lambda mean: mean, np.exp)


class Fit:
    """The posterior's mode, and its curvature there.

    Attributes:
        effects: `[spreads, arms]`, in a period of average level.
        information: `[spreads, periods, arms]`: each count's, about its effect + level.
        precision: `[spreads, arms, arms]`, of the effects.
    """

    def __init__(
        self,
        family: Family,
        trials: np.ndarray,
        sums: np.ndarray,
        dispersions: np.ndarray | float,
        spreads: np.ndarray,
    ) -> None:
        """Counts are `[periods, arms]`. A count's variance is its dispersion times the family's."""
        self.family, self._spreads = family, spreads
        counts = np.array(np.broadcast_arrays(trials, sums, dispersions))[:, trials.any(axis=1)]
        nothing = np.ones([3, 1, trials.shape[1]]) * [[[0]], [[0]], [[1]]]
        trials, sums, dispersions = counts if counts.size else nothing
        # Jeffreys' prior, half an event in one trial, is spread thin to keep every level finite.
        share = (trials + 1e-9) / (trials + 1e-9).sum()
        self._traffic = share.sum(axis=1)
        self._trials = (trials + share) / dispersions
        self._events = sums / dispersions + share / 2

        pooled = family.link(self._events.sum(axis=1) / self._trials.sum(axis=1))
        self._levels = np.tile(pooled, [len(spreads), 1])
        self._offsets = np.zeros([len(spreads), trials.shape[1]])
        for _ in range(_MAX_STEPS):
            if self._newton_step() < _CONVERGED:
                break
        self.effects = self._offsets + (self._levels @ self._traffic)[:, None]

    def log_evidence(self) -> np.ndarray:
        """For each spread, up to a constant."""
        linear, arms = self._linear(), self._offsets.shape[1]
        fit = (self._events * linear - self._trials * self.family.cumulant(linear)).sum(axis=(1, 2))
        prior = (self._offsets**2).sum(axis=1) / (2 * self._spreads**2) + arms * np.log(
            self._spreads
        )
        levels = np.log(self.information.sum(axis=2)).sum(axis=1)
        return fit - prior - (levels + np.linalg.slogdet(self.precision)[1]) / 2

    def scales(self) -> np.ndarray:
        """`[spreads, arms, 1 + arms]`: what turns standard normals into errors of `effects`."""
        errors = np.linalg.inv(np.linalg.cholesky(self.precision)).swapaxes(1, 2)
        known = self.information.sum(axis=2)
        # By the delta method, a period's level counts as far as it moves the arms' means.
        slopes = self.family.variance(self.family.mean(self._linear())).sum(axis=2) + 1e-200
        weights = self._traffic * slopes / (slopes @ self._traffic)[:, None]
        own = np.sqrt((weights**2 / known).sum(axis=1))[:, None, None]
        # Counts pin down effect + level, so a level falls as the effects of its arms rise.
        shared = (weights / known)[:, None] @ self.information @ errors
        return np.concatenate(
            [np.broadcast_to(own, errors[..., :1].shape), errors - shared], axis=2
        )

    def means(self, spread: int, effects: np.ndarray) -> np.ndarray:
        """What an arm with each of `effects` would have had with the traffic of all periods."""
        levels = self._levels[spread] - self._levels[spread] @ self._traffic
        return self.family.mean(effects[:, None] + levels) @ self._traffic

    def _linear(self) -> np.ndarray:
        return self._levels[:, :, None] + self._offsets[:, None, :]

    def _newton_step(self) -> float:
        """Returns its length. Levels are eliminated, so that its cost is linear in the periods."""
        means, prior = self.family.mean(self._linear()), self._spreads[:, None] ** -2.0
        self.information = self._trials * self.family.variance(means) + 1e-200
        by_period, by_arm = self.information.sum(axis=2), self.information.sum(axis=1)
        shares = self.information / by_period[..., None]
        self.precision = np.eye(by_arm.shape[1]) * (by_arm * (1 + _ROUNDING) + prior)[:, None]
        self.precision -= self.information.swapaxes(1, 2) @ shares

        residuals = self._events - self._trials * means
        surplus = residuals.sum(axis=2)
        gradient = (residuals - surplus[..., None] * shares).sum(axis=1) - prior * self._offsets
        offsets = np.linalg.solve(self.precision, gradient[..., None])
        levels = surplus / by_period - (shares @ offsets)[..., 0]
        length = np.abs(np.hstack([offsets[..., 0], levels])).max(axis=1, keepdims=True)
        self._offsets += offsets[..., 0] / np.maximum(length, 1)  # A long step could overshoot.
        self._levels += levels / np.maximum(length, 1)
        return length.max()
