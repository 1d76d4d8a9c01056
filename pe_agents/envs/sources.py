"""The ways in which a user may give a Gymnasium environment, as one kind of factory."""

import functools
import io
import pickle
from collections.abc import Callable
from typing import Any, TypeAlias

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from pe_agents.envs.wrappers import layers
from pe_agents.errors import ConfigError, one_line

Source: TypeAlias = str | EnvSpec | gymnasium.Env | Callable[..., gymnasium.Env]

# An endless episode would keep one head acting, and an evaluation running, for ever.
DEFAULT_TIME_LIMIT = 10_000


def factory(source: Source, max_episode_steps: int | None = None) -> Callable[..., gymnasium.Env]:
    """It takes the environment's own arguments, and makes a new one with a time limit."""
    if isinstance(source, str | EnvSpec):
        spec = gymnasium.spec(source) if isinstance(source, str) else source
        limit = max_episode_steps or spec.max_episode_steps or DEFAULT_TIME_LIMIT
        return functools.partial(gymnasium.make, spec, limit, disable_env_checker=True)
    make_new = _always_new(source)

    def make(**kwargs: Any) -> gymnasium.Env:
        env = make_new(**kwargs)
        limits = [x for x in layers(env) if isinstance(x, TimeLimit)]
        for own in limits if max_episode_steps else ():
            own._max_episode_steps = max_episode_steps  # type: ignore[assignment]
        return env if limits else TimeLimit(env, max_episode_steps or DEFAULT_TIME_LIMIT)

    return make


def name_of(source: Any) -> str:
    """Of an environment, or of any other object."""
    if isinstance(source, str | EnvSpec):
        return source if isinstance(source, str) else source.id
    if isinstance(source, gymnasium.Env):
        return getattr(source.unwrapped.spec, "id", type(source.unwrapped).__name__)
    if isinstance(source, functools.partial):
        return name_of(source.keywords.get("id", source.func))  # As for `gymnasium.make`.
    return getattr(source, "__name__", type(source).__name__)


def copy_of(env: gymnasium.Env) -> gymnasium.Env:
    """Unlike `copy.deepcopy`, it leaves no closure that still looks at the original."""
    classes: list[type] = []

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            """Cloudpickle would define a notebook's classes again, with copies of its globals."""
            if not isinstance(value, type):
                return None
            classes.append(value)
            return len(classes) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> type:
            return classes[index]

    try:
        Pickler(buffer := io.BytesIO()).dump(env)
        return Unpickler(io.BytesIO(buffer.getvalue())).load()
    except Exception as error:
        raise ConfigError(
            f"this {name_of(env)} cannot be copied ({one_line(error)}): pass its class, or a "
            "function that makes a new one"
        ) from error


def _always_new(make: Any) -> Callable[..., gymnasium.Env]:
    """`lambda: env` would have all copies step the same environment."""
    is_shared: bool | None = False if isinstance(make, type) else None

    def make_new(**kwargs: Any) -> gymnasium.Env:
        nonlocal is_shared
        env = make(**kwargs) if callable(make) else make
        if not isinstance(env, gymnasium.Env):
            kind = f"{type(env).__module__}.{type(env).__name__}"
            raise ConfigError(f"an environment must be a gymnasium.Env, not a {kind}")
        if not callable(make) and kwargs:
            raise ConfigError(f"an instance takes no {min(kwargs)}: give that as you make it")
        if is_shared is None:
            second = make(**kwargs) if callable(make) else make
            if not (is_shared := second.unwrapped is env.unwrapped):
                second.close()
        return copy_of(env) if is_shared else env

    return make_new
