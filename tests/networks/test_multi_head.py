import functools

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec

from networks import (
    HeadDense,
    cnn_torso,
    grid_torso,
    keras,
    mlp_torso,
    multi_head_network,
    quantile_network,
    set_network,
)
from networks.torsos import MotionConv2D


def test_the_thesis_network():
    model = multi_head_network(tf.TensorSpec([84, 84, 4], tf.uint8), 18, 5, head_units=[512])
    assert [tuple(w.shape) for w in model.weights if "kernel" in w.name] == [
        (8, 8, 4, 32),
        (4, 4, 32, 64),
        (3, 3, 64, 64),
        (3136, 5 * 512),
        (5, 512, 18),
    ]
    q_values = model(np.full([1, 84, 84, 4], 255, np.uint8)).numpy()
    assert q_values.shape == (1, 5, 18)
    assert len({head.tobytes() for head in q_values[0]}) == 5


def test_head_dense_is_a_dense_layer_for_each_head():
    x = np.random.default_rng(0).normal(size=[2, 3, 100]).astype(np.float32)
    layer = HeadDense(5)
    output = layer(x)
    for head in range(3):
        np.testing.assert_allclose(output[:, head], x[:, head] @ layer.kernel[head], atol=1e-5)
    assert 0.09 < abs(layer.kernel.numpy()).max() <= 0.1


def test_the_torso_gets_the_mean_of_the_heads_gradients():
    model = multi_head_network(
        tf.TensorSpec([1]), 1, 4, head_units=[], vector_torso=lambda x, s: mlp_torso(x, s, [1])
    )
    model.set_weights([np.ones([1, 1]), np.zeros(1), np.array([[1.0, 2, 3, 6]]), np.zeros(4)])
    with tf.GradientTape() as tape:
        q_values = model(np.float32([[2]]))
    torso, _, heads, _ = tape.gradient(q_values, model.weights)
    np.testing.assert_allclose(torso, [[2 * (1 + 2 + 3 + 6) / 4]])
    np.testing.assert_allclose(heads, [[2, 2, 2, 2]])


@pytest.mark.parametrize(
    ("shape", "dtype", "convolutions"),
    [
        ([64, 48, 3], tf.uint8, 3),
        ([3, 64, 48], tf.float32, 3),
        ([40, 40], tf.uint8, 3),
        ([10, 10, 4], tf.uint8, 1),
        ([3, 3, 2], tf.uint8, 0),
        ([40, 40], tf.float32, 0),
        ([4], tf.float32, 0),
        ([], tf.float32, 0),
    ],
)
def test_images_get_a_cnn_and_the_rest_an_mlp(shape, dtype, convolutions):
    model = multi_head_network(tf.TensorSpec(shape, dtype), 3, 2)
    assert sum(isinstance(layer, keras.layers.Conv2D) for layer in model.layers) == convolutions
    assert model(tf.zeros([5, *shape], dtype)).shape == (5, 2, 3)


@pytest.mark.parametrize(
    ("shape", "channels"),
    [((6, 10, 10), 6), ((10, 10, 6), 6), ((12, 8, 8), 12), ((8, 8, 12), 12), ((6, 7, 12), 12)],
)
def test_two_equal_sides_are_the_image(shape, channels):
    image = tf.TensorSpec(shape)
    in_context = set_network({"image": image, "rows": tf.TensorSpec([3, 2])}, 2)
    for model in (multi_head_network(image, 2), in_context):
        assert [x.shape[2] for x in model.weights if x.shape.rank == 4] == [channels]


@pytest.mark.parametrize(
    ("spec", "observation", "features"),
    [
        (
            BoundedTensorSpec([5], tf.float32, [0, -np.inf, 2, -9, 0], [200, np.inf, 2, 9, 0.5]),
            [150, 50, 2, 3, 0],
            [0.5, 50, 2, 3, -1],
        ),
        (BoundedTensorSpec([], tf.int64, -1, 1), -1, [1, 0, 0]),
    ],
)
def test_inputs_are_scaled_by_their_bounds_or_one_hot(spec, observation, features):
    x = keras.Input(spec.shape, dtype=spec.dtype)
    model = keras.Model(x, mlp_torso(x, spec, units=[]))
    np.testing.assert_allclose(model(tf.constant([observation], spec.dtype)), [features])


def test_a_motion_convolution_sees_changes_and_the_newest_frame():
    frames = np.random.default_rng(0).random([2, 6, 6, 3], np.float32)
    layer = MotionConv2D(5, 3, 2, gain=4)
    seen = np.concatenate([4 * np.diff(frames), frames[..., -1:]], axis=-1)
    result = layer(frames)
    np.testing.assert_allclose(result, tf.nn.conv2d(seen, layer.kernel, 2, "VALID"), atol=1e-5)
    assert MotionConv2D.from_config(layer.get_config()).gain == 4


def test_a_pool_gives_the_same_features_wherever_in_it_an_object_lies():
    spec, pixels = tf.TensorSpec([12, 12, 1]), keras.Input([12, 12, 1])
    features = cnn_torso(pixels, spec, [(4, 3, 1)], pools=[6], padding="same")
    images = np.zeros([3, 12, 12, 1], np.float32)
    images[[0, 1, 2], [1, 4, 7], [2, 3, 3]] = 1
    here, nearby, elsewhere = keras.Model(pixels, features)(images).numpy()
    assert here.shape == (2 * 2 * 4,)
    np.testing.assert_allclose(here, nearby)
    assert not np.allclose(here, elsewhere)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pools": [2]}, "2 convolutions need as many pools"),
        ({"pools": [4, 1]}, "convolution 2 has a kernel of 3, and only 2 × 2 is left"),
    ],
)
def test_convolutions_that_do_not_fit_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        cnn_torso(keras.Input([8, 8, 1]), tf.TensorSpec([8, 8, 1]), [(4, 3, 1)] * 2, **options)


def test_a_grids_label_0_has_no_input_and_high_labels_share_the_last():
    grid = keras.Input([1, 4, 1], dtype=tf.uint8)
    torso = grid_torso(grid, tf.TensorSpec([1, 4, 1], tf.uint8), categories=3, units=[])
    inputs = keras.Model(grid, torso)(np.uint8([0, 1, 2, 200]).reshape(1, 1, 4, 1))
    assert inputs.numpy().reshape(4, 2).tolist() == [[0, 0], [1, 0], [0, 1], [0, 1]]


@pytest.mark.parametrize("dueling", [False, True])
def test_each_head_may_predict_its_noise_unless_it_has_quantiles(dueling):
    def shapes(factory=multi_head_network, **options):
        model = factory(tf.TensorSpec([4]), 3, 2, **options)
        return {name: x.shape for name, x in model(np.ones([1, 4])).items()}

    noisy = {"dueling": dueling, "predicts_noise": True}
    assert shapes(**noisy) == {"q_values": [1, 2, 3], "log_noise": [1, 2]}
    assert shapes(**noisy, quantiles=5) == {"quantiles": [1, 10, 3]}
    inner = functools.partial(multi_head_network, **noisy)
    assert shapes(quantile_network, network=inner, quantiles=5) == {"quantiles": [1, 10, 3]}
