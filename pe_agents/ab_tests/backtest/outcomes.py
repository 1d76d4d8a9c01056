"""Simulated successes that are nearly the same for every policy, which pairs their scores."""

import numpy as np

from pe_agents.ab_tests.counts import Counts

MAX_BUDGET = 10**9  # NumPy's limit for a hypergeometric draw.
_MARKS = 100


class Outcomes:
    """Fixes each arm's successes up to some marks along its trials, closer at the start.

    Between two marks, trials draw from what is left of that stretch, so the successes are
    still exactly binomial.
    """

    def __init__(self, rates: np.ndarray, budgets: np.ndarray, rng: np.random.Generator) -> None:
        self.rates, self.budgets, self._rng = rates, budgets, rng
        marks = np.ceil((budgets[:, None, None] + 1) * np.linspace(0, 1, _MARKS) ** 2)
        self._marks = np.broadcast_to(marks.astype(np.int64), [*rates.shape, _MARKS])
        self._won = rng.binomial(np.diff(self._marks, prepend=0), rates[..., None]).cumsum(axis=-1)

    def after(self, counts: Counts, more_trials: np.ndarray) -> Counts:
        trials = counts.trials + more_trials
        ahead = (self._marks <= trials[..., None]).sum(axis=-1, keepdims=True)
        start, end = (
            np.stack([np.take_along_axis(x, mark, -1)[..., 0] for x in (self._marks, self._won)])
            for mark in (ahead - 1, ahead)
        )
        start = np.maximum(start, counts)
        left, wins_left = end - start
        wins = self._rng.hypergeometric(wins_left, left - wins_left, trials - start[0])
        return Counts(trials, start[1] + wins)
