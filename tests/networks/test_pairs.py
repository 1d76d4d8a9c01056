"""Seeded property tests of `set_network` on pairs, and with a choice for each element."""

import numpy as np
import pytest
import tensorflow as tf

from networks import PairPooling, Pairs, keras, set_network, standardization
from pe_agents.envs.spaces import CategoriesSpec
from tests.networks.test_set_network import assert_same

HEADS, OTHERS = 2, 2
SPEC = {
    "orders": tf.TensorSpec([3, 2]),
    "orders_mask": tf.TensorSpec([3]),
    "vans": tf.TensorSpec([4, 1]),
    "vans_mask": tf.TensorSpec([4]),
    "depots": tf.TensorSpec([2, 2]),
    "roads": tf.TensorSpec([3, 4, 2]),
    "zones": CategoriesSpec([3, 4], tf.int64, 0, 2),
    "time": tf.TensorSpec([1]),
}
AXES = {"orders": ["orders", "orders_mask", "roads", "zones"], "vans": ["vans", "vans_mask"]}


def observe(rng, orders=3, vans=4):
    shapes = {"orders": [orders, 2], "vans": [vans, 1], "depots": [2, 2], "time": [1]}
    seen = {k: rng.normal(size=[2, *x]) for k, x in (shapes | {"roads": [orders, vans, 2]}).items()}
    masks = {"orders_mask": np.ones([2, orders]), "vans_mask": np.ones([2, vans])}
    return seen | masks | {"zones": rng.integers(3, size=[2, orders, vans])}


def select(seen, orders, vans):
    seen = seen | {name: seen[name][:, orders] for name in AXES["orders"]}
    seen |= {name: seen[name][:, vans] for name in AXES["vans"]}
    return seen | {name: seen[name][:, :, vans] for name in ("roads", "zones")}


@pytest.fixture(params=range(3))
def case(request):
    seed, rng = request.param, np.random.default_rng(request.param)
    keras.utils.set_random_seed(seed)
    with standardization.standardizing():
        model = set_network(
            SPEC,
            3 * 4 + OTHERS,
            HEADS,
            choose_from=["orders", "vans"],
            units=16,
            frequencies=seed,
            pooling=rng.permutation(["mean", "max", "sum"])[:2].tolist(),
            head_units=[16] * seed,
            dueling=seed > 0,
            layer_norm=seed == 1,
        )
    standardization.adapt(model, observe(rng))
    return model, rng


def test_it_is_equivariant_in_each_set_and_ignores_padding_at_any_two_sizes(case):
    model, rng = case
    for n, m in [(1, 1), (3, 4), (6, 2)]:
        seen, rows, columns = observe(rng, n, m), rng.permutation(n), rng.permutation(m)
        q_values = model(seen).numpy()
        assert len(np.unique(q_values)) == q_values.size == 2 * HEADS * (n * m + OTHERS)
        order = [*(m * rows[:, None] + columns).ravel(), n * m, n * m + 1]
        assert_same(model(select(seen, rows, columns)), q_values[..., order])

        padded = select(seen, [*range(n), 0], [0, *range(m)])
        padded["orders_mask"][:, -1] = padded["vans_mask"][:, 0] = 0
        exists = np.outer(padded["orders_mask"][0], padded["vans_mask"][0]).ravel() > 0
        found = model(padded).numpy()
        assert_same(found[..., np.append(exists, [True] * OTHERS)], q_values)
        assert np.isneginf(found[..., :-OTHERS][..., ~exists]).all()


def test_every_entry_counts_and_a_saved_model_is_the_same(case, tmp_path):
    model, rng = case
    seen, other = observe(rng), observe(rng)
    for name in ("orders", "vans", "depots", "roads", "zones", "time"):
        assert not np.allclose(model(seen | {name: other[name]}), model(seen)), name
    model.save(tmp_path / "pairs.keras")
    assert_same(keras.models.load_model(tmp_path / "pairs.keras")(seen), model(seen))


def test_a_pair_hears_of_its_row_and_column_only():
    keras.utils.set_random_seed(0)
    layer, x = PairPooling("mean"), np.random.default_rng(0).normal(size=[1, 3, 4, 8])
    changed = x.copy()
    changed[0, 1, 2] += 1
    expected = (np.arange(3)[:, None] == 1) | (np.arange(4) == 2)
    assert np.array_equal(np.any(layer(changed) != layer(x), axis=-1)[0], expected)


def test_pairs_pass_their_counts_on_as_a_mask():
    pairs = Pairs(2)(
        [tf.ones([1, 2, 3]), tf.constant([[1, 2.0]]), tf.ones([1, 2, 1]), tf.eye(1, 2)]
    )
    assert pairs._keras_mask.numpy().tolist() == [[[1, 0], [2, 0]]]


def test_each_element_makes_its_own_choice_with_shared_weights(tmp_path):
    spec = {name: SPEC[name] for name in ("vans", "orders", "orders_mask", "time")}
    model, rng = set_network(spec, 3 * 5, choose_for="orders"), np.random.default_rng(0)
    seen = {name: x for name, x in observe(rng, orders=7).items() if name in spec}
    seen["orders_mask"][:, 2] = 0
    choices, order = model(seen)["choices"].numpy(), rng.permutation(7)
    assert choices.shape == (2, 1, 7, 5)
    assert np.isneginf(choices).all(axis=(0, 1, 3)).tolist() == [i == 2 for i in range(7)]
    shuffled = seen | {name: seen[name][:, order] for name in ("orders", "orders_mask")}
    model.save(tmp_path / "choices.keras")
    loaded = keras.models.load_model(tmp_path / "choices.keras")
    assert_same(loaded(shuffled)["choices"], choices[:, :, order])
