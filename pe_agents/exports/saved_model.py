"""The export: a SavedModel that needs only TensorFlow to load."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from pe_agents.agents.policies import Signatures
from pe_agents.assembly.agent import Agent
from pe_agents.errors import ConfigError
from pe_agents.runs import checksums, files

_PYTHON_OPS = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}


def write(agent: Agent, path: Path) -> None:
    """In float32, which is fast on any device."""
    algorithm, normalization = agent.in_float32(), agent.env.normalization
    signatures = agent.policy(agent.env, algorithm).signatures(agent.env.first_action)
    # Format 1 kept no statistics, and its exports take the normalised observation.
    if normalization is not None and normalization.is_last and normalization.known() is not None:
        signatures = {name: after(normalization, x) for name, x in signatures.items()}
    _save(agent.trained_state(algorithm), signatures, path)


def _save(state: Mapping[str, Any], signatures: Signatures, path: Path) -> None:
    # Only variables are attached: Keras' own layers would need Keras to load.
    root = tf.Module()
    for name, item in state.items():
        setattr(root, name, item)
    for signature in signatures.values():
        graph = signature.graph.as_graph_def()
        nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
        if _PYTHON_OPS & {node.op for node in nodes}:  # It would be saved, and then fail to run.
            raise ConfigError("an export cannot call Python, as tf.py_function does")
    with files.replacing(path) as partial:
        tf.saved_model.save(root, str(partial), signatures=signatures)
        checksums.record(partial)


def after(prepare: Callable[[tf.Tensor], tf.Tensor], signature: Any) -> Any:
    """The signature, with its `observation` passed through `prepare` first."""

    @tf.function(autograph=False)
    def serve(**named: tf.Tensor) -> dict[str, tf.Tensor]:
        return signature(**named | {"observation": prepare(named["observation"])})

    return serve.get_concrete_function(**signature.structured_input_signature[1])
