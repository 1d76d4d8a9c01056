import numpy as np
import pytest

from pe_agents import ConfigError, bandits
from pe_agents.bandits import BernoulliBandit, finite_horizon
from pe_agents.evaluation.scoring import Evaluator


def regret(policy, games=4000, **options):
    env = BernoulliBandit(games, **options)
    return Evaluator(env, policy(env), games, seed=0)()["regret"]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (bandits.Oracle, 0),
        (bandits.RandomArm, 50 * (10 / 11 - 1 / 2)),
        (bandits.Thompson, 10.12),  # Measured independently, to ±0.1.
        (bandits.Ucb1, 7.93),
        (bandits.FiniteHorizonIndex, 5.42),
    ],
)
def test_regret_at_10_arms_and_50_rounds(policy, expected):
    assert regret(policy, horizon=50).mean() == pytest.approx(expected, rel=0.025)


def test_the_index_by_hand():
    table = finite_horizon.index_table(4)
    # With one round left it is the mean. With two and no plays, 1/2 - x + (2/3 - x) / 2 = 0.
    assert table[finite_horizon.position(3, 2, 1)] == pytest.approx(3 / 5, abs=1e-6)
    assert table[finite_horizon.position(0, 0, 2)] == pytest.approx(5 / 9, abs=1e-6)
    assert len(table) == finite_horizon.position(0, 0, 5)


def test_the_optimum_by_hand():
    # Two rounds: stay after a win and switch after a loss, for 1/2 + (2/3 + 1/2) / 2 wins.
    assert bandits.optimal_regret(2, 2) == pytest.approx(4 / 3 - 13 / 12)
    assert bandits.optimal_regret(1, 9) == pytest.approx(0)
    with pytest.raises(ConfigError, match="too many states"):
        bandits.optimal_regret(10, 100)


def test_the_index_is_near_the_optimum_and_greed_is_not():
    optimum = bandits.optimal_regret(3, 30)
    index, greedy = (
        regret(policy, games=20_000, num_arms=3, horizon=30).mean()
        for policy in (bandits.FiniteHorizonIndex, bandits.Greedy)
    )
    assert index == pytest.approx(optimum, rel=0.03)
    assert greedy > 1.05 * optimum


@pytest.mark.parametrize("policy", [bandits.RandomArm, bandits.FiniteHorizonIndex, bandits.Ucb1])
def test_padding_is_never_played(policy):
    scores = regret(policy, games=200, num_arms=[1, 6], horizon=8)
    assert np.mean(scores == 0) == pytest.approx(0.5, abs=0.1)  # One arm leaves no regret.
