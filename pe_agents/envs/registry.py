"""From an environment's id to what runs it."""

import functools
import importlib
import inspect
import re
from collections.abc import Callable

import ale_py
import gymnasium

from pe_agents.annotations import require
from pe_agents.envs import deep_sea, minatar
from pe_agents.envs.atari import Atari
from pe_agents.envs.gymnasium_adapter import Gymnasium
from pe_agents.envs.interface import Environment
from pe_agents.errors import ConfigError, one_line, suggestion

gymnasium.register_envs(ale_py)


def make(env_id: str, batch_size: int = 1, seed: int = 0) -> Environment:
    """Builds `DeepSea-N`, or a Gymnasium id such as `ALE/Pong-v5` or `my_module:MyEnv-v0`.

    `seed` draws what stays fixed throughout a run, such as DeepSea's action map.
    """
    return resolve(env_id)(batch_size, seed)


def build(source: str | Callable[..., Environment], batch_size: int, seed: int) -> Environment:
    """From an id, or a factory that takes the other two as keywords."""
    if isinstance(source, str):
        return make(source, batch_size, seed)
    return source(batch_size=batch_size, seed=seed)


def resolve(env_id: str) -> Callable[[int, int], Environment]:
    """Checks an id, and returns its factory, which takes a batch size and a seed."""
    if size := re.fullmatch(r"DeepSea-([0-9]{1,9})", env_id):
        require("DeepSea's size", int(size[1]), deep_sea.Size)
        return functools.partial(deep_sea.DeepSea, int(size[1]))
    name = registered_name(env_id)
    return lambda batch_size, _: (Atari if _is_atari(name) else Gymnasium)(name, batch_size)


def is_built_in(env_id: str) -> bool:
    """Whether an id means the same in every process, whatever its user has registered."""
    if env_id.startswith(("DeepSea-", minatar.NAMESPACE)):
        return True
    name = registered_name(env_id)
    return _is_atari(name) or f'id="{name}"' in inspect.getsource(gymnasium.envs)


def _is_atari(name: str) -> bool:
    return str(gymnasium.spec(name).entry_point).startswith(f"{ale_py.__name__}.")


def import_module_of(env_id: str) -> None:
    if module := env_id.rpartition(":")[0]:
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:
            raise ConfigError(f"cannot import {module} for {env_id}: {one_line(error)}") from error


def registered_name(env_id: str) -> str:
    import_module_of(env_id)
    module, _, name = env_id.rpartition(":")
    if name.lower().startswith(minatar.NAMESPACE.lower()):
        minatar.register()
    if name not in gymnasium.registry:
        own = "" if module else f" (one of your own is written my_module:{name})"
        hint = suggestion(name, [*gymnasium.registry, "DeepSea-10"])
        raise ConfigError(f"unknown environment {name}{own}{hint}")
    return name
