"""Any form of an environment, as bindings."""

import functools
from typing import Any

import gymnasium

from pe_agents.config import bindings, objects
from pe_agents.envs import Environment, registry, sources
from pe_agents.errors import ConfigError

name_of = sources.name_of


def as_bindings(env: Any) -> list[str]:
    if isinstance(env, Environment):
        raise ConfigError(
            f"a run builds its own {type(env).__name__}: pass the class, or a functools.partial"
        )
    if registry.is_built_in(env) if isinstance(env, str) else _is_one_of_ours(env):
        values = {"Experiment.environment": env}
        return objects.as_bindings(values, dict.fromkeys(values, "env"))
    values = {"Experiment.environment": "@Gymnasium", "Gymnasium.env": as_source(env)}
    lines = objects.as_bindings(values)
    module, _, name = env.rpartition(":") if isinstance(env, str) else ("", "", "")
    if module and bindings.has_gin_name(gymnasium.spec(name).entry_point):
        lines.insert(0, f"import {module}")  # The stored config will have its bindings.
    return lines


def as_source(env: Any) -> sources.Source:
    """An id becomes an object too, whose checksum covers the code that is registered under it."""
    if isinstance(env, gymnasium.Env):
        return sources.copy_of(env)  # Its owner may go on using it.
    if isinstance(env, str):
        spec = gymnasium.spec(registry.registered_name(env))
        by_module = functools.partial(gymnasium.make, id=env, disable_env_checker=True)
        return by_module if ":" in env else spec
    if not callable(env):
        raise ConfigError(
            "env must be a gymnasium.Env, its class, its id or a function that makes one, "
            f"not a {type(env).__name__}"
        )
    return env


def _is_one_of_ours(env: Any) -> bool:
    kind = env.func if isinstance(env, functools.partial) else env
    return isinstance(kind, type) and issubclass(kind, Environment)
