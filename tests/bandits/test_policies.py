import numpy as np
import pytest

from pe_agents import bandits
from pe_agents.envs import BernoulliBandit
from pe_agents.training.evaluation import Evaluator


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
    ],
)
def test_regret_at_10_arms_and_50_rounds(policy, expected):
    assert regret(policy, horizon=50).mean() == pytest.approx(expected, rel=0.025)


@pytest.mark.parametrize("policy", [bandits.RandomArm, bandits.Thompson, bandits.Ucb1])
def test_padding_is_never_played(policy):
    scores = regret(policy, games=200, num_arms=[1, 6], horizon=8)
    assert np.mean(scores == 0) == pytest.approx(0.5, abs=0.1)  # One arm leaves no regret.
