"""Exports for runtimes other than TensorFlow's: ONNX and TFLite, made from the SavedModel."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from pe_agents.errors import ConfigError, Error, RunError, one_line, writing_to
from pe_agents.exports import checking
from pe_agents.exports.loading import MAIN, Arrays, Export
from pe_agents.runs import files
from pe_agents.runtime import terminal

Converted = tuple[bytes, Callable[[Arrays], Arrays]]  # A file, and its own runtime playing it.

_ONNX_OPSET = 17


def _to_onnx(export: Export) -> Converted:
    try:
        import onnxruntime
        import tf2onnx
    except ImportError as missing:
        raise ConfigError(
            f"{missing.name} is not installed: install pe-agents' onnx extra"
        ) from missing

    function = _frozen(export.signatures[MAIN], export.inputs())
    inputs, outputs = _tensor_names(function)
    names = {name: name for name in inputs}
    for name in inputs.keys() & outputs.keys():  # In ONNX, they cannot share a name.
        while names[name] in inputs:
            names[name] = f"observation_{names[name]}"
    renamed = {inputs[name]: names[name] for name in inputs} | {x: y for y, x in outputs.items()}
    # `convert.from_function` would make inputs of captured constants, and its optimisers break
    # `individual_network`. A runtime has its own.
    ends = list(inputs.values()), list(outputs.values())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf2onnx.tf_loader.from_function(function, *ends), name="")
        model = tf2onnx.tfonnx.process_tf_graph(
            graph,
            input_names=ends[0],
            output_names=ends[1],
            tensors_to_rename=renamed,
            custom_rewriter=[_keep_selections],
            opset=_ONNX_OPSET,
        ).make_model("pe-agents")
    session = onnxruntime.InferenceSession(content := model.SerializeToString())

    def play(arrays: Arrays) -> Arrays:
        results = session.run(list(outputs), {names[name]: x for name, x in arrays.items()})
        return dict(zip(outputs, results, strict=True))

    return content, play


def _keep_selections(graph: Any, nodes: list[Any]) -> list[Any]:
    """tf2onnx would make `tf.where` a sum of products, and a masked action's −inf × 0 is NaN."""
    for node in nodes:
        is_float = node.output and graph.get_dtype(node.output[0]) == 1  # onnx.TensorProto.FLOAT
        if node.type in ("Select", "SelectV2") and is_float:
            node.set_attr("handles_nan", True)
    return nodes


def _to_tflite(export: Export) -> Converted:
    """For one state, of the trained size: otherwise set networks need what TFLite lacks."""
    if not export.description and any(None in spec.shape for spec in export.specs.values()):
        raise ConfigError("TFLite needs the sets' sizes, and so this older run's environment")
    state = {name: x[:1] for name, x in next(checking.draws(export, any_size=False)).items()}
    function = _frozen(export.signatures[MAIN], state)
    # With no owner, the file would have no signature.
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    converter.canonicalizing_inf_as_min_max_float = False  # A masked action's value is −inf.
    content = converter.convert()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"(?s).*tf\.lite\.Interpreter is deprecated")
        runner = tf.lite.Interpreter(model_content=content).get_signature_runner()

    def play(arrays: Arrays) -> Arrays:
        states = zip(*(x[:, None] for x in arrays.values()), strict=True)
        results = [runner(**dict(zip(arrays, state, strict=True))) for state in states]
        return {name: np.concatenate([x[name] for x in results]) for name in results[0]}

    return content, play


CONVERTERS = {"onnx": _to_onnx, "tflite": _to_tflite}


def write(export: Export, format: str, output: Path) -> None:
    """Only a file that plays as the SavedModel does."""
    if not export.picks_actions:
        raise ConfigError(f"only a policy that picks actions can be written as {format}")
    try:
        with terminal.silence_native_code():  # TFLite's converter lists every operation.
            content, play = CONVERTERS[format](export)
        is_alike = checking.plays_alike(export, play, any_size=format == "onnx")
    except Error:
        raise
    except Exception as error:
        cause = one_line(error)[-300:]
        raise RunError(f"this policy cannot be written as {format}: {cause}") from error
    if not is_alike:
        raise RunError(f"as {format}, this policy would not play as its SavedModel does")
    with writing_to(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(output) as partial:
            partial.write_bytes(content)


def _frozen(signature: Any, like: Mapping[str, Any]) -> Any:
    """For inputs like these, with constants for weights, in operations that converters know."""
    specs = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in like.items()}
    traced = tf.function(lambda **named: signature(**named), autograph=False)
    function = traced.get_concrete_function(**specs)
    inputs, outputs = _tensor_names(function)
    frozen = convert_variables_to_constants_v2(function, False, aggressive_inlining=True)
    graph = frozen.graph.as_graph_def()
    for node in list(graph.node):
        if node.op == "PadV2" and node.attr["T"].type == tf.bool:
            _pad_in_floats(graph, node)

    @tf.function(autograph=False)
    def serve(**named: tf.Tensor) -> dict[str, tf.Tensor]:
        given = {inputs[name]: x for name, x in named.items()}
        results = tf.import_graph_def(graph, given, list(outputs.values()))
        return dict(zip(outputs, results, strict=True))

    return serve.get_concrete_function(**specs)


def _pad_in_floats(graph: Any, node: Any) -> None:
    """Neither converter pads booleans."""

    def cast(name: str, tensor: str, source: tf.DType, target: tf.DType) -> str:
        added = graph.node.add(name=name, op="Cast", input=[tensor])
        added.attr["SrcT"].type = source.as_datatype_enum
        added.attr["DstT"].type = target.as_datatype_enum
        return name

    for index in (0, 2):  # The tensor, and the value to pad with.
        node.input[index] = cast(f"{node.name}/{index}", node.input[index], tf.bool, tf.float32)
    node.attr["T"].type = tf.float32.as_datatype_enum
    name, node.name = node.name, f"{node.name}/floats"
    cast(name, node.name, tf.float32, tf.bool)


def _tensor_names(function: Any) -> tuple[dict[str, str], dict[str, str]]:
    """What its graph calls each input, and each output."""
    inputs, outputs = sorted(function.structured_input_signature[1]), function.structured_outputs
    return (
        {name: x.name for name, x in zip(inputs, function.inputs, strict=False)},
        {name: x.name for name, x in zip(sorted(outputs), function.outputs, strict=True)},
    )
