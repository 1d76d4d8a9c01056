import numpy as np
import pytest
import tensorflow as tf

from pe_agents.replay.sum_tree import SumTree


@pytest.mark.parametrize("size", [1, 16, 17, 300, 70_000])
def test_under_xla_it_draws_in_proportion_after_any_changes(size):
    rng, tree, weights = np.random.default_rng(size), SumTree(size), np.zeros(size)
    leaves = np.unique([0, size - 1, *rng.integers(0, size, 8)])
    change = tf.function(tree.set, jit_compile=True)
    for scale in (1e9, 1):  # No trace of the first weights may stay in the sums.
        weights[leaves] = scale * rng.uniform(0.1, 1, len(leaves))
        change(tf.constant(leaves), tf.constant(weights[leaves], tf.float32))
    generator, expected = tf.random.Generator.from_seed(0), weights / weights.sum()
    drawn, chances = tf.function(lambda: tree.sample(20_000, generator), jit_compile=True)()
    np.testing.assert_allclose(chances, expected[drawn], rtol=1e-5)
    np.testing.assert_allclose(np.bincount(drawn, minlength=size) / 20_000, expected, atol=0.012)
