"""From an environment's id to the adapter that runs it."""

import importlib

import ale_py
import gymnasium

from pe_agents.envs.atari import Atari
from pe_agents.envs.gymnasium_adapter import Gymnasium
from pe_agents.envs.interface import Environment
from pe_agents.errors import ConfigError, one_line, suggestion

gymnasium.register_envs(ale_py)


def make(env_id: str, batch_size: int = 1) -> Environment:
    """Builds a Gymnasium id, such as `ALE/Pong-v5` or `my_module:MyEnv-v0`."""
    name = resolve(env_id)
    is_atari = str(gymnasium.spec(name).entry_point).startswith(f"{ale_py.__name__}.")
    return (Atari if is_atari else Gymnasium)(name, batch_size)


def resolve(env_id: str) -> str:
    """Imports the id's module, if it names one, and returns its registered name."""
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise ConfigError(f"cannot import {module} for {env_id}: {one_line(error)}") from error
    if name not in gymnasium.registry:
        own = "" if module else f" (one of your own is written my_module:{name})"
        raise ConfigError(f"unknown environment {name}{own}{suggestion(name, gymnasium.registry)}")
    return name
