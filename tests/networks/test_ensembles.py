import numpy as np
import pytest
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec

import networks
from networks import keras

STATE = BoundedTensorSpec([], tf.int64, -1, 3)
CASES = {
    "lookup": (networks.lookup_network, STATE, np.int64([-1, 3])),
    "set": (networks.pooling_network, tf.TensorSpec([2, 3]), np.float32(np.eye(2, 3)[None])),
    "dict": (
        networks.multi_head_network,
        {"cue": STATE, "image": tf.TensorSpec([5, 5, 1])},
        {"cue": np.int64([0]), "image": np.ones([1, 5, 5, 1], np.float32)},
    ),
}


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


@pytest.mark.parametrize("case", CASES)
def test_a_prior_is_scaled_differs_by_head_and_is_not_trained(case):
    factory, spec, x = CASES[case]
    model = networks.with_priors(factory, 3)(spec, 2, 4)
    assert len(model.trainable_weights) == len(factory(spec, 2, 4).weights)
    for weight in model.trainable_weights:
        weight.assign(0 * weight)
    q_values = model(x).numpy()
    np.testing.assert_allclose(q_values, 3 * model.get_layer("prior")(x), rtol=1e-6)
    assert len({head.tobytes() for head in q_values[0]}) == 4


@pytest.mark.parametrize("case", CASES)
def test_separate_heads_share_no_weight(case):
    factory, spec, x = CASES[case]
    model = networks.separately(factory)(spec, 2, 3)
    with tf.GradientTape(persistent=True) as tape:
        heads = tf.unstack(model(x), 3, axis=1)
    used = np.array(
        [
            [
                g is not None and np.any(tf.convert_to_tensor(g))
                for g in tape.gradient(q, model.weights)
            ]
            for q in heads
        ]
    )
    assert (used.sum(axis=0) == 1).all()
    assert (used.sum(axis=1) == len(factory(spec, 2, 1).weights)).all()


def test_a_prior_keeps_padding_unplayable():
    def factory(*arguments):
        return networks.pooling_network(*arguments, padding_value=-1)

    model = networks.with_priors(networks.separately(factory), 2)(tf.TensorSpec([2, 1]), 2, 2)
    is_playable = np.isfinite(model(np.float32([[[1], [-1], [0]]])))
    np.testing.assert_array_equal(is_playable, [[[True, False, True]] * 2])


def test_a_lookup_is_a_dense_layer_on_a_one_hot_state():
    model = networks.lookup_network(STATE, 2, 3, units=[4])
    table, kernel, bias = model.get_weights()
    hidden = np.maximum(np.eye(5) @ table, 0).reshape([5, 3, 4])
    expected = np.einsum("bkf,kfu->bku", hidden, kernel) + bias
    np.testing.assert_allclose(model(np.arange(-1, 4)), expected, atol=1e-6)
    with pytest.raises(ValueError, match="Discrete observation"):
        networks.lookup_network(tf.TensorSpec([4]), 2)


SET, INDEX = tf.TensorSpec([4, 3]), BoundedTensorSpec([], tf.int64, 0, 5)


@pytest.mark.parametrize(
    ("factory", "spec"),
    [
        (networks.pooling_network, SET),
        (networks.individual_network, SET),
        (networks.attention_network, SET),
        (networks.vanilla_network, SET),
        (networks.posterior_network, SET),
        (networks.lookup_network, INDEX),
        (networks.multi_head_network, SET),
    ],
)
def test_layer_norm_comes_before_each_hidden_activation(factory, spec):
    model = factory(spec, 4, 2, layer_norm=True)
    norms = [x for x in model.layers if isinstance(x, keras.layers.LayerNormalization)]
    assert norms
    counts = np.random.default_rng(0).integers(1, 5, [6, *spec.shape])
    x = tf.constant(-np.sort(-counts), spec.dtype)  # No more wins than plays.
    for norm in norms:
        before, after = keras.Model(model.input, [norm.input, norm.output])(x)
        assert np.min(before) < 0
        np.testing.assert_allclose(np.std(after, axis=-1), 1, atol=0.01)
        assert isinstance(norm.outbound_nodes[0].layer, keras.layers.Activation)
