"""The GPU's defaults, switched on by hand."""

import types

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step_spec

import networks
import pe_agents
from networks import base, keras
from pe_agents.assembly.hardware import Hardware
from pe_agents.config.request import Request
from pe_agents.config.settings import Experiment
from pe_agents.runtime import devices, libraries
from pe_agents.training import session
from tests import helpers

ATARI = [*helpers.SMALL_ATARI, helpers.RING, "Experiment.replay_capacity = 100"]
MIXED = "Experiment.mixed_precision = True"
FULL = "Experiment.mixed_precision = False"


def losses_and_gradients(gin_file, *bindings):
    """At five sets of weights: a ReLU that rounding flips makes any single one a matter of luck."""
    with session.prepared(Request.create(gin_file, [*ATARI, *bindings])) as trainer:
        trainer.driver.restart(0)
        trainer.driver.advance(np.zeros(16, int))
        model, batch = trainer.algorithm.network, trainer.replay.sample()
        batch = batch._replace(next_time_step=batch.next_time_step._replace(reward=tf.ones([4])))
        rng, losses, gradients = np.random.default_rng(0), [], []
        for _ in range(5):
            with tf.GradientTape() as tape:
                losses.append(trainer.algorithm.agent.loss(batch, training=True).loss)
            gradients.append(tape.gradient(losses[-1], model.trainable_weights))
            model.set_weights([rng.permuted(x, axis=-1) for x in model.get_weights()])
        convolution = [layer for layer in model.layers if "conv" in layer.name][-1]
        return convolution.compute_dtype, np.array(losses), zip(*gradients, strict=True)


@pytest.mark.parametrize("gin_file", ["swarm/atari.gin", "swarm/atari_cpu.gin"])
def test_mixed_precision_agrees_with_float32(gin_file):
    full_type, full_losses, full_gradients = losses_and_gradients(gin_file, FULL)
    mixed_type, mixed_losses, mixed_gradients = losses_and_gradients(gin_file, MIXED)
    assert (full_type, mixed_type) == ("float32", "bfloat16")
    assert mixed_losses == pytest.approx(full_losses, rel=0.01)
    for full, mixed in zip(full_gradients, mixed_gradients, strict=True):
        assert mixed[0].dtype == tf.float32
        errors = [tf.norm(x - y) / tf.norm(y) for x, y in zip(mixed, full, strict=True)]
        assert np.mean(errors) < 0.15


@pytest.mark.parametrize("layer", [base.Dense, lambda units: base.Conv2D(units, 1)])
def test_a_bias_gradient_counts_past_256_in_bfloat16(layer):
    with libraries.precision(mixed=True):
        layer = layer(2)
    with tf.GradientTape() as tape:
        outputs = layer(tf.ones([32, 8, 8, 3]), training=True)
    assert tape.gradient(outputs, layer.bias).numpy().tolist() == [2048, 2048]


@pytest.mark.parametrize("has_it", [False, True])
def test_mixed_precision_is_the_default_where_the_device_has_it(has_it, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: has_it)
    with session.prepared(Request.create("swarm/atari_cpu.gin", ATARI)) as trainer:
        assert trainer.agent.hardware.mixed_precision == has_it


@pytest.mark.parametrize(
    "build",
    [
        lambda spec: networks.multi_head_network(spec, 2),
        lambda spec: networks.multi_head_network(
            spec, 2, vector_torso=lambda x, s: networks.mlp_torso(x, s, frequencies=3)
        ),
        lambda spec: networks.set_network(spec, 2, frequencies=3, padding_value=1000),
    ],
    ids=["mlp", "fourier", "sets"],
)
def test_mixed_precision_tells_1000_from_1001(build):
    shapes = {"image": [8, 8, 1], "rows": [3, 2], "level": [1]}
    spec = {
        name: BoundedTensorSpec(shape, tf.float32, 1000, 1001) for name, shape in shapes.items()
    }
    keras.utils.set_random_seed(0)
    full, rng = build(spec), np.random.default_rng(0)
    with libraries.precision(mixed=True):
        mixed = build(spec)
    mixed.set_weights(full.get_weights())
    for varied in shapes:
        inputs = {
            name: np.float32(1000.5 + (name == varied) * rng.uniform(-0.5, 0.5, [32, *shape]))
            for name, shape in shapes.items()
        }
        expected = full(inputs).numpy()
        assert np.std(mixed(inputs) - expected, axis=0).max() < 0.3 * expected.std(axis=0).max()


@pytest.mark.parametrize(
    ("low", "high", "is_mixed"),
    [(1000, 1001, True), (-5, 5, True), (1000, 1010, False), (-np.inf, np.inf, False)],
)
def test_numbers_that_bfloat16_would_blur_keep_a_run_in_float32(low, high, is_mixed, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: True)
    spec = [tf.TensorSpec([8, 8, 1], tf.uint8), BoundedTensorSpec([1], tf.float32, low, high)]
    env = types.SimpleNamespace(time_step_spec=lambda: time_step_spec(spec))
    experiment = Experiment("CartPole-v1", networks.multi_head_network, keras.optimizers.SGD)
    assert Hardware.choose(experiment, env, batch_size=1).mixed_precision == is_mixed


def test_the_whole_atari_update_is_one_xla_program_with_no_host_callback():
    with session.prepared(Request.create("swarm/atari.gin", [*ATARI, MIXED])) as trainer:
        spec = trainer.replay.layout.transition_spec(4)
        batch = tf.nest.map_structure(lambda x: tf.zeros(x.shape, x.dtype), spec)

        @tf.function(jit_compile=True, autograph=False)
        def update(*leaves):
            return trainer.algorithm.agent.train(tf.nest.pack_sequence_as(batch, leaves))

        program = update.experimental_get_compiler_ir(*tf.nest.flatten(batch))("hlo")
    assert all(part in program for part in ("convolution(", "bf16[", " while("))  # The cover's.
    assert not any(f" {op}(" in program for op in ("custom-call", "send", "recv", "outfeed"))


def test_a_run_with_all_of_them_exports_float32(tmp_path):
    bindings = [*ATARI, MIXED, "Experiment.jit_compile = True", "Experiment.prefetch = True"]
    summary = pe_agents.train("swarm/atari_cpu.gin", bindings, steps=64, root_dir=tmp_path)
    assert summary["updates"] == 6
    graph = tf.saved_model.load(str(tmp_path / "policy")).signatures["serving_default"].graph
    assert "DT_BFLOAT16" not in str(graph.as_graph_def())
    saved = helpers.tensors(sorted((tmp_path / "checkpoints").iterdir())[-1] / "model")
    assert set(helpers.weights(tmp_path).values()) <= set(saved.values())


def test_a_network_whose_q_values_would_be_rounded_is_refused():
    with pytest.raises(pe_agents.ConfigError, match="bfloat16"):
        pe_agents.dry_run("bandit/vanilla.gin", MIXED)
