"""A `config.gin` that an earlier release stored, rewritten so that it means the same today."""

from collections.abc import Mapping

from pe_agents.runs.folder import FORMAT_VERSION

HEADER = f"# Format {FORMAT_VERSION} of pe-agents. Every setting that the run reads is here.\n\n"

# What a run had without asking, where that is no longer so. It keeps these when it resumes.
FORMER_DEFAULTS = {
    "Augmentation.square_images": False,
    "Experiment.action_masks": False,
    "Experiment.standardize": False,
    "Exploration.decay_steps": 10_000,
    "Gymnasium.raw_return": False,
    "Prioritization.anneal_steps": 100_000,
    "cnn_torso.leading_channels": 4,
    "cnn_torso.square_images": False,
    "set_network.square_images": False,
}


def is_outdated(text: str) -> bool:
    """Whether gin wrote it as the record of a run, in an earlier format."""
    return "# Parameters for Experiment:" in text and not is_current(text)


def is_current(text: str) -> bool:
    return HEADER.strip() in text


def upgraded(stored: Mapping[str, str]) -> dict[str, str]:
    """Both map a parameter's name to its value as gin text."""
    values = _former_defaults(stored) | dict(stored)
    if values.get("Rules.evaluation") == "@swarm_actions":  # It had no target network to cover.
        values["Rules.evaluation"] = "@greedy_actions"
    if values.get("Experiment.agent") == "@rollout_agent":  # Format 1 built a backup for it too.
        values = {name: x for name, x in values.items() if not name.startswith("SampledBackup.")}
    if values.get("Experiment.backup") == "@QuantileBackup":
        values = _with_quantiles_in_the_network(values)
    return values


def _former_defaults(stored: Mapping[str, str]) -> dict[str, str]:
    """Of the parts that a run has."""
    parts = {name.partition(".")[0] for name in stored}
    return {name: repr(x) for name, x in FORMER_DEFAULTS.items() if name.partition(".")[0] in parts}


def _with_quantiles_in_the_network(values: dict[str, str]) -> dict[str, str]:
    quantiles, network = values.pop("QuantileBackup.quantiles"), values["Experiment.network"]
    values = {name.replace("QuantileBackup.", "SampledBackup."): x for name, x in values.items()}
    values["Experiment.backup"] = "None"
    if network == "@multi_head_network":
        return values | {"multi_head_network.quantiles": quantiles}
    return values | {
        "Experiment.network": "@quantile_network",
        "quantile_network.network": network,
        "quantile_network.quantiles": quantiles,
    }
