import numpy as np
import pytest
from tf_agents.trajectories import StepType

from pe_agents import ConfigError
from pe_agents.bandits import BernoulliBandit, beta_rates, one_good_arm


def test_a_game_by_hand():
    env = BernoulliBandit(1, 0, 2, 3, lambda rng, in_play: np.float32([[0, 1]]))
    assert env.restart(0).observation.numpy().tolist() == [[[0, 0, 3], [0, 0, 3]]]
    steps = [env.advance([arm]) for arm in (1, 0, 1)]
    assert [float(step.outcome.reward[0]) for step in steps] == [1, -1, 1]
    assert [float(step.outcome.discount[0]) for step in steps] == [1, 1, 0]
    assert steps[-1].outcome.observation.numpy().tolist() == [[[1, 0, 0], [2, 2, 0]]]
    assert steps[-1].time_step.observation.numpy().tolist() == [[[0, 0, 3], [0, 0, 3]]]
    assert sum(step.scores["regret"] for step in steps) == 1
    assert float(sum(step.scores["best_arm_share"][0] for step in steps)) == pytest.approx(2 / 3)


def test_step_follows_tf_agents_convention():
    env = BernoulliBandit(horizon=2)
    types = [env.reset().step_type, *(env.step([0]).step_type for _ in range(4))]
    assert types == [StepType.FIRST, StepType.MID, StepType.LAST, StepType.FIRST, StepType.MID]


def test_the_single_task_has_one_good_arm_anywhere():
    env = BernoulliBandit(5000, prior=one_good_arm)
    rates = env.state.rates.numpy()
    np.testing.assert_allclose(np.sort(rates), [[0.1] * 9 + [0.9]] * 5000)
    np.testing.assert_allclose(np.bincount(rates.argmax(1)), 500, rtol=0.15)
    assert np.mean(env.advance(rates.argmax(1)).outcome.reward) == pytest.approx(0.8, abs=0.03)


def test_games_draw_their_own_sizes():
    env = BernoulliBandit(2000, num_arms=[2, 5], horizon=[10, 20, 30])
    observation = env.restart(0).observation.numpy()
    padding = (observation == -1).all(axis=-1)
    assert set(padding.sum(axis=1)) == {0, 3}
    assert set(observation[:, 0, 2]) == {10, 20, 30}
    assert env.state.rates.numpy()[~padding].mean() == pytest.approx(0.5, abs=0.02)


def test_the_games_do_not_depend_on_the_play():
    def rates_after_playing(arm):
        env = BernoulliBandit(4, horizon=[2, 3])
        for _ in range(10):
            env.advance([arm] * 4)
        return env.state.rates

    np.testing.assert_array_equal(rates_after_playing(0), rates_after_playing(1))


def test_an_arms_outcomes_are_independent_and_ignore_the_order_of_play():
    def rewards(order):
        env = BernoulliBandit(4000, prior=lambda rng, in_play: np.full(in_play.shape, 0.5, "f"))
        return np.array([env.advance([arm] * 4000).outcome.reward for arm in order])

    first = rewards([0, 0, 0, 1])
    np.testing.assert_array_equal(rewards([0, 1, 0, 0])[[0, 2, 3, 1]], first)
    np.testing.assert_allclose(first @ first.T / 4000, np.eye(4), atol=0.05)


def test_rates_can_follow_any_beta_prior():
    env = BernoulliBandit(2000, prior=lambda *given: beta_rates(*given, prior=(2, 6)))
    rates = env.state.rates.numpy()
    assert (rates.mean(), rates.var()) == pytest.approx((1 / 4, 1 / 48), rel=0.05)


@pytest.mark.parametrize("options", [{"num_arms": 0}, {"horizon": []}, {"horizon": [5, 2.5]}])
def test_bad_sizes_are_refused(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        BernoulliBandit(**options)
