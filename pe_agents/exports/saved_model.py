"""The export: a SavedModel that needs only TensorFlow to load."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from networks.sets.pairs import Pairs
from networks.torsos import bounds, is_categorical
from pe_agents.agents.policies import Signatures
from pe_agents.assembly.agent import Agent
from pe_agents.envs import Masked
from pe_agents.errors import ConfigError
from pe_agents.exports.description import Description
from pe_agents.runs import checksums, files
from pe_agents.runtime.actions import ActionLayout
from pe_agents.runtime.observations import Spec

_PYTHON_OPS = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}


def write(agent: Agent, path: Path) -> None:
    """In float32, which is fast on any device."""
    algorithm = agent.in_float32()
    signatures = agent.policy(agent.env, algorithm).signatures(agent.env.first_action)
    signatures = {name: _in_users_units(x, agent) for name, x in signatures.items()}
    save(agent.trained_state(algorithm), signatures, describe(agent), path)


def describe(agent: Agent) -> Description:
    env, seen = agent.env, agent.env.time_step_spec().observation
    seen = seen.observation if isinstance(seen, Masked) else seen
    space = env.observation_space
    if not isinstance(seen, Mapping):
        seen, space = {"observation": seen}, None if space is None else {"observation": space}
    specs = {name: _spec(x) if space is None else Spec.of(space[name]) for name, x in seen.items()}
    layers = agent.algorithm.network.submodules
    paddings = {getattr(layer, "padding_value", None) for layer in layers}
    layout = ActionLayout.of(env.action_spec())
    return Description(
        specs,
        np.asarray(env.first_action).tolist(),
        sorted(x for x in paddings if x is not None),
        choices=() if layout.is_single else layout.sizes.tolist(),
        pairs=next((list(x.set_names) for x in layers if isinstance(x, Pairs)), []),
    )


def _spec(spec: tf.TensorSpec) -> Spec:
    shape, dtype = tuple(spec.shape), np.dtype(spec.dtype.as_numpy_dtype)
    return Spec(shape, dtype, *bounds(spec), is_categorical(spec), f"{dtype}{shape}")


def save(
    state: Mapping[str, Any], signatures: Signatures, description: Description | None, path: Path
) -> None:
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
        if description:
            description.write(partial)
        checksums.record(partial)


def _in_users_units(signature: Any, agent: Agent) -> Any:
    """The signature, such that it takes raw observations and gives any Q-values unscaled."""
    learned, units = agent.env.normalization, agent.standardization
    normalize = learned if learned and learned.is_in_export() else None

    @tf.function(autograph=False)
    def serve(**named: tf.Tensor) -> dict[str, tf.Tensor]:
        if normalize:
            named["observation"] = normalize(named["observation"])
        outputs = signature(**named)
        if units and "q_values" in outputs:
            outputs["q_values"] = units.in_users_units(outputs["q_values"])
        return outputs

    inputs = signature.structured_input_signature[1].items()  # Their own names are in lower case.
    specs = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs}
    return serve.get_concrete_function(**specs) if normalize or units else signature
