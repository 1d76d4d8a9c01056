"""The flag with which commands name a user's own baselines."""

from absl import flags

BASELINES = flags.DEFINE_multi_string(
    "baseline", [], "A function from an observation to an action: [NAME=]module.function."
)
