"""The export: a SavedModel that needs only TensorFlow to load."""

from pathlib import Path

import tensorflow as tf

from pe_agents.agents import EvaluationPolicy
from pe_agents.training import files

WEIGHTS = Path("variables", "variables")  # A checkpoint inside every SavedModel.


def write(policy: EvaluationPolicy, first_action: int, path: Path) -> None:
    """Exports `policy`, for whatever shapes its Keras model takes."""
    model = policy.q_network.model
    is_dict = isinstance(model.input, dict)
    inputs = model.input if is_dict else {"observation": model.input}
    specs = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()}

    @tf.function(autograph=False)
    def serve(**named: tf.Tensor) -> dict[str, tf.Tensor]:
        action, q_values = policy.decide(named if is_dict else named["observation"])
        return {"action": action + first_action, "q_values": q_values}

    # Only the weights are attached: Keras' own layers would need Keras to load.
    root = tf.Module()
    root.weights = list(model.weights)
    with files.replacing(path) as partial:
        tf.saved_model.save(root, str(partial), signatures=serve.get_concrete_function(**specs))
