import numpy as np
import pytest

from pe_agents.ab_tests import beliefs


def posteriors(trials, successes, prior=beliefs.VAGUE):
    found = beliefs.posteriors(np.float32(trials), np.float32(successes), prior)
    return np.array(found)


def test_a_known_prior_gives_the_beta_posterior():
    # A base rate of 0.1 and a spread of 1 are Beta(1, 9), so this is Beta(9, 11).
    known = beliefs.Hyperprior(np.float32([1e7, 9e7]), np.eye(8, dtype=np.float32)[-1])
    assert posteriors([[10]], [[8]], known).ravel() == pytest.approx([9 / 20, 21], rel=1e-4)


def test_padding_changes_nothing():
    padded = posteriors([[900, 0, 40, -1]], [[30, 0, 3, -1]])
    np.testing.assert_allclose(padded[..., :3], posteriors([[900, 0, 40]], [[30, 0, 3]]), rtol=1e-5)


@pytest.mark.parametrize(("base", "trials"), [(0.002, 3000), (0.05, 300), (0.3, 1_000_000)])
def test_gaps_are_calibrated_and_better_than_the_observed_ones(base, trials):
    rng = np.random.default_rng(0)
    spreads = rng.choice(beliefs.SPREADS, [4000, 1])
    rates = rng.beta(1 / spreads**2, (1 / base - 1) / spreads**2, [4000, 6])
    won = rng.binomial(trials, rates)
    mean, pseudo_count = posteriors(np.full_like(won, trials), won)
    errors, raw_errors = ((x - rates) @ [1, -1, 0, 0, 0, 0] for x in (mean, won / trials))
    variances = (mean * (1 - mean) / pseudo_count)[:, :2].sum(axis=1)
    assert np.mean(errors**2) == pytest.approx(variances.mean(), rel=0.15)
    assert np.mean(errors**2) < (0.6 if trials < 10_000 else 1.01) * np.mean(raw_errors**2)
