"""Gymnasium's spaces as TF-Agents specs."""

import keyword
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium import spaces
from tf_agents.specs import tensor_spec
from tf_agents.typing import types

from networks.torsos import bounds, is_categorical
from pe_agents import limits
from pe_agents.annotations import Range, require
from pe_agents.errors import ConfigError
from pe_agents.runtime.actions import ActionLayout

_Actions = Annotated[int, Range(1, limits.ACTIONS)]
_Categories = Annotated[int, Range(1, limits.CATEGORIES)]
_INPUT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_RESERVED = {"self", *keyword.kwlist}
_LEVELS = 1_000  # The fewest values that float32 must have between an entry's bounds.


class CategoriesSpec(tensor_spec.BoundedTensorSpec):
    """Integers that each name a category, and are no amounts."""

    is_categorical = True


def with_flat_entries(env: gymnasium.Env, env_id: str) -> gymnasium.Env:
    """Makes a `Tuple` or a nested `Dict` a flat `Dict`, with keys such as `observation_0`."""
    space = env.observation_space
    entries = list(_entries(space, space))
    for path, entry in entries:  # A vector environment would fail on it less clearly.
        _require_supported(entry, path, env_id)
    if not isinstance(space, spaces.Tuple) and all(len(path) <= 1 for path, _ in entries):
        return env
    root = ("observation",) * isinstance(space, spaces.Tuple)
    names = ["_".join(map(str, root + path)) for path, _ in entries]
    if len(set(names)) < len(names):
        raise ConfigError(f"two of {env_id}'s observation entries would share a name: {names}")

    def flat(nested: Any) -> dict[str, Any]:
        return dict(zip(names, (x for _, x in _entries(space, nested)), strict=True))

    return gymnasium.wrappers.TransformObservation(env, flat, spaces.Dict(flat(space)))


def _entries(space: Any, value: Any, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """The parts of an observation, or of its space, each with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _entries(part, value[key], (*path, key))
    else:
        yield path, value


def _require_supported(space: spaces.Space, path: tuple, env_id: str) -> None:
    if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiBinary | spaces.MultiDiscrete):
        return
    entry = f" in the entry {path[0]!r}" if path else ""
    advice = "turn it into numbers with one of Gymnasium.wrappers"
    if path:
        advice = f'drop it with --gin_param="Gymnasium.drop_entries=[{path[0]!r}]"'
    raise ConfigError(
        f"{env_id} observes a {type(space).__name__}{entry}, which no network here reads: {advice}"
    )


def without_entries(env: gymnasium.Env, dropped: Sequence[str | int]) -> gymnasium.Env:
    if not dropped:
        return env
    space = env.observation_space
    keys = list(dict.fromkeys(path[0] for path, _ in _entries(space, space) if path))
    if isinstance(dropped, str) or not set(dropped) < set(keys):
        raise ConfigError(f"Gymnasium.drop_entries must list some of {keys}, not {dropped!r}")
    return gymnasium.wrappers.FilterObservation(env, [key for key in keys if key not in dropped])


def action_spec(space: spaces.Space, env_id: str) -> types.BoundedTensorSpec:
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        kind = "continuous actions" if isinstance(space, spaces.Box) else "the action space"
        raise ConfigError(
            f"{env_id} has {kind} {space}, but it needs Discrete, MultiDiscrete or MultiBinary ones"
        )
    layout = ActionLayout.of(space)
    require(f"{env_id}'s number of actions", layout.width, _Actions)
    highest = _squeezed(layout.sizes - 1)
    return tensor_spec.BoundedTensorSpec(space.shape, np.int64, 0, highest, "action")


def first_action(space: spaces.Space) -> int | np.ndarray:
    """What it calls option 0: one number, if that is the same in all its choices."""
    first = _squeezed(np.asarray(getattr(space, "start", 0), np.int64))
    return first if np.ndim(first) else int(first)


def observation_spec(space: spaces.Space, env_id: str) -> types.NestedTensorSpec:
    if not isinstance(space, spaces.Dict):
        return _array_spec(space, "observation")
    for key in space:
        if not isinstance(key, str) or not _INPUT_NAME.fullmatch(key) or key in _RESERVED:
            raise ConfigError(
                f"{env_id} has the observation key {key!r}, which cannot name an export's "
                "input: use letters, digits and underscores, starting with a letter, "
                'and neither "self" nor a Python keyword'
            )
    return {key: _array_spec(entry, key) for key, entry in space.items()}


def require_batch(name: str, size: int, observation_spec: types.NestedTensorSpec) -> None:
    """Refuses so many observations together, before they take memory. One-hots count in full."""
    numbers = 0
    for spec in tf.nest.flatten(observation_spec):
        low, high = bounds(spec)
        width = int(np.max(high - low)) + 1 if is_categorical(spec) else 1
        numbers += spec.shape.num_elements() * width
    if size * numbers > limits.BATCH_NUMBERS:
        raise ConfigError(
            f"{name} is {size:,}, and so many observations hold {size * numbers:,} numbers: "
            f"the limit is {limits.BATCH_NUMBERS:,}"
        )


def _array_spec(space: spaces.Space, name: str) -> types.BoundedTensorSpec:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        most = np.max(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        require(f"the number of categories of {name!r}", most.item(), _Categories)
    match space:
        case spaces.Discrete():
            last = space.start.item() + space.n.item() - 1
            return tensor_spec.BoundedTensorSpec([], np.int64, space.start, last, name)
        case spaces.MultiDiscrete():
            last = space.start + space.nvec - 1
            return CategoriesSpec(space.shape, np.int64, space.start, last, name)
        case spaces.MultiBinary():
            return tensor_spec.BoundedTensorSpec(space.shape, np.uint8, 0, 1, name)
        case spaces.Box():
            _require_float32_to_resolve(space, name)
            # Bytes stay bytes, so that images are small in the replay.
            dtype = np.uint8 if space.dtype in (np.uint8, np.bool_) else np.float32
            with np.errstate(over="ignore"):
                low, high = (_squeezed(bound.astype(dtype)) for bound in (space.low, space.high))
            return tensor_spec.BoundedTensorSpec(space.shape, dtype, low, high, name)
    raise TypeError(f"{space} has no spec")


def _require_float32_to_resolve(space: spaces.Box, name: str) -> None:
    if np.can_cast(space.dtype, np.float32):
        return
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        gap = np.spacing(np.float32(np.maximum(np.abs(low), np.abs(high))))
        is_coarse = (low < high) & (gap > (high - low) / _LEVELS)
    if np.any(is_coarse & ((gap > 1) | (space.low.dtype.kind == "f"))):
        raise ConfigError(
            f"{name!r} is a {space}, whose values float32 cannot tell apart so far from 0: "
            "subtract an offset, as the wrapper gymnasium.wrappers.RescaleObservation does"
        )


def _squeezed(bound: np.ndarray) -> np.ndarray:
    """One number, if all entries share it."""
    return bound.flat[0] if np.all(bound == bound.flat[0]) else bound
