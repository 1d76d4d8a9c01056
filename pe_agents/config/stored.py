"""A run's `config.gin`: whether it is whole, and what it meant when it was written."""

from typing import Any

from pe_agents.config import gin_text, upgrade
from pe_agents.config.request import FREE_TO_CHANGE, digest
from pe_agents.errors import ConfigError
from pe_agents.runs.folder import RunFolder


def checksum(text: str) -> str:
    """Of the bindings alone, so that an editor's line ends do not count."""
    fixed = [pair for pair in gin_text.values_in(text).items() if pair[0] not in FREE_TO_CHANGE]
    return digest(repr(sorted(map(repr, fixed))), length=16)


def read(folder: RunFolder) -> str:
    """A config that is cut short would leave the rest to the defaults in silence."""
    text = gin_text.read(folder.config)
    with gin_text.explaining_errors(str(folder.config)):
        found = checksum(text)
    if folder.read_summary().get("config_checksum", found) != found:
        raise ConfigError(
            f"{folder.config} is not as its run wrote it: restore it or, if you changed it on "
            'purpose, remove "config_checksum" from summary.json'
        )
    return gin_text.up_to_date(text, str(folder.config))


def bound_values(folder: RunFolder) -> dict[str, Any]:
    return gin_text.values_in(read(folder))


def environment_settings(folder: RunFolder) -> dict[str, Any]:
    """What its environment was built with, by gin name, with any macro looked up."""
    bound = bound_values(folder)
    values = {name: bound[name] for name in folder.read_summary().get("environment_settings", ())}
    macros = {name: x for name, x in values.items() if isinstance(x, gin_text.Reference)}
    return values | {name: bound[x[1:]] for name, x in macros.items() if x.startswith("%")}


def former_defaults(folder: RunFolder) -> list[str]:
    """Bindings for the defaults that it began with, which a command need not name to resume it."""
    bound = bound_values(folder)
    return [f"{k} = {x!r}" for k, x in upgrade.FORMER_DEFAULTS.items() if bound.get(k, ...) == x]
