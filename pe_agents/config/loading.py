"""Gin's global configuration: loading it, and finding bindings that are unread or changed."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import gin

from pe_agents.config import bindings, gin_text, upgrade
from pe_agents.config.gin_text import Key, Reference, bindings_in
from pe_agents.envs.registry import import_module_of
from pe_agents.errors import ConfigError, one_line, suggestion


@contextlib.contextmanager
def loaded(
    gin_files: Sequence[str | Path], gin_params: Sequence[str], defaults: Sequence[str] = ()
) -> Iterator[None]:
    """Makes `defaults`, the files and the bindings gin's whole configuration, until the block ends.

    `registry.load` must have made the names known.
    """
    with bindings.set_aside():
        bound = gin_text.bound_values(gin_files, gin_params)
        for name in ("Experiment.environment", "Evaluation.environment"):
            if type(bound.get(name)) is str:  # Its module may have gin names of its own.
                import_module_of(bound[name])
        gin.parse_config(defaults)
        for passage in gin_text.passages(gin_files, gin_params):
            with gin_text.explaining_errors(passage.source):
                _parse(passage.text)
        with as_config_errors():
            bindings.bind_function_defaults()
            gin.finalize()
            bindings.require_annotated_types()
        with gin.unlock_config():  # So may a module that is imported later.
            yield


@contextlib.contextmanager
def as_config_errors() -> Iterator[None]:
    """While a run is being put together, whatever fails is a fault of its config."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise ConfigError(one_line(error)) from error


def operative_config() -> str:
    """What has been read so far, as a gin file."""
    return upgrade.HEADER + gin.operative_config_str()


def require_all_read(
    gin_files: Sequence[str | Path], gin_params: Sequence[str], idle: Collection[str] = ()
) -> None:
    """Refuses a user's binding that nothing has read, or that is read but `idle`.

    Shipped files are exempt, since an overlay may replace the part that they configure. A stored
    config lists the idle settings too.
    """
    read = bindings_in(gin.operative_config_str())
    for passage in gin_text.passages(gin_files, gin_params):
        for key in () if passage.is_shipped else bindings_in(passage.text):
            if str(key) in idle and not upgrade.is_current(passage.text):
                raise ConfigError(f"{key} would have no effect on this run: leave it out")
            if not any(_applies_to(key, other) for other in read):
                cause = f"the scope {key.scope}" if key.scope else "its name"
                raise ConfigError(
                    f"nothing in this run reads {key}: check {cause}, and that a binding "
                    f"refers to @{key.configurable}"
                    if key.parameter
                    else f"nothing in this run reads {key}: a binding looks like Name.{key} = ..."
                )


@contextlib.contextmanager
def recording_reads() -> Iterator[dict[str, str]]:
    """Yields a dict that ends up with the parameters first read within the block."""
    before, read = bindings_in(gin.operative_config_str()), dict[str, str]()
    yield read
    after = bindings_in(gin.operative_config_str())
    read |= {str(key): repr(_plain(value)) for key, value in after.items() if key not in before}


def differences(stored: str) -> dict[str, tuple[Any, Any]]:
    """The parameters whose values differ between an operative config and the current one."""
    then, now = bindings_in(stored), bindings_in(gin.operative_config_str())
    bound, defaults = bindings_in(gin.config_str()), bindings.function_defaults()
    # A default that the stored config lacks belongs to a parameter added since.
    chosen = (key for key in now if key in bound and now[key] != defaults.get(str(key), ...))
    unset = Reference("unset")
    pairs = {str(key): (then.get(key, unset), now.get(key, unset)) for key in (*then, *chosen)}
    return {name: pair for name, pair in pairs.items() if _plain(pair[0]) != _plain(pair[1])}


def _plain(value: Any) -> Any:
    """A value without the spelling that means nothing: tuple or list, a reference's module."""
    if isinstance(value, Reference):
        return Reference(re.sub(r"(\w+\.)+", "", value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _applies_to(bound: Key, read: Key) -> bool:
    in_scope = not bound.scope or f"{read.scope}/".startswith(f"{bound.scope}/")
    return in_scope and bound[1:] == read[1:]


def _parse(text: str) -> None:
    try:
        gin.parse_config(text)
    except ValueError as error:
        unknown = re.search(r"No configurable matching (?:reference )?'@?([^'(]+)", str(error))
        if unknown is None:
            raise
        hint = suggestion(unknown[1], bindings.known_names())
        raise ConfigError(f"gin knows no name {unknown[1]}{hint}") from error
