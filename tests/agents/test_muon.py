import numpy as np
import pytest
import tensorflow as tf

import pe_agents
from networks import keras
from pe_agents.agents import Muon
from pe_agents.errors import ConfigError
from tests import helpers


def step_of(optimizer, gradient, name="dense/kernel"):
    weight = tf.Variable(np.zeros_like(gradient), name=name)
    optimizer.apply_gradients([(tf.constant(gradient), weight)])
    return -weight.numpy()


def lopsided(rows, columns):
    """Its singular values span a factor of 50."""
    rng = np.random.default_rng(0)
    left, values, right = np.linalg.svd(rng.normal(size=[rows, columns]), full_matrices=False)
    return np.float32(left * np.geomspace(1, 0.02, len(values)) @ right), left, right


@pytest.mark.parametrize("shape", [(200, 16), (3, 3, 8, 16), (4, 32), (50, 1)])
@pytest.mark.parametrize("scale", [1e-5, 1e4])
def test_a_kernel_steps_about_equally_along_each_direction_of_its_gradient(shape, scale):
    gradient, left, right = lopsided(np.prod(shape[:-1]), shape[-1])
    step = step_of(Muon(0.1, kernel_step=0.5), np.float32(scale) * gradient.reshape(shape))
    along = left.T @ step.reshape(gradient.shape) @ right.T / (0.05 * max(gradient.shape) ** 0.5)
    np.testing.assert_allclose(along, np.eye(len(along)), atol=0.35)
    assert np.sqrt(np.mean(step**2)) == pytest.approx(0.05, rel=0.35)


def test_a_wide_layer_steps_as_its_blocks_would_alone():
    gradient, *_ = lopsided(100, 70)
    blocks = [step_of(Muon(), block) for block in np.hsplit(gradient, [64])]
    np.testing.assert_allclose(step_of(Muon(), gradient), np.hstack(blocks), atol=1e-6)


def test_a_kernel_without_a_gradient_stays():
    assert not step_of(Muon(), np.zeros([8, 4], np.float32)).any()


@pytest.mark.parametrize(("name", "shape"), [("bias", [6, 4]), ("kernel", [2, 3, 4])])
def test_other_weights_step_as_under_adam(name, shape):
    gradient = lopsided(6, 4)[0].reshape(shape)
    adams = step_of(keras.optimizers.Adam(), gradient, name)
    np.testing.assert_array_equal(step_of(Muon(), gradient, name), adams)


def test_it_fits_inputs_that_look_alike_sooner_than_adam():
    inputs = lopsided(256, 32)[0] * 16
    targets = inputs @ np.random.default_rng(1).normal(0, 0.1, [32, 16]).astype(np.float32)

    def loss_after(optimizer):
        model = keras.Sequential([keras.layers.Dense(16, kernel_initializer="zeros")])
        model.compile(optimizer, "mse")
        model.fit(inputs, targets, batch_size=256, epochs=60, shuffle=False, verbose=0)
        return np.mean((model(inputs) - targets) ** 2)

    rate = keras.optimizers.schedules.CosineDecay(0.02, 60)
    assert loss_after(Muon(rate)) < 0.5 * loss_after(keras.optimizers.Adam(rate))


def test_its_config_rebuilds_it():
    config = Muon(0.5, kernel_step=0.25, weight_decay=0.125).get_config()
    rebuilt = Muon.from_config(config)
    assert (rebuilt.learning_rate, rebuilt.kernel_step, rebuilt.weight_decay) == (0.5, 0.25, 0.125)


@pytest.mark.parametrize(
    ("name", "value"), [("kernel_step", 0), ("beta_1", 1), ("learning_rate", "1e-3")]
)
def test_a_setting_that_cannot_learn_is_refused(name, value):
    with pytest.raises(ConfigError, match=name):
        Muon(**{name: value})


@pytest.mark.usefixtures("shared_programs")
def test_a_run_with_it_resumes_exactly(tmp_path):
    bindings = ["Experiment.optimizer = @Muon", "Experiment.planned_steps = 400"]
    bindings += ["Schedule.warmup_steps = 100", "Evaluation.episodes = 1"]
    for name, stops in (("whole", [400]), ("broken", [200, 400])):
        for steps in stops:
            options = {"env": "DeepSea-5", "steps": steps, "root_dir": tmp_path / name}
            summary = pe_agents.train("swarm/gym.gin", bindings, **options)
    assert summary["updates"] > 20
    assert helpers.weights(tmp_path / "whole") == helpers.weights(tmp_path / "broken")
