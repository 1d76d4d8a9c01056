"""How this version reads earlier checkpoints. `config/upgrade.py` does so for their configs.

Format 1 saved whole objects, so its checkpoints name things by the attributes that led
to them. Later ones store each item under a name that its owner gives.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

_ONLINE_MODEL, _TARGET_MODEL = "driver/policy/q_network/model", "driver/policy/target_network/model"
# Where format 1 may hold each item that it did not name as format 2 does.
_FORMAT_1_PATHS = {
    "network": (_ONLINE_MODEL,),
    "algorithm/target_network": (_TARGET_MODEL,),
    "algorithm/optimizer": ("agent/optimizer", "agent/_optimizer"),
    "algorithm/updates": ("agent/_train_step_counter",),
    "algorithm/env_steps": ("driver/policy/env_steps",),
    "algorithm/policy_rng": ("driver/policy/rng",),
    "algorithm/agent_rng": ("agent/rng",),
    "algorithm/target_timer": ("agent/_update_target",),
    "algorithm/backup": ("agent/_backup",),
    "algorithm/acting_rule": ("driver/policy/_rule",),
    "algorithm/evaluation_rule": ("agent/_policy/rule",),
}
_TARGET_WEIGHTS = "algorithm/target_weights"


class ObjectGraph(Protocol):
    """A `tf.train.CheckpointView`. The root is node 0."""

    def children(self, node_id: int) -> dict[str, int]: ...


def locate(items: Mapping[str, Any], stored: ObjectGraph, format_version: int) -> dict[str, Any]:
    """The items that a checkpoint holds, by their paths in it."""
    if format_version == 1:
        items = dict(_in_format_1(items, stored))
    return {path: item for path, item in items.items() if _node(stored, path) is not None}


def _in_format_1(items: Mapping[str, Any], stored: ObjectGraph) -> Iterator[tuple[str, Any]]:
    for name, item in items.items():
        if name == _TARGET_WEIGHTS and "algorithm/target_network" in items:
            continue  # They come with it.
        if name == _TARGET_WEIGHTS:  # Each lies where its twin does in the online model.
            online = _paths_below(stored, _ONLINE_MODEL)
            for index, weight in enumerate(item):
                yield f"{_TARGET_MODEL}/{online[_node(stored, f'weights/{index}')]}", weight
        else:
            yield from ((path, item) for path in _FORMAT_1_PATHS.get(name, [name]))


def _node(stored: ObjectGraph, path: str) -> int | None:
    node: int | None = 0
    for name in path.split("/"):
        node = None if node is None else stored.children(node).get(name)
    return node


def _paths_below(stored: ObjectGraph, root: str) -> dict[int | None, str]:
    paths = {_node(stored, root): ""}
    for node in (waiting := list(paths)):
        for name, child in stored.children(node or 0).items():
            if child not in paths:
                paths[child] = f"{paths[node]}/{name}".lstrip("/")
                waiting.append(child)
    return paths
