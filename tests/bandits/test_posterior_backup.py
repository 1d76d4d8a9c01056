import functools

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import TimeStep, Transition

from pe_agents.bandits import PosteriorBackup
from pe_agents.rules import greedy_actions

PADDING = (-1, -1, -1)
STATES = [
    [(0, 0, 5), (0, 0, 5), (0, 0, 5)],
    [(3, 2, 6), (0, 0, 6), (1, 0, 6)],
    [(2, 1, 4), (5, 3, 4), PADDING],
    [(4, 1, 2), (1, 1, 2), (2, 2, 2)],
    [(1, 0, 1), (2, 2, 1), (0, 0, 1)],
]


@functools.cache
def optimal_q(state):
    def value_after(arm, win):
        played = [
            (n + (i == arm), w + win * (i == arm), h - 1) for i, (n, w, h) in enumerate(state)
        ]
        later = tuple(
            PADDING if old == PADDING else new for old, new in zip(state, played, strict=True)
        )
        return 2 * win - 1 + max(optimal_q(later))

    def q(arm, played, won, rounds):
        if rounds <= 0:
            return -np.inf if rounds < 0 else 0
        chance = (won + 1) / (played + 2)
        return chance * value_after(arm, 1) + (1 - chance) * value_after(arm, 0)

    return [q(arm, *record) for arm, record in enumerate(state)]


def exact(states, training=False):
    rows = [optimal_q(tuple(map(tuple, state.astype(int).tolist()))) for state in states.numpy()]
    return tf.constant(rows, tf.float32)[:, None]


def losses(online, **options):
    transition = Transition(TimeStep(None, None, None, tf.constant(STATES, tf.float32)), None, None)
    return PosteriorBackup(**options)(transition, online, exact, greedy_actions).per_head[:, 0]


@pytest.mark.parametrize("arms", [2, 3])
@pytest.mark.parametrize("commute", [True, False])
def test_the_optimal_values_have_no_loss(commute, arms):
    np.testing.assert_allclose(losses(exact, commute=commute, arms=arms), 0, atol=1e-8)


def test_errors_by_hand():
    def too_high(states, training):
        return exact(states) + 3

    def first_arm_too_low(states, training):
        return exact(states) - [0.5, 0, 0]

    np.testing.assert_allclose(losses(too_high), (3 / np.array([5, 6, 4, 2, 1])) ** 2, rtol=1e-4)
    # In the last state, the first arm is the worst: it counts only if all three are backed up.
    assert losses(first_arm_too_low, arms=2)[-1].numpy() == pytest.approx(0, abs=1e-8)
    options = {"arms": 3, "gap_weight": 10}
    alike = losses(first_arm_too_low, **options, small_gap=None)[-1].numpy()
    assert alike == pytest.approx(10 * 0.5**2)
    # That arm seems to trail by 5/6 + 1/2.
    weighted = losses(first_arm_too_low, **options, small_gap=1 / 3)[-1].numpy()
    assert weighted == pytest.approx(alike / 5)
