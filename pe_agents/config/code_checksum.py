"""A checksum of a user's object, which changes with its code and with every value that it reads.

A pickle would not do: it refers to code by name, and its bytes depend on which objects are shared.
"""

import contextlib
import functools
import hashlib
import importlib
import inspect
import os
import pkgutil
import re
import site
import sys
import sysconfig
import types
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from pe_agents.runs import checksums

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_PYTHON = sys.implementation.cache_tag
_OURS = ("networks", "pe_agents")
# What Python and Gymnasium add to an object as it is used.
_INCIDENTAL = {
    "_np_random",
    "_np_random_seed",
    "low_repr",
    "high_repr",
    "autoreset_mode",
    "_abc_impl",
}


def of(value: object) -> str:
    try:
        digest = _Walk().digest(value).hex()
    except RecursionError:  # What cannot be compared counts as changed.
        digest = uuid.uuid4().hex
    return f"{digest[:12]}-{_PYTHON}"


def is_from_another_python(checksum: str) -> bool:
    """Each version compiles the same code differently."""
    return checksum.partition("-")[2] not in ("", _PYTHON)


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[object, bytes]] = {}  # Each is kept alive, and so is its id.

    def digest(self, value: Any) -> bytes:
        if value is None or type(value) in (bool, int, float, complex):
            return hashlib.sha256(repr(value).encode()).digest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"a cycle"
            total = hashlib.sha256(type(value).__name__.encode())
            for part in self._parts(value):
                total.update(part if type(part) is bytes else self.digest(part))
            self._seen[id(value)] = value, total.digest()
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Iterator[Any]:
        match value:
            case bytes():
                yield value
            case str() | Path():
                yield from (ascii(value).encode(), _named_by(str(value)))
            case set() | frozenset():
                yield from sorted(map(self.digest, value))
            case list() | tuple():
                yield from (type(value), *value)
            case dict() | types.MappingProxyType():
                yield from (x for x in value.items() if x[0] not in _INCIDENTAL)
            case np.ndarray() if not value.dtype.hasobject:
                yield from (value.shape, str(value.dtype), value.tobytes())
            case types.ModuleType():
                yield value.__name__
            case types.CodeType():  # Without its line numbers, so comments change nothing.
                yield from (value.co_code, value.co_consts, " ".join(value.co_names).encode())
            case types.FunctionType():
                yield from _parts_of_function(value)
            case type():
                yield from _parts_of_class(value)
            case property():
                yield from (value.fget, value.fset)
            case functools.cached_property():
                yield value.func
            case types.MethodType():
                yield from (value.__func__, value.__self__)
            case EnvSpec():
                yield from (value.entry_point, _entry_point(value), value.kwargs)
                yield from (value.max_episode_steps, value.additional_wrappers)
            case _:
                yield from (type(value), _state(value))


def _parts_of_function(function: types.FunctionType) -> Iterator[Any]:
    yield function.__qualname__
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is still empty.
            yield cell.cell_contents if _is_users(function) else _code_in(cell.cell_contents)
    if _is_users(function):
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        names = sorted({x for x in _names_in(function.__code__) if not x.startswith("__")})
        imported = {x: sys.modules[x] for x in names if x in sys.modules}  # By the function itself.
        yield from _values_of(names, imported | function.__globals__, set())


def _code_in(value: object) -> object:
    """A library's decorator holds the user's function, beside state of its own."""
    return value if isinstance(value, types.FunctionType) else None


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names_in(inner)


def _values_of(names: list[str], space: Mapping[str, Any], visited: set[str]) -> Iterator[Any]:
    """Those that these names have in a module, and in the user's modules that it refers to."""
    for value in (space[name] for name in names if name in space):
        if not isinstance(value, types.ModuleType):
            yield value
        elif _is_users(value) and value.__name__ not in visited:
            visited.add(value.__name__)
            yield from _values_of(names, vars(value), visited)


def _parts_of_class(kind: type) -> Iterator[Any]:
    yield kind.__qualname__
    if _is_users(kind):
        yield kind.__bases__
        yield {k: x for k, x in vars(kind).items() if inspect.isfunction(x) or k[:2] != "__"}


def _state(value: object) -> object:
    """What pickle would store."""
    if isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
        return value.__wrapped__
    try:
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced
        return [list(x) if isinstance(x, Iterator) else x for x in reduced[1:]]
    except Exception:  # An open file, say. A user's own object may hold one among other things.
        return getattr(value, "__dict__", None) if _is_users(type(value)) else None


def _named_by(text: str) -> object:
    """A text may stand for a registered environment, or for a file of data."""
    if id_with_module := re.fullmatch(r"(\w[\w.]*):[\w/.-]+-v\d+", text):
        with contextlib.suppress(ImportError):
            importlib.import_module(id_with_module[1])
    if spec := gymnasium.registry.get(text.rpartition(":")[2]):
        return spec
    with contextlib.suppress(OSError):
        return checksums.of(Path(text)) if os.path.isfile(text) else None
    return None


def _entry_point(spec: EnvSpec) -> object:
    with contextlib.suppress(Exception):  # Making the environment will say what is wrong.
        return pkgutil.resolve_name(spec.entry_point)  # type: ignore[arg-type]
    return None


def _is_users(value: Any) -> bool:
    """Whether a module, class or function is neither ours nor installed."""
    if isinstance(value, types.FunctionType):  # A decorator may have changed its `__module__`.
        space = value.__globals__
    else:
        module = value if inspect.ismodule(value) else sys.modules.get(value.__module__)
        space = vars(module) if module else {}
    name, file = space.get("__name__", ""), space.get("__file__") or ""
    if name.partition(".")[0] in _OURS or name in sys.builtin_module_names:
        return False
    return name == "__main__" or not file.startswith(_INSTALLED)
