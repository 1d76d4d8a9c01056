"""A run's `config.gin`: whether it is whole, and what it meant when it was written."""

from collections.abc import Mapping
from typing import Any

from pe_agents.config import gin_text
from pe_agents.config.request import FREE_TO_CHANGE, digest
from pe_agents.errors import ConfigError
from pe_agents.runs import migrations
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
    return text


def bound_values(folder: RunFolder) -> dict[str, Any]:
    return gin_text.values_in(read(folder))


def environment_settings(folder: RunFolder) -> dict[str, Any]:
    """What its environment was built with, by gin name, with any macro looked up."""
    bound = bound_values(folder)
    values = {name: bound[name] for name in folder.read_summary().get("environment_settings", ())}
    macros = {name: x for name, x in values.items() if isinstance(x, gin_text.Reference)}
    return values | {name: bound[x[1:]] for name, x in macros.items() if x.startswith("%")}


def former_bindings(folder: RunFolder, asked: Mapping[str, Any]) -> list[str]:
    """What makes this version build the folder's own agent, except where `asked` binds another."""
    bound = bound_values(folder)
    return [
        f"{name} = {text}"
        for name, text in migrations.former_values(bound).items()
        if name not in asked or repr(asked[name]) in (text, repr(bound.get(name)))
    ]
