import numpy as np
import pytest
import tensorflow as tf

from pe_agents import ConfigError
from pe_agents.ab_tests.learning.environment import AbTest


def test_a_batch_follows_the_shares_and_scores_its_lift():
    env = AbTest(2000, num_arms=[2, 3], num_batches=2, base_rate=(0.1, 0.1), budget=(2000, 2000))
    env.restart(0)
    rates = env.state.rates.numpy()
    advance = tf.function(env.advance, jit_compile=True)
    outcome, _, scores = advance(tf.constant([[0.2, 0.3, 0.5]] * 2000))
    seen, has_two = tf.nest.map_structure(np.asarray, outcome.observation), rates[:, 2] < 0
    assert (seen["trials"] == np.where(has_two[:, None], [400, 600, -1], [200, 300, 500])).all()
    assert (seen["remaining"] == 1000).all()
    trials, rates = seen["trials"][~has_two], rates[~has_two]
    surprise = (seen["successes"][~has_two] - trials * rates) / np.sqrt(
        trials * rates * (1 - rates)
    )
    assert (surprise.mean(), surprise.std()) == pytest.approx((0, 1), abs=0.05)

    equal = 2000 * rates.mean(axis=1)
    lift = 100 * ((trials * rates).sum(axis=1) - equal / 2) / equal
    np.testing.assert_allclose(outcome.reward[~has_two], lift, atol=1e-3)
    best = 100 * (1000 * rates.max(axis=1) - equal / 2) / equal
    np.testing.assert_allclose(scores["regret"][~has_two], best - lift, atol=1e-3)
    assert np.all(advance(tf.ones([2000, 3])).outcome.is_last())


@pytest.mark.parametrize("setting", [{"base_rate": 0.1}, {"budget": (9, 3)}, {"spread": (0, 1)}])
def test_bad_ranges_are_named(setting):
    with pytest.raises(ConfigError, match=f"AbTest.{next(iter(setting))}"):
        AbTest(**setting)
