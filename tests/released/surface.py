"""Lists the public interface. At a release: python -m tests.released.surface > surface.json"""

import importlib
import inspect
import json
import subprocess
import sys

import gin

import pe_agents
from launch.__main__ import COMMANDS
from tests import helpers

SUBPACKAGES = (
    "ab_tests",
    "agents",
    "bandits",
    "envs",
    "packing",
    "replay",
    "rules",
    "sweeps",
    "zoo",
)
PACKAGES = ("networks", "pe_agents", *(f"pe_agents.{name}" for name in SUBPACKAGES))
# Commands define flags of one name, so each needs them cleared before it is imported.
_LIST_FLAGS = """
import importlib, json, sys
from absl import flags
from launch import cli
shared, found = set(flags.FLAGS), {}
for command in sys.argv[1:]:
    sys.modules.pop("launch.table_flags", None)
    vars(sys.modules["launch"]).pop("table_flags", None)
    importlib.import_module(f"launch.{command}")
    own = sorted(set(flags.FLAGS) - shared)
    found[command] = " ".join(f"{name}={flags.FLAGS[name].default!r}" for name in [*own, "verbose"])
    for name in own:
        delattr(flags.FLAGS, name)
print(json.dumps(found))
"""


def parameters(function):
    """In order, with "*" before those that are only keywords, and with plain defaults."""
    words = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        default = parameter.default
        if default is not parameter.empty:
            is_plain = isinstance(default, int | float | str | tuple | None)
            name += "=" + (repr(default).replace(" ", "") if is_plain else "...")
        words.append(name)
    return " ".join(words)


def _is_ours(part):
    return getattr(part, "__module__", "").partition(".")[0] in ("networks", "pe_agents")


def python_names():
    """Each name, where it is exported and where it is defined, and its classes' own members."""
    found = {}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            part, path = getattr(package, name), f"{package.__name__}:{name}"
            found[path] = ""
            if not _is_ours(part):
                continue
            found[f"{part.__module__}:{name}"] = ""
            found[path] = signature_of(part)
            for base in filter(_is_ours, getattr(part, "__mro__", ())):
                for member in vars(base):
                    if not member.startswith("_") and not hasattr(tuple, member):
                        found[f"{path}.{member}"] = signature_of(getattr(part, member))
    return found


def signature_of(part):
    if inspect.isclass(part):
        return parameters(part.__new__ if issubclass(part, tuple) else part.__init__)
    return parameters(part) if callable(part) else ""


def gin_names():
    pe_agents.dry_run("bandit/vanilla.gin", "Evaluation.episodes = 1")  # Registers them.
    found = {}
    for name, entry in gin.config._REGISTRY.items():
        if name.startswith("pe_agents."):
            words = signature_of(entry.wrapped).split()
            hidden = {"self", "*", *(entry.denylist or ())}
            found[name] = " ".join(word for word in words if word.split("=")[0] not in hidden)
    return found


def flags():
    command = [sys.executable, "-c", _LIST_FLAGS, *COMMANDS]
    return json.loads(subprocess.check_output(command, cwd=helpers.ROOT))


if __name__ == "__main__":
    surface = {"python": python_names(), "gin": gin_names(), "flags": flags()}
    print(json.dumps(surface, indent=1, sort_keys=True))
