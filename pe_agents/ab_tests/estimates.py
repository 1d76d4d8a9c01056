"""What independent Beta posteriors say of a test's arms. Nothing here is random."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pe_agents.ab_tests.counts import Counts

_TAIL = 1e-9
_FIRST_POINTS, _MAX_HALVINGS, _MAX_ANGLE = 40, 45, 0.05


class Posterior(NamedTuple):
    """The parameters of each arm's Beta distribution."""

    a: np.ndarray
    b: np.ndarray

    @classmethod
    def of(cls, counts: Counts, prior: tuple[Any, Any] = (1.0, 1.0)) -> "Posterior":
        return cls(prior[0] + counts.successes, prior[1] + counts.trials - counts.successes)

    @classmethod
    def pooled(cls, counts: Counts) -> "Posterior":
        """From a prior at the test's own rate, worth one of its rarer outcomes.

        A flat prior would give an untried arm all the traffic, and one from past tests may
        be far off for a test that is unlike them.
        """
        trials, successes = (x.sum(axis=-1, keepdims=True) for x in counts)
        odds = (successes + 0.5) / (trials - successes + 0.5)
        return cls.of(counts, (np.maximum(odds, 1), np.maximum(1 / odds, 1)))

    @property
    def mean(self) -> np.ndarray:
        return self.a / (self.a + self.b)

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The central 95%."""
        return special.betaincinv(*self, 0.025), special.betaincinv(*self, 0.975)

    def probability_best(self) -> np.ndarray:
        """For one test. It is also the share of traffic that Thompson sampling gives."""
        logs = np.log(np.maximum(self._distributions()[1], 1e-300))
        # Where the largest rate falls in a cell, an arm's part is its share of the hazard.
        hazards = np.maximum(np.diff(logs, axis=0), 0)
        parts = hazards / np.maximum(hazards.sum(axis=1, keepdims=True), 1e-300)
        probabilities = np.maximum(np.diff(np.exp(logs.sum(axis=1))), 0) @ parts
        return probabilities / probabilities.sum()

    def expected_loss(self) -> np.ndarray:
        """For one test: the rate given up, on average, by choosing each arm for good."""
        points, below = self._distributions()
        leader = self.mean.argmax()
        beaten = below[:, leader] - below.prod(axis=1)
        return np.diff(points) @ (beaten[1:] + beaten[:-1]) / 2 + (self.mean[leader] - self.mean)

    def _distributions(self) -> tuple[np.ndarray, np.ndarray]:
        """Rates `[points]`, and each arm's chance of lying below them, `[points, arms]`.

        A cell is halved while it holds much of the largest rate's probability, or of the
        leader's. So narrow arms beside wide ones are resolved with few points.
        """
        leader = self.mean.argmax()
        lowest = special.betaincinv(self.a[leader], self.b[leader], _TAIL)
        new = np.linspace(lowest, special.betaincinv(*self, 1 - _TAIL).max(), _FIRST_POINTS)
        points, below = np.zeros(0), np.zeros([0, len(self.a)])
        for _ in range(_MAX_HALVINGS):
            order = np.argsort(points := np.concatenate([points, new]))
            points = points[order]
            below = np.concatenate([below, special.betainc(*self, new[:, None])])[order]
            # As angles, probabilities are finer in the tails.
            angles = np.arcsin(np.sqrt([below.prod(axis=1), below[:, leader]]))
            is_coarse = np.diff(angles).max(axis=0) > _MAX_ANGLE
            if not len(new := (points[1:] + points[:-1])[is_coarse] / 2):
                break
        return points, below
