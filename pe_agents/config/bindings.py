"""What is done to gin's bindings between parsing them and building a run.

Gin has no public view of its names or of its bindings as values.
"""

import contextlib
import copy
import inspect
from collections.abc import Iterator
from typing import Any

import gin
from gin import config as gin_state

from pe_agents import annotations
from pe_agents.errors import ConfigError

_OURS = "pe_agents"
_STORES = ("_CONFIG", "_OPERATIVE_CONFIG", "_IMPORTS", "_SINGLETONS")


@contextlib.contextmanager
def set_aside() -> Iterator[None]:
    """Empties gin's configuration, and puts the caller's back afterwards."""
    saved = {name: copy.copy(getattr(gin_state, name)) for name in _STORES}
    was_locked = gin.config_is_locked()
    gin.clear_config()
    try:
        with gin.config_scope(None):
            yield
    finally:
        gin.clear_config()
        for name, content in saved.items():
            getattr(gin_state, name).update(content)
        gin_state._set_config_is_locked(was_locked)


def pool_reads(earlier: dict[Any, Any]) -> None:
    """Counts as read what earlier runs have read, and adds this one's reads to theirs."""
    for part, values in earlier.items():
        gin_state._OPERATIVE_CONFIG.setdefault(part, values)
    earlier.update(gin_state._OPERATIVE_CONFIG)


def known_names() -> list[str]:
    return [name.rpartition(".")[2] for name, _ in gin_state._REGISTRY.items()]


def our_name_for(part: object) -> str | None:
    return next((x.name for x in _registered_as(part) if x.module == _OURS), None)


def has_gin_name(part: object) -> bool:
    return bool(_registered_as(part))


def _registered_as(part: object) -> list[gin_state.Configurable]:
    return [x for _, x in gin_state._REGISTRY.items() if part is x.wrapped or part is x.wrapper]


def annotation(setting: str) -> Any:
    """Of a parameter of ours, such as "Schedule.batch_size"."""
    part, _, parameter = setting.rpartition(".")
    return annotations.of_parameters(gin_state._REGISTRY[f"{_OURS}.{part}"].wrapped)[parameter]


def require_annotated_types() -> None:
    """Of our parts. A user's own annotations may be looser than they say."""
    for (_, selector), values in gin_state._CONFIG.items():
        part = gin_state._REGISTRY[selector]
        expected = annotations.of_parameters(part.wrapped) if part.module == _OURS else {}
        for name in values.keys() & expected.keys():
            setting, bound = f"{part.name}.{name}", values[name]
            if _builds_one_of_ours(bound) and annotations.is_factory(expected[name]):
                raise ConfigError(f"{setting} needs @{bound.selector}, without parentheses")
            with contextlib.suppress(_IsComputed):
                annotations.require(setting, _value(bound), expected[name])


def bind_function_defaults() -> None:
    """Gin leaves a default that is a function out of a stored config, unless it is bound.

    One that has bindings stays as it is, since they would begin to apply to this use too.
    """
    configured = {selector for _, selector in gin_state._CONFIG}
    for selector, name, default in list(_function_defaults()):
        is_bound = name in gin_state._CONFIG.get(("", selector), {})
        if not is_bound and default.selector not in configured:
            spelling = gin_state._REGISTRY.minimal_selector(default.selector)
            gin.bind_parameter(("", selector, name), gin_state.parse_value(f"@{spelling}"))


def function_defaults() -> dict[str, str]:
    """As gin text, such as `{"Rules.acting": "@swarm_actions"}`."""
    return {
        f"{selector.rpartition('.')[2]}.{name}": f"@{default.name}"
        for selector, name, default in _function_defaults()
    }


def _function_defaults() -> Iterator[tuple[str, str, gin_state.Configurable]]:
    ours = [part for _, part in gin_state._REGISTRY.items() if part.module == _OURS]
    by_function = {inspect.unwrap(part.wrapped): part for part in ours}
    by_function |= {part.wrapper: part for part in ours}
    for part in ours:
        function = part.wrapped.__init__ if inspect.isclass(part.wrapped) else part.wrapped
        for name, parameter in inspect.signature(function).parameters.items():
            if callable(parameter.default) and inspect.unwrap(parameter.default) in by_function:
                yield part.selector, name, by_function[inspect.unwrap(parameter.default)]


def _builds_one_of_ours(bound: Any) -> bool:
    if not (isinstance(bound, gin_state.ConfigurableReference) and bound.evaluate):
        return False
    return bound.configurable.module == _OURS and inspect.isclass(bound.configurable.wrapped)


class _IsComputed(Exception):
    """A `@reference()` has no value until the run is built."""


def _value(bound: Any) -> Any:
    """What a part would be given."""
    if isinstance(bound, gin_state.ConfigurableReference):
        if not bound.evaluate:
            return bound.scoped_configurable_fn
        if bound.configurable.wrapped is not gin_state.macro:
            raise _IsComputed
        return _value(gin.query_parameter(f"{'/'.join(bound.scopes)}/gin.macro.value"))
    if isinstance(bound, dict):
        return {key: _value(item) for key, item in bound.items()}
    return type(bound)(map(_value, bound)) if isinstance(bound, list | tuple) else bound
