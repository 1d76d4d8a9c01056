import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pe_agents import ConfigError
from pe_agents.ab_tests import Prior, backtest, fit_prior, history
from pe_agents.ab_tests.backtest import simulation, truths
from pe_agents.ab_tests.backtest.outcomes import Outcomes
from pe_agents.ab_tests.backtest.simulation import EQUAL, INDEX, ORACLE, OURS, THOMPSON
from pe_agents.ab_tests.counts import Counts, checked
from pe_agents.ab_tests.observations import Observations


def past(tests):
    named = {str(i): Observations.of(*test) for i, test in enumerate(tests)}
    return history.usable(named, steady=False)


def turn(trials, successes, remaining, batch, copies=1):
    counts = Counts(*(np.tile(x, [copies, 1]) for x in (trials, successes)))
    sizes = (np.full(copies, x) for x in (remaining, batch))
    return simulation.Turn(counts, *sizes, None, np.random.default_rng(0))


def test_thompson_plays_each_arm_as_often_as_it_may_be_best():
    given = simulation.thompson(turn([1, 0], [1, 0], 100, 7, copies=4000))
    assert (given.sum(axis=1) == 7).all()
    assert given.mean(axis=0) == pytest.approx([4, 3], abs=0.04)


def test_the_simple_index_by_hand():
    # Half of the budget is left. The indices are 0.6 + 0.011, and 0.5 + 0.354 / √(3 + given).
    flat = Prior((1, 1), (1, 1), ())
    given = simulation.simple_index(turn([998, 0], [599, 0], 998, 50)._replace(prior=flat))
    assert given.tolist() == [[40, 10]]


def test_outcomes_are_binomial_however_they_are_batched_and_alike_for_all_policies():
    outcomes = Outcomes(np.full([20_000, 1], 0.1), np.full(20_000, 5000), np.random.default_rng(0))
    totals = []
    for batches in ([3000], [7, 0, 993, 1, 1999]):
        counts = Counts(*np.zeros([2, 20_000, 1], int))
        for batch in batches:
            before, counts = counts, outcomes.after(counts, batch)
            gained = counts.successes - before.successes
            expected = stats.binom.stats(batch, 0.1)
            assert (gained.mean(), gained.var()) == pytest.approx(expected, rel=0.05)
        totals.append(counts.successes[:, 0])
    assert np.corrcoef(totals)[0, 1] > 0.98


def test_the_zoos_policy_beats_its_rivals_on_new_tests():
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.005, 0.05, [300, 1]) * rng.lognormal(0, 0.3, [300, 6])
    tests = [checked([3000] * 6, won) for won in rng.binomial(3000, rates)]
    won = backtest.replay(past(tests)[0], batches=10, repeats=4, seed=0)
    assert won.index.tolist() == list(range(300))
    np.testing.assert_allclose(won[ORACLE].sum(), 18_000 * rates.max(axis=1).sum(), rtol=0.02)
    np.testing.assert_allclose(won[EQUAL].sum(), 3000 * rates.sum(), rtol=0.01)
    leads = backtest.lifts(won, over=OURS)
    assert leads.loc[THOMPSON, "high"] < -1.5
    assert leads.loc[INDEX, "high"] < 0


def test_identical_arms_show_a_lift_only_at_their_observed_rates():
    tests = [
        checked([5000] * 4, won) for won in np.random.default_rng(0).binomial(5000, 0.02, [30, 4])
    ]
    honest, flattering = (
        backtest.replay(past(tests)[0], 10, 10, 0, observed) for observed in (False, True)
    )
    assert backtest.lifts(honest)["value"].abs().max() == 0
    assert all("cannot tell" in line for line in backtest.verdicts(honest))
    assert backtest.lifts(flattering).loc[OURS, "low"] > 2


def test_drawn_rates_have_the_true_gaps_where_most_tests_have_none():
    rng = np.random.default_rng(0)
    rates = 0.02 * rng.lognormal(0, rng.choice([0, 0, 0, 0.3], [600, 1]), [600, 4])
    tests = [checked([5000] * 4, won) for won in rng.binomial(5000, rates)]

    def gap(x):
        return np.mean(np.max(x, axis=-1) / np.mean(x, axis=-1) - 1)

    assert gap(truths.drawn(tests, 5, rng)) == pytest.approx(gap(rates), abs=0.02)
    assert gap(truths.observed(tests, 1)) > gap(rates) + 0.06


def test_it_says_plainly_when_another_policy_wins():
    noise = np.tile([1, -1], 10)
    won = {EQUAL: 100, THOMPSON: 115 + noise / 9, INDEX: 110.1 + noise, OURS: 110, ORACLE: 130}
    assert backtest.verdicts(pd.DataFrame(won)) == [
        "ab_test beats equal split, by 10.00 points.",
        "Thompson beats ab_test, by 5.00 points.",
        "These tests cannot tell ab_test from simple index.",
    ]


def test_tests_without_a_choice_are_left_out_and_too_few_are_refused():
    tests = [([9, 0], [1, 0]), ([9, 0, 8], [1, 0, 2]), ([500, 500], [400, 420])]
    (kept, high), notes = past(tests)
    assert (kept.counts.trials.tolist(), len(notes)) == ([9, 8], 2)
    assert backtest.cautions([kept, high], 20) == [
        "1 of 2 tests have a budget under 100 trials, outside ab_test's training range",
        "1 of 2 tests have a rate over 50%, outside ab_test's training range",
    ]
    with pytest.raises(ConfigError, match="needs 4 tests"):
        backtest.replay([kept], 20, None, 0)


# The arms are identical. Rates double on the second day, when B has most of the traffic.
SHIFTED = ([[9000, 1000], [1000, 9000]], [[180, 20], [40, 360]])


def test_a_history_by_date_is_compared_within_its_periods():
    tests, _ = past([SHIFTED] * 6)
    # Each day says as much of their gap as 1,800 trials of each arm would.
    np.testing.assert_allclose(tests[0].counts, [[3600, 3600], [108, 108]], rtol=0.005)
    assert tests[0].budget == 20_000
    assert backtest.lifts(backtest.replay(tests, 10, 5, 0))["value"].abs().max() == 0
    assert np.argmax(fit_prior([SHIFTED] * 50).spread_weights) == 0


def test_chance_in_a_history_of_shifting_traffic_is_no_difference():
    trials = np.array([[9500, 500], [500, 9500]])
    won = np.random.default_rng(0).binomial(trials, [[0.02], [0.04]], [200, 2, 2])
    assert not truths.arms_differ([x.counts for x in past((trials, x) for x in won)[0]])


def test_past_totals_from_unequal_traffic_need_steady_rates():
    equal, unequal = ([900, 900], [20, 30]), ([9000, 1000], [180, 40])
    kept, (note,) = past([equal, unequal, equal])
    assert [x.name for x in kept] == ["0", "2"]
    assert "1 of 3 tests, such as '1', are totals from unequal traffic" in note
    with pytest.raises(ConfigError, match="--steady"):
        past([unequal, unequal, equal])
    with pytest.raises(ConfigError, match=r"past test 1: .* steady=True"):
        fit_prior([equal, unequal])
    assert len(history.usable({"x": Observations.of(*unequal)}, steady=True)[0]) == 1
