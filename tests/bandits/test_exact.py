import numpy as np
import pytest

from pe_agents import ConfigError
from pe_agents.bandits import exact, exact_regret, optimal_regret


def greedy(observation):
    return np.argmax((observation[..., 1] + 1) / (observation[..., 0] + 2), axis=-1)


def test_by_hand():
    # Greedy play wins 1/2, and then 2/3 after a win or 1/2 after a loss.
    assert exact_regret(greedy, 2, 2) == pytest.approx(4 / 3 - (1 / 2 + 7 / 12))
    most_played = exact_regret(lambda observation: observation[..., 0].argmax(axis=-1), 3, 20)
    assert most_played == pytest.approx(20 * (3 / 4 - 1 / 2))


def test_greedy_play_is_optimal_only_in_short_games():
    assert exact_regret(greedy, 3, 3) == pytest.approx(optimal_regret(3, 3))
    assert exact_regret(greedy, 3, 15) > 1.01 * optimal_regret(3, 15)


def test_large_games_are_refused(monkeypatch):
    monkeypatch.setattr(exact, "MAX_STATES", 100)
    with pytest.raises(ConfigError, match="too many states"):
        exact_regret(greedy, 10, 500)
