"""What an A/B/n test's counts say of its rates, under a hierarchical prior.

A test has a base rate, and a spread: the deviation of its arms' rates as a share of that
rate. Both are inferred from the test itself, so no history is needed. Counts are
`[tests, arms]`, with negative trials for arms that a test lacks.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from pe_agents.ab_tests.priors import SPREADS


class Hyperprior(NamedTuple):
    """What is believed of a test before it starts."""

    base_rate: tf.Tensor  # [2]: the parameters of a Beta distribution.
    spread_weights: tf.Tensor  # The probability of each of SPREADS.


VAGUE = Hyperprior(np.array([0.25, 1], np.float32), np.full_like(SPREADS, 1 / len(SPREADS)))


class _Fit(NamedTuple):
    """Each entry is `[tests, arms, spreads]`, or broadcasts to it."""

    mean: tf.Tensor
    variance: tf.Tensor
    log_likelihood: tf.Tensor


def posteriors(
    trials: tf.Tensor, successes: tf.Tensor, prior: Hyperprior
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each rate's posterior mean, and its pseudo-count: a + b of a Beta with that variance."""
    fit = _fit(trials, successes, prior.base_rate)
    weights = tf.nn.softmax(fit.log_likelihood + tf.math.log(prior.spread_weights))
    mean = tf.reduce_sum(weights * fit.mean, axis=-1)
    variance = tf.reduce_sum(weights * (fit.variance + (fit.mean - mean[..., None]) ** 2), axis=-1)
    return mean, mean * (1 - mean) / variance


def spread_log_likelihoods(trials: tf.Tensor, successes: tf.Tensor) -> tf.Tensor:
    """`[tests, spreads]`, up to a constant for each test."""
    return _fit(trials, successes, VAGUE.base_rate).log_likelihood[:, 0]


def _fit(trials: tf.Tensor, successes: tf.Tensor, base_rate: tf.Tensor) -> _Fit:
    """A beta-binomial model for each spread, with the base rate at its best estimate."""
    trials, successes = (tf.maximum(x, 0)[..., None] for x in (trials, successes))
    prior_successes, prior_trials = base_rate[0], base_rate[0] + base_rate[1]

    def total(x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(x, axis=1, keepdims=True)

    def base_given(trust: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        evidence = total(trust * trials) + prior_trials
        return (total(trust * successes) + prior_successes) / evidence, evidence

    # However long an arm has run, it is only one sample of the base rate.
    base, _ = base_given(1.0)
    for _ in range(2):
        strength = 1 / (base * SPREADS**2)  # The trials that the base rate is worth to an arm.
        trust = strength / (strength + trials)
        base, evidence = base_given(trust)

    mean = (successes + strength * base) / (trials + strength)
    # The restricted likelihood, in the normal approximation: log-gammas of millions of
    # trials would cancel to noise in float32.
    surprise = trust * (successes - trials * base) ** 2 / tf.maximum(trials, 1)
    misfit = total(surprise / (base * (1 - base)) - tf.math.log(trust)) + tf.math.log(evidence)
    # Doubt about the base rate counts only as far as it is not shared with the best-known arm.
    unshared = trust - tf.reduce_min(trust, axis=1, keepdims=True)
    variance = mean * (1 - mean) / (trials + strength + 1)
    variance += unshared**2 * base * (1 - base) / (evidence + 1)
    return _Fit(mean, variance, -misfit / 2)
