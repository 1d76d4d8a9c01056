import numpy as np
import pytest

from pe_agents.ab_tests.counts import checked
from pe_agents.ab_tests.estimates import Posterior


def posterior(trials, successes):
    return Posterior.of(checked(trials, successes))


def test_8_of_10_is_beta_9_3():
    found = posterior([10], [8])
    assert (found.a, found.b, found.mean) == (9, 3, 0.75)
    np.testing.assert_allclose(np.ravel(found.interval()), [0.4822, 0.9398], atol=1e-4)
    assert (found.probability_best(), found.expected_loss()) == (1, 0)


def test_one_win_against_an_untried_arm_by_hand():
    # The densities are 2x and 1, so the larger rate has the mean 3/4.
    found = posterior([1, 0], [1, 0])
    np.testing.assert_allclose(found.probability_best(), [2 / 3, 1 / 3], atol=1e-4)
    np.testing.assert_allclose(found.expected_loss(), [3 / 4 - 2 / 3, 3 / 4 - 1 / 2], atol=2e-4)


@pytest.mark.parametrize(
    ("trials", "successes"),
    [
        ([1200, 1180, 1215], [18, 11, 23]),
        ([10**9, 10**9, 0], [10**7, 10**7 + 3000, 0]),
        ([10**6, 10**6, *[100] * 30], [50_000, 50_200, *[0] * 30]),
        ([1000] * 50, range(10, 60)),
        ([5, 500_000], [5, 499_000]),
        ([10**12, 10**12], [0, 3]),
    ],
)
def test_they_agree_with_sampling(trials, successes):
    found = posterior(trials, successes)
    rates = np.random.default_rng(0).beta(*found, [200_000, len(trials)])
    wins = np.bincount(rates.argmax(axis=1), minlength=len(trials)) / len(rates)
    np.testing.assert_allclose(found.probability_best(), wins, atol=0.004)
    losses = (rates.max(axis=1, keepdims=True) - rates).mean(axis=0)
    np.testing.assert_allclose(found.expected_loss(), losses, rtol=0.04)
