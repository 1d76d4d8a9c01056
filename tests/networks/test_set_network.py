"""Seeded property tests: each case draws a task's shape and a network's settings."""

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec

from networks import FourierFeatures, ScaleByBounds, keras, set_network
from pe_agents.envs.spaces import CategoriesSpec

SERVERS, HEADS = 4, 2
SPEC = {
    "servers": BoundedTensorSpec([SERVERS, 3], tf.float32, 0, [[1, 5, 9]] * 3 + [[2, 5, 20]]),
    "servers_count": BoundedTensorSpec([SERVERS], tf.uint8, 0, 3),
    "jobs": CategoriesSpec([2, 2], tf.int64, 0, 2),
    "time": tf.TensorSpec([2]),
    "mode": BoundedTensorSpec([], tf.int64, 0, 2),
}


def observe(rng, servers=SERVERS, jobs=2):
    return {
        "servers": rng.uniform(0, 5, [3, servers, 3]).astype(np.float32),
        "servers_count": np.ones([3, servers], np.uint8),
        "jobs": rng.integers(0, 3, [3, jobs, 2]),
        "time": rng.normal(size=[3, 2]).astype(np.float32),
        "mode": rng.integers(0, 3, 3),
    }


def of_servers(observation, change):
    return {k: change(x) if k.startswith("servers") else x for k, x in observation.items()}


@pytest.fixture(params=range(6))
def case(request):
    """A network, whether it chooses servers, the number of other actions, and a generator."""
    seed, rng = request.param, np.random.default_rng(request.param)
    chooses, others = [(True, 0), (True, 2), (False, SERVERS)][seed % 3]
    keras.utils.set_random_seed(seed)
    model = set_network(
        SPEC,
        chooses * SERVERS + others,
        HEADS,
        choose_from="servers" if chooses else None,
        units=16,
        frequencies=int(rng.integers(0, 4)),
        blocks=["pooling", *rng.choice(["individual", "attention"], 2).tolist()],
        pooling=rng.permutation(["mean", "max", "sum"])[:2].tolist(),
        head_units=[16] * int(rng.integers(0, 3)),
        dueling=seed >= 3,
        layer_norm=bool(seed % 2),
    )
    return model, chooses, others, rng


def assert_same(a, b):
    np.testing.assert_allclose(a, b, atol=2e-5)


def test_order_and_padding_change_nothing_but_the_actions_order_at_any_size(case):
    model, chooses, others, rng = case
    for size in (1, SERVERS, 9):
        observation, order = observe(rng, size, jobs=5), rng.permutation(size)
        q_values, own = model(observation).numpy(), chooses * size
        assert q_values.shape == (3, HEADS, own + others)
        assert len(np.unique(q_values)) == q_values.size

        shuffled = of_servers(observation, lambda x, order=order: x[:, order])
        shuffled["jobs"] = shuffled["jobs"][:, ::-1]
        assert_same(model(shuffled), q_values[..., [*order[:own], *range(own, own + others)]])

        padded = of_servers(observation, lambda x: np.concatenate([x, 7 * x[:, :1]], axis=1))
        padded["servers_count"][:, -1] = 0
        assert_same(model(padded), np.insert(q_values, own, -np.inf, -1) if chooses else q_values)


def test_every_entry_counts_and_a_saved_model_is_the_same(case, tmp_path):
    model, *_, rng = case
    observation, other = observe(rng), observe(rng)
    for name in ("servers", "jobs", "time", "mode"):
        assert not np.allclose(model(observation), model(observation | {name: other[name]})), name
    # Whether Keras can load a bare operation depends on what was imported before it.
    assert not [layer.name for layer in model.layers if "OpLambda" in type(layer).__name__]
    model.save(tmp_path / "model.keras")
    assert_same(keras.models.load_model(tmp_path / "model.keras")(observation), model(observation))


def test_a_count_is_that_many_copies():
    blocks, pooling = ["attention", "pooling"], ["mean", "sum", "max"]
    model = set_network(SPEC, 3, units=8, blocks=blocks, pooling=pooling)
    counted = observe(np.random.default_rng(0), servers=3)
    copied = of_servers(counted, lambda x: x[:, [0, 0, 1]])
    counted["servers_count"] *= np.uint8([2, 1, 0])
    assert_same(model(counted), model(copied))


def test_a_lone_array_with_padding_rows_and_a_set_of_scalars():
    model = set_network(tf.TensorSpec([3, 2]), 4, choose_from="observation", padding_value=-1)
    assert np.isfinite(model(np.float32([[[0, -1], [-1, -1]]]))).tolist() == [[[1, 0, 1]]]
    model = set_network({"queues": tf.TensorSpec([3])}, 3, choose_from="queues")
    ((first, second, third, _),) = model({"queues": np.float32([[1, 2, 1, 0]])})[0]
    assert float(first) == pytest.approx(float(third), abs=1e-6) != float(second)


def test_encodings_by_hand():
    scale = ScaleByBounds([0, 10], [4, 20])
    assert scale(np.uint8([[1, 20]])).numpy().tolist() == [[-0.5, 1]]
    larger = ScaleByBounds([0, 0], [40, 40])
    larger.build([None, 2])
    larger.set_weights(scale.get_weights())
    assert larger(np.uint8([[8, 20]])).numpy().tolist() == [[3, 1]]
    x = np.linspace(-1, 1, 41, dtype=np.float32)[:, None]
    angles = 2.0 ** np.arange(6) * np.pi * (x + 1) / 2
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(41, -1)
    np.testing.assert_allclose(FourierFeatures(6)(x), np.hstack([x, waves]), atol=0.002)


@pytest.mark.parametrize(("pooling", "is_scaled"), [("sum", True), (["mean", "max"], False)])
def test_sum_scale_is_worth_that_many_copies_and_changes_only_sums(pooling, is_scaled):
    def q_values(sum_scale, copies):
        keras.utils.set_random_seed(0)
        spec = {"x": tf.TensorSpec([2, 3]), "x_count": tf.TensorSpec([2])}
        model = set_network(spec, 2, choose_from="x", pooling=pooling, sum_scale=sum_scale)
        return model({"x": np.eye(2, 3)[None], "x_count": np.full([1, 2], copies)})

    assert_same(q_values(0.25, 4), q_values(1, 1))
    assert np.allclose(q_values(0.25, 1), q_values(1, 1), atol=2e-5) != is_scaled


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        (SPEC, {"choose_from": "server"}, "'server' is no entry.*'servers': .4, 3."),
        (SPEC, {"choose_from": "mode"}, "'mode' is no entry of shape"),
        (SPEC, {"choose_from": "servers"}, "4 elements to choose from, but there are only 3"),
        (SPEC, {"choose_from": ["servers", "jobs"]}, "servers × jobs has 8 elements"),
        (SPEC, {"choose_from": ["servers"] * 3}, "one set or two"),
        (SPEC, {"choose_from": "jobs", "choose_for": "jobs"}, "not both"),
        (SPEC, {"choose_for": "jobs"}, "needs PPO, and a choice of one size for each of the 2"),
        (
            SPEC | {"cost": tf.TensorSpec([2, 4])},
            {"choose_from": ["servers", "jobs"]},
            r"begins with \(4, 2\): transpose it",
        ),
        (SPEC, {"blocks": "pooling"}, "blocks must list any of"),
        (SPEC, {"blocks": ["attention"], "attention_heads": 3}, "split among 3 heads"),
        (SPEC | {"jobs_count": tf.TensorSpec([1])}, {}, r"jobs_count would mark .* shape \(2,\)"),
        (tf.TensorSpec([3]), {}, "there is no entry of shape"),
    ],
)
def test_mistakes_are_named(spec, options, message):
    with pytest.raises(ValueError, match=message):
        set_network(spec, 3, **options)
