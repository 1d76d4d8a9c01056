import functools
import subprocess
import sys
import warnings

import numpy as np
import pytest

from pe_agents import ConfigError, ab_tests
from pe_agents.ab_tests import OutsideTrainingRange, fit_prior, rounding
from tests import helpers

allocate = functools.partial(ab_tests.allocate, steady=True)


@pytest.fixture(autouse=True)
def no_unexpected_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", OutsideTrainingRange)
        yield


@pytest.mark.parametrize(("trials", "successes"), [(0, 0), (500, 7), (100_000, 30_000)])
def test_identical_arms_share_equally(trials, successes):
    for remaining in (1000, 20_000):
        assert allocate([trials] * 4, [successes] * 4, remaining, 1000) == [250] * 4
    assert allocate([trials] * 4, [successes] * 4, 20_000, 1002) == [251, 251, 250, 250]


def test_a_new_arm_gets_traffic_while_there_is_time_to_use_what_it_shows():
    counts = ([20_000, 20_000, 20_000, 0], [200, 260, 230, 0])
    assert allocate(*counts, 200_000, 5000)[3] > 1000
    assert allocate(*counts, 5000, 5000) == [0, 5000, 0, 0]


def test_the_runner_up_gets_more_with_more_budget_left():
    shares = [allocate([3000, 1000], [45, 13], left, 1000)[1] for left in (1000, 4000, 100_000)]
    assert 0 == shares[0] < shares[1] < shares[2]


def test_any_test_gets_whole_numbers_that_sum_to_the_batch_in_any_order():
    rng = np.random.default_rng(0)
    for _ in range(150):
        arms = rng.choice([1, 2, 3, 5, 12, 50, 60])
        trials = rng.integers(0, 10 ** rng.integers(1, 10), arms) * (rng.random(arms) < 0.9)
        successes = rng.binomial(trials, 10 ** rng.uniform(-4, 0) * rng.uniform(0.5, 1, arms))
        batch = int(10 ** rng.uniform(0, 6))
        sizes = (batch * int(10 ** rng.uniform(0, 2.3)), batch)
        floor, order = rng.choice([0, 0.5, 1]) / arms, rng.permutation(arms)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", OutsideTrainingRange)
            given = allocate(trials, successes, *sizes, min_share=floor)
            again = allocate(trials[order], successes[order], *sizes, min_share=floor)
        assert sum(given) == batch
        assert all(type(x) is int and x >= int(floor * batch) for x in given)
        assert sorted(zip(trials, successes, given, strict=True)) == sorted(
            zip(trials[order], successes[order], again, strict=True)
        )


def test_a_floor_raises_only_the_arms_below_it():
    np.testing.assert_allclose(rounding.with_floor(np.array([1.0, 0, 0]), 0.1), [0.8, 0.1, 0.1])
    shares = np.array([0.79, 0.21, 0])  # Raising the third pushes the second under.
    np.testing.assert_allclose(rounding.with_floor(shares, 0.2), [0.6, 0.2, 0.2])
    assert allocate([900] * 3, [90, 9, 9], 100, 100, min_share=0.1) == [80, 10, 10]


@pytest.mark.parametrize(
    ("trials", "successes", "remaining", "reason"),
    [
        ([100] * 51, [5] * 51, 1000, "more than 50 arms"),
        ([5, 5], [1, 2], 50, "a budget under 100"),
        ([10**7] * 2, [10**5] * 2, 1000, "a budget over 10,000,000"),
        ([100, 100], [5, 6], 5000, "more than 100 batches left"),
        ([10**5] * 2, [10, 12], 1000, "a rate under 0.1%"),
        ([10**5, 10**5, 2], [70_000, 71_000, 0], 1000, "a rate over 50%"),
        ([1000, 1000], [800, 820], 1000, "a rate over 50%"),
    ],
)
def test_outside_the_training_range_it_says_so(trials, successes, remaining, reason):
    with pytest.warns(OutsideTrainingRange, match=reason):
        assert sum(allocate(trials, successes, remaining, 10)) == 10


def test_a_few_trials_are_no_evidence_of_a_rate_out_of_range():
    assert allocate([300, 300], [0, 0], 1000, 100) == [50, 50]
    assert allocate([3, 3], [3, 3], 1000, 100) == [50, 50]


def test_one_trial_at_a_time_is_split_as_a_batch_would_be():
    warnings.simplefilter("ignore", OutsideTrainingRange)
    singles = [allocate([30, 20], [9, 5], 1000 + step, 1) for step in range(200)]
    shares = np.divide(allocate([30, 20], [9, 5], 1100, 11), 11)
    assert 0.1 < shares[0] < 0.9
    assert np.mean(singles, axis=0) == pytest.approx(shares, abs=0.12)


@pytest.mark.parametrize(
    "pair",
    [
        [([2_000_000, 200_000], [40_000, 3_950], left, 500_000) for left in (7_800_000, 7_800_001)],
        [([100_000] * 2, [won, 85], 1_000_000, 100_000) for won in (72, 73)],
    ],
)
def test_there_is_no_jump_at_the_edge_of_the_training_range(pair):
    warnings.simplefilter("ignore", OutsideTrainingRange)
    inside, outside = (allocate(*test) for test in pair)
    assert inside == pytest.approx(outside, abs=10)


def test_past_the_training_range_the_last_batch_still_goes_to_the_leader():
    with pytest.warns(OutsideTrainingRange):
        assert allocate([10_000] * 2, [6000, 6040], 1000, 1000) == [0, 1000]


def test_more_successes_cost_an_arm_no_traffic():
    given = [
        allocate([738, 2895, 2814, 1987], [won, 81, 76, 57], 45_087, 2147)[0] for won in range(35)
    ]
    assert min(np.diff(given)) >= -1
    assert (given[0], given[-1]) == (0, 2147)


AFTER_A_FORK = """
import os, signal
from pe_agents.ab_tests import allocate
test = [900, 900], [9, 12], 9000, 1000
before = allocate(*test)
if os.fork() == 0:
    signal.alarm(100)
    os._exit(allocate(*test) != before)
assert os.wait()[1] == 0
"""


def test_it_answers_after_a_fork():
    subprocess.run([sys.executable, "-c", AFTER_A_FORK], check=True, cwd=helpers.ROOT)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([10, 5], [2, 6], 100, 10), {}, "arm 1: 6 successes are more than the 5 trials"),
        (([10, -5], [2, 0], 100, 10), {}, "arm 1: trials must be a whole number"),
        (([10, 5], [0.2, 0], 100, 10), {}, "arm 0: successes must be a whole number"),
        (([10, np.nan], [2, 0], 100, 10), {}, "not nan"),
        (([10, "5"], [2, 0], 100, 10), {}, "not '5'"),
        (([10, 5], [2], 100, 10), {}, "one number for each arm"),
        (({0: 10, 1: 5}, {0: 2, 1: 1}, 100, 10), {}, "not a dict"),
        (([], [], 100, 10), {}, "from 1 to 1,000 arms"),
        (([10, 5], [2, 1], 100, 101), {}, "more than the remaining budget"),
        (([10, 5], [2, 1], 100, 0), {}, "batch must be"),
        (([10, 5], [2, 1], 100, 10), {"min_share": 0.6}, "2 arms cannot each get"),
        (([10, 5], [2, 1], 100, 10), {"prior": (1, 1)}, "from fit_prior"),
    ],
)
def test_impossible_input_is_named(arguments, options, message):
    with pytest.raises(ConfigError, match=message):
        allocate(*arguments, **options)


def past_tests(spread):
    rng = np.random.default_rng(0)
    rates = rng.beta(1 / spread**2, 49 / spread**2, [300, 5])
    return [([50_000] * 5, won) for won in rng.binomial(50_000, rates)]


def test_a_prior_learns_how_far_arms_differ_and_the_policy_acts_on_it():
    alike, unlike = fit_prior(past_tests(0.06)), fit_prior(past_tests(0.57))
    assert (np.argmax(alike.spread_weights), np.argmax(unlike.spread_weights)) == (2, 6)
    assert unlike.arm_rate == pytest.approx((1 / 0.57**2, 49 / 0.57**2), rel=0.1)
    # A lucky start counts for little where arms are known to be alike.
    counts = ([40_000, 40_000, 100], [880, 760, 5], 1000, 1000)
    assert allocate(*counts, prior=alike) == [1000, 0, 0]
    assert allocate(*counts, prior=unlike) == [0, 0, 1000]


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (None, "must be a path"),
        ([], "one success"),
        ([([9, 9], [0, 0])], "one success"),
        ([([1], [2])], "past test 0"),
    ],
)
def test_a_useless_history_is_refused(history, message):
    with pytest.raises(ConfigError, match=message):
        fit_prior(history)
