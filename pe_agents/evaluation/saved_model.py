"""The export: a SavedModel that needs only TensorFlow to load."""

from pathlib import Path

import tensorflow as tf

from pe_agents.agents.factories import TrainedPolicy
from pe_agents.runs import files

WEIGHTS = Path("variables", "variables")  # A checkpoint inside every SavedModel.


def write(policy: TrainedPolicy, first_action: int, path: Path) -> None:
    # Only the weights are attached: Keras' own layers would need Keras to load.
    root = tf.Module()
    root.weights = list(policy.q_network.model.weights)
    with files.replacing(path) as partial:
        tf.saved_model.save(root, str(partial), signatures=policy.signatures(first_action))
