import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from pe_agents import ConfigError
from pe_agents.ab_tests import allocate, estimate, model

# All rates fell by 30% in the second period, when B ran alone.
FALL = ([[10_000, 10_000], [0, 20_000]], [[300, 330], [0, 462]])


def sums(*arms):
    """`estimate`'s arguments, from each arm's amounts."""
    statistics = dict(trials=len, successes=np.count_nonzero, amounts=sum, squares=lambda x: x @ x)
    return {name: [of(arm) for arm in arms] for name, of in statistics.items()}


def test_it_agrees_with_the_exact_posterior_on_a_grid():
    trials, successes = np.array([3000, 800]), np.array([60, 27])
    a, b = np.meshgrid(*[np.linspace(-5, -2, 600)] * 2, indexing="ij")
    spreads = np.sqrt(2) * model.VAGUE.sizes[:, None, None]
    weights = stats.norm.pdf(a - b, 0, spreads).sum(axis=0)
    for logit, n, k in zip((a, b), trials, successes, strict=True):
        weights *= stats.binom.pmf(k, n, special.expit(logit))
    gaps = special.expit(a) - special.expit(b)
    known = estimate(trials, successes, steady=True)
    wins = np.average((1 - np.sign(gaps)) / 2, weights=weights)
    assert known.probability_best[1] == pytest.approx(wins, abs=0.01)
    losses = [np.average(x.clip(0), weights=weights) for x in (-gaps, gaps)]
    np.testing.assert_allclose(known.expected_loss, losses, rtol=0.1)


def test_a_fall_in_all_rates_does_not_count_against_the_arm_that_ran_then():
    assert estimate(*np.sum(FALL, axis=1), steady=True).probability_best[0] > 0.9
    by_period, first = estimate(*FALL, control=0), estimate(*(x[0] for x in FALL), control=0)
    for name in ("probability_best", "lift", "lift_low", "lift_high"):
        np.testing.assert_allclose(getattr(by_period, name), getattr(first, name), atol=0.01)
    # Over both periods, rates are 85% of the first's.
    np.testing.assert_allclose(by_period.rate, 0.85 * first.rate, rtol=0.01)
    assert allocate(*FALL, 50_000, 1000)[1] > 850


def test_totals_are_one_period():
    trials, successes = [9000, 5000, 7000], [180, 110, 141]
    totals, one = estimate(trials, successes, steady=True), estimate([trials], [successes])
    np.testing.assert_equal(vars(totals), vars(one))


def test_each_arm_keeps_its_own_variance_at_high_rates():
    trials, successes = np.array([[[950, 50], [940, 50]], [[931, 40], [921, 41]]])
    for known in (
        estimate(trials, successes),
        estimate(trials.sum(0), successes.sum(0), steady=True),
    ):
        assert (known.rate_low[1], known.rate_high[1]) == pytest.approx((0.72, 0.875), abs=0.01)


@pytest.mark.parametrize(
    ("rates", "size"),
    [
        ([[0.98, 0.9]] * 3, 25),
        (np.outer([0.06, 0.03, 0.01], [1, 1.2]), 500),
        (np.outer([0.6, 0.3, 0.1], [1, 1.1]), 500),
        (np.outer([0.99, 0.85, 0.7], [1, 0.95]), 500),
    ],
)
def test_intervals_cover_the_truth_under_drift_and_uneven_traffic(rates, size):
    trials = size * np.array([[18, 1], [6, 6], [1, 18]])
    true = np.average(rates, axis=0, weights=trials.sum(axis=1))
    true, covered = [*true, true[1] / true[0] - 1], []
    for successes in np.random.default_rng(0).binomial(trials, rates, [400, 3, 2]):
        x = estimate(trials, successes, control=0)
        low, high = np.array([[*x.rate_low, x.lift_low[1]], [*x.rate_high, x.lift_high[1]]])
        covered.append((low < true) & (true < high))
    assert 0.92 <= np.mean(covered, axis=0).min() <= 0.98


@pytest.mark.parametrize("stray", [(0, 0), (2, 0), (1, 1)])
def test_an_arm_without_evidence_is_about_average(stray):
    known = estimate([20_000, 20_000, stray[0]], [100, 104, stray[1]], control=0)
    assert known.rate[2] == pytest.approx(0.0051, rel=0.03)
    assert known.rate_low[2] < 0.003 < 0.009 < known.rate_high[2]
    assert known.probability_best[2] < 0.45
    assert known.expected_loss.argmin() == 1


def test_totals_from_unequal_traffic_need_steady_rates():
    unequal = ([90_000, 10_000], [2000, 300])
    for call in (estimate, lambda *counts: allocate(*counts, 1000, 100)):
        with pytest.raises(ConfigError, match=r"unequal traffic .* by date, or pass steady=True"):
            call(*unequal)
    assert estimate(*unequal, steady=True).probability_best[1] > 0.99
    assert estimate([44_700, 45_489], [8502, 8279]).probability_best[0] > 0.99


def test_lower_is_better_mirrors_counting_the_failures():
    trials, bounces = np.array([[4000, 4000, 4000]]), np.array([[1200, 1130, 1190]])
    low, high = estimate(trials, bounces, lower_is_better=True), estimate(trials, trials - bounces)
    np.testing.assert_allclose(low.probability_best, high.probability_best, atol=0.01)
    np.testing.assert_allclose(low.expected_loss, high.expected_loss, rtol=0.05)
    assert allocate(trials[0], bounces[0], 9000, 1000, lower_is_better=True)[1] > 800


def test_large_samples_of_amounts_have_each_arms_own_t_interval():
    rng = np.random.default_rng(0)
    arms = rng.gamma(25, 0.4, 40_000), rng.gamma(1, 10.5, 40_000)
    known = estimate(**sums(*arms), control=0)
    np.testing.assert_allclose(known.rate, np.mean(arms, axis=1), rtol=0.001)
    widths = (known.rate_high - known.rate_low) / (2 * 1.96)
    np.testing.assert_allclose(widths, stats.sem(arms, axis=1), rtol=0.03)
    assert known.lift[1] == pytest.approx(arms[1].mean() / arms[0].mean() - 1, abs=0.001)
    assert allocate(**sums(*arms), remaining=1000, batch=100) == [0, 100]
    assert allocate(**sums(*arms), remaining=1000, batch=100, lower_is_better=True) == [100, 0]


def test_one_huge_order_wins_nothing_in_any_unit():
    usual = np.repeat([0.0, 30.0], [9800, 200])
    arms = np.array([usual, np.append(usual[1:], 20_000)])
    dollars, cents = estimate(**sums(*arms)), estimate(**sums(*100 * arms))
    assert dollars.probability_best[1] < 0.75
    np.testing.assert_allclose(cents.rate_high, 100 * dollars.rate_high, rtol=1e-4)


@pytest.mark.parametrize(
    "counts",
    [
        ([1, 0], [0, 0]),
        ([10], [8]),
        ([10**12] * 2, [0, 3]),
        ([10**12] * 2, [10**12, 5]),
        ([[5, 0], [0, 0], [0, 7]], [[5, 0], [0, 0], [0, 0]]),
        ([100] * 300, [0] * 299 + [100]),
    ],
)
def test_extreme_counts_give_ordered_intervals(counts):
    known = estimate(*counts, control=0)
    assert (np.diff([known.rate_low, known.rate, known.rate_high], axis=0) >= 0).all()
    assert known.rate_low.min() >= 0 and known.rate_high.max() <= 1
    assert known.probability_best.sum() == pytest.approx(1)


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
        (([5, 5], [1, 1]), {"amounts": [3, 4]}, "amounts and squares must both"),
        (([5, 5], [1, 1]), {"amounts": [3, -4], "squares": [9, 16]}, "amounts must be"),
        (([5, 5], [1, 1]), {"amounts": [3, 4], "squares": [3, 4]}, "squares must be"),
        (([5, 5], [1, 1]), {"control": 2}, "from 0 to 1"),
        (([5, 5], [1, 1]), {"control_share": 0.2}, "needs a control"),
    ],
)
def test_impossible_input_is_named(counts, options, message):
    with pytest.raises(ConfigError, match=message):
        allocate(*counts, 100, 10, **options)
