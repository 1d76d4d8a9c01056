"""What past tests' true rates may have been.

Observed rates differ by chance too, and a policy would be paid for finding that luck. So
rates are drawn from each test's posterior. A test has a base rate and a spread, the deviation
of its arms as a share of that rate; the spreads' distribution is fitted, and includes 0.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from pe_agents.ab_tests.counts import Counts, by_size
from pe_agents.ab_tests.priors import mixture_weights

_SPREADS = np.append(0, np.geomspace(0.01, 0.95, 14))
_BASE_POINTS = np.linspace(-4, 4, 17)  # In deviations of the base rate's log-odds.
_NULL_DRAWS, _SIGNIFICANCE = 499, 0.01
_TESTS_OF_DOUBT = 0.1
_ARMS_AT_ONCE = 5_000


def arms_differ(tests: list[Counts]) -> bool:
    """Whether Pearson's χ² over all tests is beyond what identical arms would give."""
    rng, totals = np.random.default_rng(0), np.zeros(1 + _NULL_DRAWS)
    for _, (trials, successes) in _stacks(tests):
        imagined = rng.binomial(trials, _pooled(trials, successes), [_NULL_DRAWS, *trials.shape])
        won = np.concatenate([successes[None], imagined])
        rate = _pooled(trials, won)
        variance = np.maximum(trials * rate * (1 - rate), 1e-300)
        totals += ((won - trials * rate) ** 2 / variance).sum(axis=(1, 2))
    return bool(np.mean(totals >= totals[0]) <= _SIGNIFICANCE)


def observed(tests: list[Counts], repeats: int) -> list[np.ndarray]:
    """Each test's rates, `[repeats, arms]`."""
    return [np.tile(test.successes / test.trials, [repeats, 1]) for test in tests]


def drawn(tests: list[Counts], repeats: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Likewise. Unless the tests together show that arms differ, none do."""
    bases, logs = (np.zeros([len(tests), len(_SPREADS), len(_BASE_POINTS)]) for _ in range(2))
    for positions, counts in _stacks(tests):
        bases[positions], logs[positions] = _likelihoods(counts)
    if arms_differ(tests):
        logs += np.log(mixture_weights(special.logsumexp(logs, axis=2), _TESTS_OF_DOUBT))[:, None]
    else:
        logs[:, 1:] = -np.inf
    rates = []
    for (trials, successes), base, log in zip(tests, bases, logs, strict=True):
        cells = rng.choice(log.size, [repeats, 1], p=special.softmax(log).ravel())
        mean, spread = base.ravel()[cells], _SPREADS[cells // len(_BASE_POINTS)]
        a, b = _beta(mean, spread)
        rates.append(np.where(spread > 0, rng.beta(a + successes, b + trials - successes), mean))
    return rates


def _likelihoods(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Base rates `[tests, spreads, points]`, and their log weights under Jeffreys' prior."""
    trials, successes = (x[:, None, None].astype(float) for x in counts)
    failures, spreads = trials - successes, _SPREADS[:, None, None]
    won, lost = (x.sum(axis=-1, keepdims=True) + 0.5 for x in (successes, failures))
    deviation = np.sqrt(1 / won + 1 / lost + 2 * spreads**2 / trials.shape[-1])
    base = special.expit(np.log(won / lost) + deviation * _BASE_POINTS[:, None])
    a, b = _beta(base, spreads)
    unlike = special.betaln(a + successes, b + failures) - special.betaln(a, b)
    alike = successes * np.log(base) + failures * np.log1p(-base)
    logs = np.where(spreads > 0, unlike, alike).sum(axis=-1, keepdims=True)
    return base[..., 0], (logs + np.log(deviation * np.sqrt(base * (1 - base))))[..., 0]


def _beta(mean: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spread is a share of the rarer outcome's rate."""
    strength = 1 / (mean * (1 - mean) * np.maximum(spread, _SPREADS[1]) ** 2)
    return strength * mean, strength * (1 - mean)


def _pooled(trials: np.ndarray, successes: np.ndarray) -> np.ndarray:
    return successes.sum(axis=-1, keepdims=True) / trials.sum(axis=-1, keepdims=True)


def _stacks(tests: list[Counts]) -> Iterator[tuple[list[int], Counts]]:
    for positions, counts in by_size(tests):
        step = max(_ARMS_AT_ONCE // counts.trials.shape[1], 1)
        for start in range(0, len(positions), step):
            part = slice(start, start + step)
            yield positions[part], Counts(*(x[part] for x in counts))
