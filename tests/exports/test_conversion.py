"""ONNX and TFLite files, played in their own runtimes."""

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

import pe_agents
from pe_agents import zoo
from pe_agents.exports import checking, conversion
from pe_agents.exports.description import Description
from tests import helpers

# One model stands for all that have its graph.
ALIKE = {"bin_packing_weibull", *(name for name in zoo.models() if name.endswith("_100k"))}
MODELS = sorted(zoo.models().keys() - {"ab_test"} - ALIKE | {"breakout_100k"})
VALUES = {"job_shop": "logits"}


def invented(shapes, dtypes):
    """A state that the converter has not checked. Counts and masks are never 0."""
    rng = np.random.default_rng(0)
    arrays = {name: rng.uniform(1, 3, shape).astype(dtypes[name]) for name, shape in shapes.items()}
    if (state := arrays.get("observation")) is not None and state.shape[-1] == 3:
        state[..., 0] += state[..., 1]  # A bandit's arm has no more successes than pulls.
    return arrays


@pytest.mark.parametrize("name", MODELS)
def test_onnx_plays_any_batch_and_any_size_of_set(name, tmp_path):
    pe_agents.export(name, tmp_path / "policy.onnx", format="onnx")
    specs = zoo.load(name).signatures["serving_default"].structured_input_signature[1]
    inputs = invented(
        {key: [2, *(size or 7 for size in x.shape[1:])] for key, x in specs.items()},
        {key: x.dtype.as_numpy_dtype for key, x in specs.items()},
    )
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    expected = helpers.serve(zoo.folders()[name].policy, **inputs)
    action, values = session.run(["action", output := VALUES.get(name, "q_values")], inputs)
    np.testing.assert_allclose(values, expected[output], rtol=1e-3, atol=1e-4)
    assert action.tolist() == expected["action"].tolist()


@pytest.mark.parametrize("name", MODELS)
def test_tflite_plays_one_state_of_the_trained_size(name, tmp_path):
    pe_agents.export(name, tmp_path / "policy.tflite", format="tflite")
    runner = tf.lite.Interpreter(str(tmp_path / "policy.tflite")).get_signature_runner()
    details = runner.get_input_details().items()
    inputs = invented(*({key: x[part] for key, x in details} for part in ("shape", "dtype")))
    result, expected = runner(**inputs), helpers.serve(zoo.folders()[name].policy, **inputs)
    output = VALUES.get(name, "q_values")
    np.testing.assert_allclose(result[output], expected[output], rtol=1e-3, atol=1e-4)
    assert result["action"] == expected["action"]


@pytest.mark.parametrize(
    "is_misplayed",
    [
        lambda x: ~x["action_mask"][:, 0] & x["action_mask"][:, 1:].all(axis=1),
        lambda x: x["action_mask"].sum(axis=1) == 1,
        lambda x: (x["bins_count"] == 0).any(axis=1),
        lambda x: x["bins"].shape[1] == 1,
        lambda x: x["bins"].shape[1] > 32,
        lambda x: len(x["bins"]) == 1,
    ],
    ids=["first forbidden", "one allowed", "padding", "one element", "larger set", "one state"],
)
def test_a_file_that_plays_one_kind_of_state_otherwise_is_not_written(
    is_misplayed, tmp_path, monkeypatch
):
    def faulty(export):
        def play(inputs):
            outputs = export(inputs)
            return outputs | {"action": outputs["action"] + 99 * is_misplayed(inputs)}

        return b"", play

    monkeypatch.setitem(conversion.CONVERTERS, "onnx", faulty)
    with pytest.raises(pe_agents.RunError, match="would not play as its SavedModel does"):
        pe_agents.export("bin_packing", tmp_path / "policy.onnx", format="onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("q_values", "action", "agrees"),
    [
        ([1, 2, -np.inf], 5, False),
        ([2, 2.0001, 1], 5, True),
        ([2, 2.0001, 1], 7, False),
        ([5_001, 5_002, 5_000], 5, False),
    ],
)
def test_another_action_is_excused_only_if_it_is_tied(q_values, action, agrees):
    expected = {"q_values": np.array([[q_values]]), "action": np.array([6])}
    result = expected | {"action": np.array([action])}
    assert checking.agree(result, expected, Description({}, first_action=5)) == agrees


def test_refusals_name_their_cause_and_overwrite_nothing(tmp_path):
    (taken := tmp_path / "mine.onnx").write_text("mine")
    for policy, output, format, cause in [
        ("bandit", taken, "onnx", "exists already"),
        ("bandit", tmp_path / "new", "coreml", "must be one of"),
        ("ab_test", tmp_path / "new", "tflite", "only a policy that picks actions"),
    ]:
        with pytest.raises(pe_agents.ConfigError, match=cause):
            pe_agents.export(policy, output, format=format)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
