"""Gymnasium's spaces as TF-Agents specs."""

import keyword
import re

import numpy as np
from gymnasium import spaces
from tf_agents.specs import tensor_spec
from tf_agents.typing import types

from pe_agents.errors import ConfigError

_INPUT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_RESERVED = {"self", *keyword.kwlist}


def action_spec(space: spaces.Space, env_id: str) -> types.BoundedTensorSpec:
    if not isinstance(space, spaces.Discrete):
        kind = "continuous actions" if isinstance(space, spaces.Box) else "the action space"
        raise ConfigError(f"{env_id} has {kind} {space}, but DQN needs Discrete actions")
    return tensor_spec.BoundedTensorSpec([], np.int64, 0, space.n.item() - 1, "action")


def observation_spec(space: spaces.Space, env_id: str) -> types.NestedTensorSpec:
    if not isinstance(space, spaces.Dict):
        return _array_spec(space, "observation", env_id)
    for key in space:
        if not isinstance(key, str) or not _INPUT_NAME.fullmatch(key) or key in _RESERVED:
            raise ConfigError(
                f"{env_id} has the observation key {key!r}, which cannot name an export's "
                "input: use letters, digits and underscores, starting with a letter, "
                'and neither "self" nor a Python keyword'
            )
    return {key: _array_spec(entry, key, env_id) for key, entry in space.items()}


def _array_spec(space: spaces.Space, name: str, env_id: str) -> types.BoundedTensorSpec:
    match space:
        case spaces.Discrete():
            last = space.start.item() + space.n.item() - 1
            return tensor_spec.BoundedTensorSpec([], np.int64, space.start, last, name)
        case spaces.MultiBinary():
            return tensor_spec.BoundedTensorSpec(space.shape, np.uint8, 0, 1, name)
        case spaces.Box():
            # Bytes stay bytes, so that images are small in the replay.
            dtype = np.uint8 if space.dtype in (np.uint8, np.bool_) else np.float32
            with np.errstate(over="ignore"):
                low, high = (_squeezed(bound.astype(dtype)) for bound in (space.low, space.high))
            return tensor_spec.BoundedTensorSpec(space.shape, dtype, low, high, name)
    raise ConfigError(
        f"{env_id} observes a {type(space).__name__}; supported are Box, Discrete, MultiBinary "
        'and a flat Dict of them. Try --gin_param="Gymnasium.wrappers=[@FlattenObservation]"'
    )


def _squeezed(bound: np.ndarray) -> np.ndarray:
    """One number, if all entries share it."""
    return bound.flat[0] if np.all(bound == bound.flat[0]) else bound
