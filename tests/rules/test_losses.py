import numpy as np
import pytest
import tensorflow as tf

from pe_agents.rules import lambda_returns, q_learning, quantile_loss
from pe_agents.rules.losses import mean_error_of_heads, noise_weighted_loss
from pe_agents.rules.priorities import importance_weights, priorities


def test_td_errors_by_hand():
    q_values, next_target_q = (
        tf.constant([[[1.0, 2], [3, 4]]]),
        tf.constant([[[10.0, 20], [30, 40]]]),
    )
    arrays = [q_values, tf.constant([1]), tf.constant([1.0]), tf.constant([0.5]), next_target_q]
    difference = q_learning(*arrays, tf.constant([[0, 1]]))
    assert difference.errors.numpy().tolist() == [[1 + 5 - 2, 1 + 20 - 4]]
    with pytest.raises(ValueError, match="rank 2"):
        q_learning(*arrays, tf.constant([0, 1]))


@pytest.mark.parametrize(
    ("lambda_", "expected"),
    [
        (0, [1 + 5, 2, 3 + 15, 4 + 20, 5 + 25, 6 + 30]),
        (0.5, [1 + 2.5 + 0.5, 2, 3 + 7.5 + 6, 24, 5 + 12.5 + 9, 36]),
        (1, [1 + 1, 2, 3 + 12, 24, 5 + 18, 36]),
    ],
)
@pytest.mark.parametrize("jit_compile", [False, True])
def test_lambda_returns_across_a_termination_and_a_time_limit(lambda_, expected, jit_compile):
    """Three episodes of two steps: one terminates, one runs out of time, and one goes on."""
    reward, discount = [[1.0, 2, 3, 4, 5, 6]], [[0.5, 0, 0.5, 0.5, 0.5, 0.5]]
    next_value, follows = [[10, -np.inf, 30, 40, 50, 60]], [[False, True] * 3]
    arrays = map(tf.constant, (reward, discount, next_value, follows))
    returns = tf.function(lambda_returns, jit_compile=jit_compile)(*arrays, lambda_)
    assert returns.numpy().tolist() == [expected]


@pytest.mark.parametrize(
    ("beta", "expected"), [(0, [1, 1, 1]), (0.5, [1, 1 / 2, 1 / 4]), (1, [1, 1 / 4, 1 / 16])]
)
def test_importance_weights_by_hand(beta, expected):
    np.testing.assert_allclose(importance_weights(tf.constant([0.01, 0.04, 0.16]), beta), expected)


def test_a_priority_counts_only_the_heads_that_learn():
    errors = tf.constant([[-3.0, 1, 100], [2, 100, 100], [np.nan, 0, 0]])
    learns = tf.constant([[True, True, False], [True, False, False], [True, True, True]])
    assert priorities(mean_error_of_heads(errors, learns), 0.5).numpy().tolist() == [2.5, 2.5, 0.5]


@pytest.mark.parametrize(("kappa", "expected"), [(1, 0.515625), (0, 0.75)])
def test_the_quantile_loss_worked_by_hand(kappa, expected):
    # The quantile at 1/4 has errors of 0.5 and 2, and the one at 3/4 of -2.5 and -1. All weigh 1/4.
    # With κ = 1: (0.125 + 1.5) / 8 + (2 + 0.5) / 8. With none: (0.5 + 2) / 8 + (2.5 + 1) / 8.
    loss = quantile_loss(tf.constant([[0.5, 2.0]]), tf.constant([[0.0, 3.0]]), kappa)
    assert loss.numpy().tolist() == [expected]


def test_a_noisy_states_loss_weighs_less_and_its_noise_tends_to_the_mean_error():
    errors, log_noise = tf.Variable([[1.0], [3.0]]), tf.Variable(tf.math.log([[1.7]]))
    with tf.GradientTape() as tape:
        loss = noise_weighted_loss(errors**2, errors, log_noise)
    by_error, by_noise = tape.gradient(loss, [errors, log_noise])
    # The noise is 0.3 + 1.7, which is the errors' mean size.
    np.testing.assert_allclose(by_error, [[1], [3]], rtol=1e-5)
    np.testing.assert_allclose(by_noise, 0, atol=1e-6)
