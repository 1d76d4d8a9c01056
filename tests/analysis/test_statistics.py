import numpy as np
import pytest

from pe_agents.analysis import statistics


def test_the_mean_and_its_t_interval():
    # The standard error is 1/√3, and t(0.975, 2) is 4.303.
    assert statistics.mean(np.array([1, 2, 3])) == pytest.approx((2, -0.484, 4.484), abs=1e-3)
    np.testing.assert_equal(tuple(statistics.mean(np.array([5]))), (5, np.nan, np.nan))


def test_a_paired_percentage_cancels_what_the_pairs_share():
    estimate = statistics.percent_above(np.array([11, 32, 23]), np.array([10, 30, 20]))
    assert (estimate.value, estimate.error) == pytest.approx((10, 5 * 2.484), abs=0.01)


def test_the_interquartile_mean_pools_environments_and_drops_outliers():
    estimate = statistics.interquartile_mean([np.array([-99, 1, 2, 3]), np.array([4, 7, 8, 999])])
    assert estimate.low < estimate.value == (2 + 3 + 4 + 7) / 4 < estimate.high


def test_the_bootstrap_resamples_within_environments():
    assert statistics.interquartile_mean([np.zeros(4), np.ones(4)]) == (0.5, 0.5, 0.5)


def test_the_bootstrap_interval_covers_the_truth():
    samples = np.random.default_rng(0).normal(size=[100, 3, 20])
    estimates = [statistics.interquartile_mean(list(sample)) for sample in samples]
    assert 88 <= sum(e.low < 0 < e.high for e in estimates) <= 99


def test_probability_of_improvement_by_hand():
    x, y = [np.array([1, 3]), np.array([0])], [np.array([1, 2]), np.array([5, 6, 7])]
    assert statistics.probability_of_improvement(x, y).value == ((0.5 + 0 + 1 + 1) / 4 + 0) / 2


def test_the_best_100_episode_mean():
    returns = np.concatenate([np.zeros(30), np.full(50, 4), np.ones(70)])
    assert statistics.best_window_mean(returns) == 2.5
    assert np.isnan(statistics.best_window_mean(returns[:99]))
