"""Refusing an overlay that would not do what its name says. This module loads no TensorFlow."""

from collections.abc import Sequence
from pathlib import Path

from pe_agents.config import gin_text
from pe_agents.errors import ConfigError

_IN_EVERY_WHOLE_CONFIG = "Experiment.optimizer"
_HEADS = "ensemble_dqn.num_heads"


def require_each_to_count(gin_files: Sequence[str]) -> None:
    """A later file may override some of an overlay, but not all, and not by being its config."""
    together = gin_text.bound_values(gin_files)
    for index, name in enumerate(gin_files[:-1]):
        if together == together | gin_text.bound_values([name]):
            continue
        if together == gin_text.bound_values([*gin_files[:index], *gin_files[index + 1 :]]):
            raise ConfigError(f"later files override all of {name}: put overlays last")
        so_far = gin_text.bound_values(gin_files[: index + 1])
        if (
            Path(name).parent.name == "agents"
            and _IN_EVERY_WHOLE_CONFIG in together.keys() - so_far
        ):
            raise ConfigError(f"the config after {name} undoes part of it: put overlays last")


def require_heads_for_ensembles(gin_files: Sequence[str], gin_params: Sequence[str]) -> None:
    """The overlays for several heads leave their number to the config before them."""
    has_one, inherited = False, None
    for passage in gin_text.passages(gin_files, gin_params):
        bound = gin_text.values_in(passage.text)
        if _HEADS in bound:
            has_one, inherited = bound[_HEADS] == 1, None
        elif passage.is_shipped and "Rules.acting" in bound:
            inherited = passage.source if has_one else None
    if inherited:
        raise ConfigError(
            f"{Path(inherited).name} is for several heads, but a file before it sets one, as "
            f"Double DQN has: also bind {_HEADS}"
        )
