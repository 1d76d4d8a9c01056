"""The flag with which commands name a user's own baselines."""

from absl import flags

_BASELINES = flags.DEFINE_multi_string(
    "baseline", [], "A function from an observation to an action: [NAME=]module.function."
)


def baselines() -> dict[str, str]:
    named = (text.rpartition("=") for text in _BASELINES.value)
    return {name or path.rpartition(".")[2]: path for name, _, path in named}
