"""The export: a SavedModel that needs only TensorFlow to load."""

from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from pe_agents.agents.policies import Signatures
from pe_agents.runs import files

WEIGHTS = Path("variables", "variables")  # A checkpoint inside every SavedModel.


def write(weights: Sequence[tf.Variable], signatures: Signatures, path: Path) -> None:
    # Only the weights are attached: Keras' own layers would need Keras to load.
    root = tf.Module()
    root.weights = list(weights)
    with files.replacing(path) as partial:
        tf.saved_model.save(root, str(partial), signatures=signatures)
