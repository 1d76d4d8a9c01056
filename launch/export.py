"""Writes a run's weights as a SavedModel that loads with TensorFlow alone, as ONNX or as TFLite.

python -m launch.export --policy=runs/my_run --output=my_policy
python -m launch.export --policy=runs/my_run --output=my_policy.onnx
"""

from absl import flags

import pe_agents
from launch import cli

POLICY = flags.DEFINE_string("policy", None, "A run folder, or a name in the zoo.", required=True)
OUTPUT = flags.DEFINE_string(
    "output", None, "A new folder, or for the other formats a file.", required=True
)
FORMAT = flags.DEFINE_string("format", None, "saved_model, onnx or tflite. By default, by suffix.")
BEST = flags.DEFINE_bool("best", False, "The weights that evaluated best, not the last.")


def main() -> None:
    pe_agents.export(POLICY.value, OUTPUT.value, best=BEST.value, format=FORMAT.value)
    print(f"Export: {OUTPUT.value}")


if __name__ == "__main__":
    cli.run(main)
