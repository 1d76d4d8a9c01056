"""Values that are learned as histograms."""

import functools

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from scipy import special
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step_spec

import networks
import pe_agents
from networks import histograms, keras
from networks.heads import Dueling
from pe_agents.agents import EnsembleAgent, QNetwork, SampledBackup
from pe_agents.rules.losses import histogram_loss
from tests import helpers
from tests.agents.test_ingredients import STATES, TWO_ACTIONS, step

NETWORK = functools.partial(networks.multi_head_network, bins=40, dueling=True)
AS_QUANTILES = [
    "Experiment.network = @quantile_network",
    "quantile_network.network = @multi_head_network",
]


@pytest.mark.parametrize(("bins", "reach"), [(40, 72), (64, 1_021.5)])
def test_the_outermost_bins_hold_the_values_that_the_docs_name(bins, reach):
    _, values = histograms.HistogramValues()(1e3 * np.eye(bins, dtype=np.float32)[[0, -1]])
    assert values.numpy() == pytest.approx([-reach, reach], abs=0.5)


def test_dueling_logits_are_dueling_in_each_bin():
    rows = np.random.default_rng(0).normal(size=[2, 3, 5, 7]).astype(np.float32)
    expected = Dueling()(rows.swapaxes(-1, -2)).numpy().swapaxes(-1, -2)
    np.testing.assert_allclose(histograms.DuelingLogits()(rows), expected, atol=1e-6)


@pytest.mark.parametrize(("target", "nearest"), [(0.5, 0.5), (9.0, 2.0)])
def test_the_loss_is_the_cross_entropy_with_a_gaussian_within_the_bins(target, nearest):
    centres, logits = np.float32([0, 1, 2]), np.float32([3, 1, 2])
    labels = special.softmax(-0.5 * ((centres - nearest) / 0.75) ** 2)
    (loss,) = histogram_loss(tf.constant([target]), logits[None], centres)
    assert float(loss) == pytest.approx(-labels @ special.log_softmax(logits))


@pytest.mark.parametrize(
    "network",
    [NETWORK, networks.with_priors(NETWORK, 3), networks.separately(NETWORK)],
    ids=["plain", "priors", "separate"],
)
def test_each_action_learns_its_own_reward_and_one_beyond_the_bins_is_logged(network):
    keras.utils.set_random_seed(0)
    q_network = QNetwork(STATES, TWO_ACTIONS, network, 2)
    specs, optimizer = (time_step_spec(STATES), TWO_ACTIONS), keras.optimizers.Adam(0.01)
    agent = EnsembleAgent(
        *specs, q_network, optimizer, target_update_period=1, backup=SampledBackup(gamma=0)
    )
    batch = step(*np.int64([[0, 0, 1, 1]] * 2), action=(0, 1, 0, 1))
    rewards = tf.constant([-7, 0.1, 30, 1e6])
    batch = batch._replace(next_time_step=batch.next_time_step._replace(reward=rewards))
    train = tf.function(agent.train)
    for _ in range(600):
        logged = train(batch).extra
    values = q_network.model(np.int64([0, 1])).numpy().swapaxes(0, 1).reshape(2, 4)
    # The last bin has half a Gaussian, whose mean lies a third of a bin further in.
    np.testing.assert_allclose(values, [[-7, 0.1, 30, 66.9]] * 2, rtol=0.02, atol=0.01)
    assert logged["targets_beyond_bins"] == 0.25


def test_a_network_with_histograms_is_saved_by_keras(tmp_path):
    model = NETWORK(BoundedTensorSpec([3], tf.float32, -1, 1), 4, 2)
    model.save(tmp_path / "model.keras")
    again, inputs = keras.models.load_model(tmp_path / "model.keras"), np.ones([1, 3])
    assert np.array_equal(again(inputs)["bin_logits"], model(inputs)["bin_logits"])


@pytest.mark.parametrize(("bins", "warns"), [(2, True), (40, False)])
def test_a_run_says_if_its_values_outgrow_the_bins(tmp_path, bins, warns):
    bindings = [f"multi_head_network.bins = {bins}", "Experiment.standardize = False"]
    symptoms = helpers.tiny(tmp_path, *bindings)["symptoms"]
    assert any("need more bins" in symptom for symptom in symptoms) == warns


def test_a_masked_run_resumes_and_every_export_agrees(tmp_path):
    bindings = ["multi_head_network.bins = 40", "multi_head_network.dueling = True"]
    for steps in (16, 24):
        helpers.tiny(tmp_path, *bindings, env="Forbidding-v0", steps=steps)
    assert float(helpers.rows(tmp_path)[-1]["targets_beyond_bins"]) == 0
    inputs = {"observation": np.float32([[1]]), "action_mask": np.array([[0, 1, 0, 1]], bool)}
    expected = helpers.serve(tmp_path / "policy", **inputs)
    assert np.isfinite(expected["q_values"]).ravel().tolist() == [False, True, False, True]
    for kind in ("onnx", "tflite"):
        pe_agents.export(tmp_path, tmp_path / f"policy.{kind}", format=kind)
    onnx = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["q_values"], inputs)[0]
    lite = tf.lite.Interpreter(str(tmp_path / "policy.tflite")).get_signature_runner()(**inputs)
    for values in onnx, lite["q_values"]:
        np.testing.assert_allclose(values[..., 1::2], expected["q_values"][..., 1::2], atol=1e-5)


@pytest.mark.parametrize(
    ("config", "bindings", "cause"),
    [
        ("default.gin", ["multi_head_network.quantiles = 8"], "bins or quantiles to None"),
        ("default.gin", ["multi_head_network.bins = 1"], "2 bins or more"),
        ("default.gin", AS_QUANTILES, "plain values, not .*bin_logits"),
        ("ppo/gym.gin", [], "multi_head_network.bins"),
        ("q_lambda/gym.gin", [], "multi_head_network.bins"),
    ],
)
def test_what_would_not_learn_the_histograms_is_refused(config, bindings, cause):
    with pytest.raises(pe_agents.ConfigError, match=cause):
        pe_agents.dry_run(config, ["multi_head_network.bins = 40", *bindings], env="CartPole-v1")
