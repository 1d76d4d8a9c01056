import numpy as np
import pytest
import tensorflow as tf

from pe_agents import rules


def test_the_clipped_loss_and_its_gradient_by_hand():
    ratio = tf.constant([1.5, 1.5, 0.5, 0.5, 1.1])
    with tf.GradientTape() as tape:
        tape.watch(ratio)
        losses = rules.clipped_surrogate_loss(ratio, tf.constant([2.0, -2, 2, -2, 2]), clip=0.2)
    assert losses.numpy() == pytest.approx([-2.4, 3, -1, 1.6, -2.2])
    assert tape.gradient(losses, ratio).numpy().tolist() == [0, 2, -2, 0, -2]


def test_advantages_by_hand():
    """The second step meets a time limit, and the fourth terminates."""
    reward, discount = tf.constant([[1.0, 2, 3, 4]]), tf.constant([[0.5, 0.5, 0.5, 0]])
    value, next_value = tf.constant([[10.0, 20, 40, 8]]), tf.constant([[20.0, 30, 8, 99]])
    follows = tf.constant([[True, True, False, True]])
    errors = [1 + 10 - 10, 2 + 15 - 20, 3 + 4 - 40, 4 - 8]
    expected = [errors[0] + 0.25 * errors[1], errors[1], errors[2] + 0.25 * errors[3], errors[3]]
    found = rules.generalized_advantages(reward, discount, value, next_value, follows, 0.5)
    assert found.numpy().tolist() == [expected]


def test_group_advantages_by_hand_and_none_among_equals():
    found = rules.group_advantages(tf.constant([[1, 1, 4], [0.1, 0.1, 0.1], [-5e6, -5e6, 1e6]]))
    spread = np.array([-1, -1, 2]) / np.sqrt(2)
    np.testing.assert_allclose(found, [spread, [0, 0, 0], spread], rtol=1e-6)
