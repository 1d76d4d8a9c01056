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
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise ConfigError(f"cannot import {module} for {env_id}: {one_line(error)}") from error
    if name not in gymnasium.registry:
        raise ConfigError(f"unknown environment {name}{suggestion(name, gymnasium.registry)}")
    is_atari = str(gymnasium.spec(name).entry_point).startswith(f"{ale_py.__name__}.")
    return (Atari if is_atari else Gymnasium)(name, batch_size)
