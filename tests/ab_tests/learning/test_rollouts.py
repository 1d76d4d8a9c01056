import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from networks import split_network
from pe_agents.ab_tests.learning.rollouts import Rollouts


def test_the_network_is_equivariant_ignores_padding_and_ends_greedy():
    model = split_network(tf.TensorSpec([3, 4]), 3)
    arms = np.float32([[[0.02, 900, 5000, 500], [0.021, 300, 5000, 500], [0.01, 50, 5000, 500]]])
    logits = model(arms).numpy()
    np.testing.assert_allclose(model(arms[:, ::-1]), logits[..., ::-1], atol=1e-5)
    padded = model(np.pad(arms, [(0, 0), (0, 1), (0, 0)], constant_values=-1))
    np.testing.assert_allclose(padded[0, 0], [*logits[0, 0], -np.inf], atol=1e-5)
    arms[..., 2] = 500
    np.testing.assert_allclose(tf.nn.softmax(model(arms))[0, 0], [0, 1, 0], atol=1e-6)


def test_the_value_of_an_experiment_and_its_gradient_by_hand():
    """Two equal arms: a first batch that is split, and a second for the higher mean."""
    pseudo_count, batch, logit = 10_000, 8000, tf.Variable(1.0)

    def model(rows):
        first = tf.stack([logit, 0.0]) + tf.zeros_like(rows[..., 0])
        return tf.where(rows[..., 2] > batch, first, 1e8 * (rows[..., 0] - 0.3))[:, None]

    def by_hand(logit):
        trials = batch * stats.logistic.cdf([logit, -logit])
        gap_deviation = np.sqrt(np.sum(trials / (pseudo_count + trials)))
        return gap_deviation * stats.norm.pdf(0) / 2

    arms = tf.constant([[[0.3, pseudo_count, 2 * batch, batch]] * 2] * 200_000)
    with tf.GradientTape() as tape:
        gains = Rollouts(steps=3).gain(model, arms, tf.random.Generator.from_seed(0))
        gain = tf.reduce_mean(gains)
    assert float(gain) == pytest.approx(by_hand(1), rel=0.02)
    slope = (by_hand(1.01) - by_hand(0.99)) / 0.02
    assert float(tape.gradient(gain, logit)) == pytest.approx(slope, rel=0.05)


def test_later_batches_grow_to_spend_a_long_budget():
    remaining, sizes = Rollouts(steps=3).schedule(
        tf.constant([[80.0], [15]]), tf.fill([2, 1], 10.0)
    )
    assert sizes[..., 0].numpy().T.tolist() == [[10, 20, 50], [10, 5, 0]]
    assert remaining[..., 0].numpy().T.tolist() == [[80, 70, 50], [15, 5, 0]]
