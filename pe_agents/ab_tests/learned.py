"""The zoo's `ab_test` model, and the tests that it was trained for."""

import functools
from typing import Any

import numpy as np

from pe_agents import runtime, zoo
from pe_agents.ab_tests.counts import Counts
from pe_agents.ab_tests.priors import Prior

ARMS = (2, 50)
BASE_RATES = (0.001, 0.5)
BUDGETS = (100, 10_000_000)
MAX_BATCHES = 100
_WELL_TRIED = 100
_DEVIATIONS = 3  # A rate is outside its range only if the counts leave little doubt.


def shares(
    counts: Counts, remaining: np.ndarray, batch: np.ndarray, prior: Prior | None
) -> np.ndarray:
    """`[tests, arms]`, from counts of that shape and sizes `[tests]`."""
    inputs = {**counts._asdict(), "remaining": remaining, "batch": batch}
    if prior is not None:
        inputs |= {"base_rate": prior.base_rate, "spread_weights": prior.spread_weights}
    serve = _model().signatures["serving_default" if prior is None else "with_prior"]
    found = serve(**{name: np.asarray(x, np.float32) for name, x in inputs.items()})["shares"]
    return found.numpy().astype(float)


def breaches(counts: Counts, remaining: np.ndarray, batch: np.ndarray) -> dict[str, np.ndarray]:
    """Each way of lying outside the training range, and which of the tests do."""
    trials, successes = counts
    arms, budget = trials.shape[1], trials.sum(axis=1) + remaining
    low, high = BASE_RATES
    expected = low * trials.sum(axis=1)
    # Traffic favours the better arms, so a high rate is judged with well-tried arms alike.
    weights = 1 / np.maximum(trials, _WELL_TRIED)
    excess = (weights * (successes - high * trials)).sum(axis=1)
    excess_variance = high * (1 - high) * (weights**2 * trials).sum(axis=1)
    return {
        f"fewer than {ARMS[0]} arms": np.full(len(trials), arms < ARMS[0]),
        f"more than {ARMS[1]} arms": np.full(len(trials), arms > ARMS[1]),
        f"a budget under {BUDGETS[0]:,} trials": budget < BUDGETS[0],
        f"a budget over {BUDGETS[1]:,} trials": budget > BUDGETS[1],
        f"more than {MAX_BATCHES} batches left": remaining // batch > MAX_BATCHES,
        f"a rate under {low:.1%}": successes.sum(axis=1) < expected - _DEVIATIONS * expected**0.5,
        f"a rate over {high:.0%}": excess > _DEVIATIONS * excess_variance**0.5,
    }


@functools.cache
def _model() -> Any:
    runtime.load_tensorflow()
    return zoo.load("ab_test")
