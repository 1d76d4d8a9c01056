"""Exports for runtimes other than TensorFlow's: ONNX and TFLite, made from the SavedModel."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pe_agents.errors import ConfigError, RunError, one_line, writing_to
from pe_agents.runs import files

Arrays = dict[str, np.ndarray]
Converted = tuple[bytes, Callable[[Arrays], Arrays]]  # A file, and its own runtime playing it.

_ONNX_OPSET = 17
_TOLERANCE = 1e-3  # Of the largest Q-value. Runtimes add up in different orders.


def _to_onnx(signature: Any, example: Arrays) -> Converted:
    try:
        import onnxruntime
        import tf2onnx
    except ImportError as missing:
        raise ConfigError(
            f"{missing.name} is not installed: install pe-agents' onnx extra"
        ) from missing

    function = _traced(signature, signature.structured_input_signature[1])
    inputs = {f"{name}:0": name for name in example}
    outputs = dict(
        zip((x.name for x in function.outputs), sorted(function.structured_outputs), strict=True)
    )
    # `convert.from_function` would make inputs of captured constants, and its optimisers break
    # `individual_network`. A runtime has its own.
    frozen = tf2onnx.tf_loader.from_function(function, list(inputs), list(outputs))
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(frozen, name="")
        model = tf2onnx.tfonnx.process_tf_graph(
            graph,
            input_names=list(inputs),
            output_names=list(outputs),
            tensors_to_rename=inputs | outputs,
            opset=_ONNX_OPSET,
        ).make_model("pe-agents")
    session = onnxruntime.InferenceSession(content := model.SerializeToString())
    names = list(outputs.values())
    return content, lambda arrays: dict(zip(names, session.run(names, arrays), strict=True))


def _to_tflite(signature: Any, example: Arrays) -> Converted:
    """At the example's shapes: without them, set networks need operations that TFLite lacks."""
    function, owner = _traced(signature, example), tf.Module()
    owner.held = signature.variables  # With no owner, the file would have no signature.
    content = tf.lite.TFLiteConverter.from_concrete_functions([function], owner).convert()
    runner = tf.lite.Interpreter(model_content=content).get_signature_runner()
    return content, lambda arrays: runner(**arrays)


CONVERTERS = {"onnx": _to_onnx, "tflite": _to_tflite}


def write(
    export: Path, format: str, examples: Iterable[Arrays], first_action: int, output: Path
) -> None:
    """A file for each signature, once all play the examples as the SavedModel does."""
    model = files.load_saved_model(export)
    if "action" not in model.signatures["serving_default"].structured_outputs:
        raise ConfigError(f"only a Q-network can be written as {format}")
    contents, examples = {}, list(examples)
    for name, signature in model.signatures.items():
        path = output if name == "serving_default" else output.with_stem(f"{output.stem}.{name}")
        if path.exists():
            raise ConfigError(f"{path} exists already")
        inputs = list(_inputs(signature, examples))
        try:
            contents[path], play = CONVERTERS[format](signature, inputs[0])
            results = [play(arrays) for arrays in inputs]
        except ConfigError:
            raise
        except Exception as error:
            cause = one_line(error)[-300:]
            raise RunError(f"this policy cannot be written as {format}: {cause}") from error
        for arrays, result in zip(inputs, results, strict=True):
            expected = {key: x.numpy() for key, x in signature(**arrays).items()}
            if not agree(result, expected, first_action):
                raise RunError(f"as {format}, this policy would not play as its SavedModel does")
    with writing_to(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            with files.replacing(path) as partial:
                partial.write_bytes(content)


def agree(result: Arrays, expected: Arrays, first_action: int) -> bool:
    """For one state. A tie in one head may turn the vote to any head's favourite."""
    q_values = expected["q_values"]
    slack = _TOLERANCE * np.abs(q_values[np.isfinite(q_values)]).max(initial=0)
    found = result["q_values"]
    if found.shape != q_values.shape or not np.allclose(found, q_values, rtol=0, atol=slack):
        return False
    near_best = q_values >= q_values.max(axis=-1, keepdims=True) - 2 * slack
    has_tie = near_best.sum(axis=-1).max() > 1
    favourites = np.flatnonzero(near_best.any(axis=(0, 1))) + first_action
    action = result["action"].item()
    return bool(action == expected["action"] or (has_tie and action in favourites))


def _inputs(signature: Any, examples: Iterable[Arrays]) -> Iterator[Arrays]:
    specs = signature.structured_input_signature[1]
    for example in examples:
        yield {name: example[name].astype(x.dtype.as_numpy_dtype) for name, x in specs.items()}


def _traced(signature: Any, like: Mapping[str, Any]) -> Any:
    specs = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in like.items()}
    serve = tf.function(lambda **named: signature(**named), autograph=False)
    return serve.get_concrete_function(**specs)
