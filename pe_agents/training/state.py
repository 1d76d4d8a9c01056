"""A run's variables on disk, each item under an explicit name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from pe_agents.agents.algorithm import hidden_state
from pe_agents.runs import migrations
from pe_agents.training.trainer import Trainer


def items(trainer: Trainer) -> dict[str, Any]:
    """By path. An export holds the `trained_state` too, so either can be evaluated."""
    owners = {"algorithm": trainer.algorithm.state(), "driver": trainer.driver.state()}
    named = {f"{owner}/{name}": x for owner, state in owners.items() for name, x in state.items()}
    if trainer.env.reward_statistics is not None:
        named["reward_statistics"] = trainer.env.reward_statistics.statistics
    network = trainer.algorithm.network
    return {**trainer.agent.trained_state(), **hidden_state("network", network), **named}


def write(trainer: Trainer, prefix: Path) -> None:
    _checkpoint(items(trainer)).write(str(prefix))


def read(trainer: Trainer, prefix: Path, format_version: int) -> None:
    """An item that is newer than the checkpoint keeps its value."""
    stored = tf.train.CheckpointView(str(prefix))
    status = _checkpoint(migrations.locate(items(trainer), stored, format_version)).read(
        str(prefix)
    )
    status.expect_partial().assert_existing_objects_matched()
    if format_version > 1:  # Format 1 saved whole objects, of which only parts are read.
        status.assert_consumed()


def _checkpoint(items: Mapping[str, Any]) -> tf.train.Checkpoint:
    tree: dict[str, Any] = {}
    for path, item in items.items():
        *parents, name = path.split("/")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = item
    return tf.train.Checkpoint(**tree)
