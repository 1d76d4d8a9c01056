import numpy as np
import pytest
import tensorflow as tf

import networks
from networks import Individual, IndividualPooling, Pooling, SelfAttention, keras
from networks.base import elu
from networks.equivariant import pool

SPEC = tf.TensorSpec([10, 3])
LAYERS = {
    "individual": lambda x: Individual(4, "elu")(x),
    "mean": lambda x: Pooling(4, "mean")(x),
    "max": lambda x: Pooling(4, "max")(x),
    "sum": lambda x: Pooling(4, "sum")(x),
    "both": lambda x: IndividualPooling(4, ["mean", "max"], "tanh")(x),
    "attention": lambda x: SelfAttention(4)(x),
    "three heads": lambda x: SelfAttention(4, 2, num_heads=3, use_bias=True)(x),
    "stacked and summed": lambda x: IndividualPooling(2, "max")(
        keras.layers.Add()([Pooling(4)(Individual(5, "relu")(x)), SelfAttention(4)(x)])
    ),
}
EQUIVARIANT = [networks.pooling_network, networks.individual_network, networks.attention_network]


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


def masked_model(name):
    inputs = keras.Input([None, 3])
    return keras.Model(inputs, LAYERS[name](keras.layers.Masking(-9.0)(inputs)))


def random_sets(sizes=(1, 2, 7, 33)):
    rng = np.random.default_rng(0)
    for size in sizes:
        yield rng.normal(size=[3, size, 3]).astype(np.float32), rng.permutation(size)


def assert_equivariant(model, axis, **options):
    for x, order in random_sets(**options):
        expected = np.take(model(x), order, axis)
        np.testing.assert_allclose(model(x[:, order]), expected, atol=1e-4)


@pytest.mark.parametrize("name", LAYERS)
def test_layers_are_equivariant(name):
    assert_equivariant(masked_model(name), axis=1)


@pytest.mark.parametrize("num_heads", [1, 3])
@pytest.mark.parametrize("factory", EQUIVARIANT)
def test_networks_are_equivariant(factory, num_heads):
    assert_equivariant(factory(SPEC, 10, num_heads), axis=2)


def test_the_vanilla_network_is_not():
    with pytest.raises(AssertionError):
        assert_equivariant(networks.vanilla_network(SPEC, 10), axis=2, sizes=[10])


def test_the_posterior_network_is_equivariant_ignores_padding_and_survives_saving(tmp_path):
    model = networks.posterior_network(SPEC, 10, 2)
    state = np.float32([[[0, 0, 30], [4, 3, 30], [9, 1, 30], [1, 1, 30]]])
    q_values, order = model(state).numpy(), [2, 0, 3, 1]
    np.testing.assert_allclose(model(state[:, order]), q_values[..., order], atol=1e-4)
    model.save(tmp_path / "model.keras")
    padded = np.pad(state, [(0, 0), (0, 2), (0, 0)], constant_values=-1)
    expected = np.pad(q_values, [(0, 0), (0, 0), (0, 2)], constant_values=-np.inf)
    loaded = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(padded), expected, atol=1e-4)
    # In the last round, Q is the expected reward of ±1 whatever the weights are.
    state[..., 2] = 1
    np.testing.assert_allclose(model(state)[0], [[0, 1 / 3, -7 / 11, 1 / 3]] * 2, atol=1e-6)


@pytest.mark.parametrize("name", LAYERS)
def test_layers_ignore_padding(name):
    model = masked_model(name)
    for x, _ in random_sets():
        padded = np.pad(x, [(0, 0), (2, 3), (0, 0)], constant_values=-9)
        np.testing.assert_allclose(model(padded)[:, 2:-3], model(x), atol=1e-4)
    assert np.isfinite(model(np.full([1, 2, 3], -9.0))).all()


@pytest.mark.parametrize("factory", EQUIVARIANT)
def test_padded_arms_change_nothing_and_cannot_be_played(factory):
    model = factory(SPEC, 10, 2, input_scale=0.05, padding_value=-1)
    for x, _ in random_sets():
        with tf.GradientTape() as tape:
            q_values = model(np.pad(x, [(0, 0), (0, 3), (0, 0)], constant_values=-1))
            real = q_values[..., :-3]
        np.testing.assert_allclose(real, model(x), atol=1e-6)
        assert np.isneginf(q_values[..., -3:]).all()
        assert all(np.isfinite(g).all() for g in tape.gradient(real, model.weights))
    assert np.isfinite(model(np.full([1, 2, 3], -1.0))).all()


@pytest.mark.parametrize(
    ("pooling", "expected"), [("mean", [32, 34, 42]), ("max", [62, 64, 72]), ("sum", [92, 94, 102])]
)
def test_individual_plus_pooling_by_hand(pooling, expected):
    layer = IndividualPooling(1, pooling, use_bias=False)
    x = tf.constant([[[1.0], [2.0], [6.0]]])
    layer(x)
    layer.set_weights([np.array([[2.0]]), np.array([[10.0]])])
    np.testing.assert_allclose(layer(x)[0, :, 0], expected)


def test_attention_by_hand():
    layer = SelfAttention(key_dim=4, value_dim=1)
    x = tf.constant([[[0.0], [1.0]]])
    layer(x)
    layer.set_weights([np.ones([1, 4]), np.ones([1, 4]), np.array([[3.0]])])
    # The second element's logits are 0 and 4 / √4.
    np.testing.assert_allclose(layer(x)[0, :, 0], [1.5, 3 / (1 + np.exp(-2))], rtol=1e-6)


@pytest.mark.parametrize(
    ("factory", "kernels"),
    [
        (networks.pooling_network, [(3, 15)] * 2 + [(15, 15)] * 2 + [(15, 1)] * 2),
        (networks.individual_network, [(3, 15), (15, 15), (15, 1)]),
        (networks.attention_network, [(3, 9)] * 3 + [(9, 1)] * 2),
        (networks.vanilla_network, [(30, 150), (150,), (150, 150), (150,), (150, 10), (10,)]),
    ],
)
def test_the_papers_sizes(factory, kernels):
    weights = factory(SPEC, 10).get_weights()
    assert [w.shape for w in weights] == kernels
    assert all(0.5 < abs(w).max() * len(w) ** 0.5 <= 1 for w in weights if w.ndim == 2)
    assert len({w.tobytes() for w in weights if w.ndim == 2}) == sum(w.ndim == 2 for w in weights)


@pytest.mark.parametrize(
    "build",
    [
        *(lambda name=name: masked_model(name) for name in LAYERS),
        *(lambda f=f: f(SPEC, 10, 2, padding_value=-9) for f in EQUIVARIANT),
        lambda: networks.vanilla_network(SPEC, 10, padding_value=-9),
        lambda: networks.multi_head_network(SPEC, 10, 3),
    ],
)
def test_models_survive_saving(build, tmp_path):
    model = build()
    model.save(tmp_path / "model.keras")
    x, _ = next(random_sets([10]))
    x[:, -1] = -9
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "model.keras")(x), model(x))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="median"):
        Pooling(3, "median")
    with pytest.raises(ValueError, match="one row for each action"):
        networks.pooling_network(tf.TensorSpec([4]), 2)


@pytest.mark.parametrize(
    "kind", [networks.Individual, Pooling, networks.IndividualPooling, networks.SelfAttention]
)
def test_layers_honour_what_dense_does(kind, tmp_path):
    options = {"kernel_initializer": keras.initializers.Ones(), "kernel_regularizer": "l2"}
    layer = kind(
        2, activation=keras.layers.LeakyReLU(0.1, dtype="float64"), dtype="float64", **options
    )
    model = keras.Sequential([keras.Input([None, 3], dtype="float64"), layer])
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    outputs = loaded(-np.ones([1, 4, 3]))
    assert outputs.dtype == loaded.weights[0].dtype == tf.float64
    kernels = sum("kernel" in weight.name for weight in loaded.weights)  # Of six ones each.
    np.testing.assert_allclose(outputs, -0.6 if kind is networks.IndividualPooling else -0.3, 1e-6)
    assert float(sum(loaded.losses)) == pytest.approx(0.06 * kernels)


def test_our_elu_has_the_values_and_gradients_of_tensorflows():
    x = tf.constant([-200.0, -1, -1e-3, 0, 1e-3, 1, 200])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours, theirs = elu(x), tf.nn.elu(x)
    np.testing.assert_allclose(ours, theirs, atol=1e-7)
    np.testing.assert_allclose(tape.gradient(ours, x), tape.gradient(theirs, x), atol=1e-7)


def test_a_maximums_gradient_reaches_the_values_that_only_rounding_sets_apart_from_it():
    x = tf.constant([[[3, 3, 3], [2.999, 3, np.nextafter(np.float32(3), np.float32(0))], [9] * 3]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        largest = pool("max", x, tf.constant([[True, True, False]]))
    assert largest.numpy().tolist() == [[[3, 3, 3]]]
    assert tape.gradient(largest, x).numpy().tolist() == [[[1, 0.5, 0.5], [0, 0.5, 0.5], [0, 0, 0]]]
