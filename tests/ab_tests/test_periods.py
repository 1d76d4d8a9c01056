import numpy as np
import pandas as pd
import pytest

from pe_agents import ConfigError
from pe_agents.ab_tests import allocate, estimate, periods
from pe_agents.ab_tests.counts import Counts

# All rates fell by 30% in the second period, when B ran alone.
FALL = ([[10_000, 10_000], [0, 20_000]], [[300, 330], [0, 462]])


def test_a_fall_in_all_rates_does_not_count_against_the_arm_that_ran_then():
    assert estimate(*np.sum(FALL, axis=1)).probability_best[0] > 0.95
    by_period, first = estimate(*FALL, control=0), estimate(*(x[0] for x in FALL), control=0)
    for name in ("probability_best", "lift", "lift_low", "lift_high"):
        np.testing.assert_allclose(getattr(by_period, name), getattr(first, name), atol=0.01)
    np.testing.assert_allclose(by_period.rate, [0.0255, 0.02805], rtol=0.005)  # 85% of the first's.
    assert allocate(*FALL, 50_000, 1000)[1] == pytest.approx(880, abs=10)


@pytest.mark.parametrize("rate", [0.02, 0.8])
def test_one_period_agrees_with_its_totals(rate):
    trials, successes = np.array([9000, 5000, 7000]), np.int64(rate * np.array([9000, 5050, 7030]))
    totals, one = estimate(trials, successes, control=1), estimate([trials], [successes], control=1)
    np.testing.assert_allclose(one.probability_best, totals.probability_best, atol=0.03)
    for name in ("rate_low", "rate_high", "expected_loss", "lift_low", "lift_high"):
        np.testing.assert_allclose(getattr(one, name), getattr(totals, name), rtol=0.1)


def test_intervals_cover_the_true_ratio_under_drift_and_uneven_traffic():
    rng = np.random.default_rng(0)
    trials = np.broadcast_to([[9000, 500], [3000, 3000], [500, 9000]], [2000, 3, 2])
    successes = rng.binomial(trials, np.outer([0.6, 0.3, 0.1], [1, 1.1]))
    draws = periods.Effects.of(Counts(trials, successes)).draws(rng.normal(size=[2000, 500, 2]))
    low, high = np.quantile(np.exp(draws[..., 1] - draws[..., 0]), [0.025, 0.975], axis=1)
    assert np.mean((low < 1.1) & (high > 1.1)) == pytest.approx(0.95, abs=0.025)


def test_pending_periods_are_ignored_and_the_arms_order_does_not_matter():
    trials, successes = (
        np.array([[900, 800, 0], [700, 700, 700]]),
        np.array([[9, 14, 0], [0, 0, 1]]),
    )
    split = allocate(trials, successes, 9000, 1000, pending=1)
    assert split == allocate(trials[:1], successes[:1], 9000, 1000)
    assert split[::-1] == allocate(
        pd.DataFrame(trials[:, ::-1]), successes[:, ::-1], 9000, 1000, pending=1
    )
    assert allocate(trials, successes, 9000, 999, pending=2) == [333] * 3


def test_a_control_keeps_its_share():
    counts = ([9000] * 3, [100, 900, 100], 1000, 1000)
    assert allocate(*counts, control=2, control_share=0.2, min_share=0.05) == [50, 750, 200]


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (([[5, 5], [5, 5]], [[1, 1], [1, 6]]), {}, "period 1: arm 1: 6 successes"),
        (([[5, 5]], [1, 1]), {}, "one shape"),
        (([5, 5], [1, 1]), {"pending": 1}, "two or more dates"),
        (([5, 5], [1, 1]), {"control": 2}, "from 0 to 1"),
        (([5, 5], [1, 1]), {"control_share": 0.2}, "needs a control"),
    ],
)
def test_impossible_input_is_named(counts, options, message):
    with pytest.raises(ConfigError, match=message):
        allocate(*counts, 100, 10, **options)
