"""Python values as gin bindings, so that `config.gin` describes a run that was made from objects.

One of our parts goes by its gin name. Any other object becomes a scoped `@python_object()`.
"""

import ast
import base64
import contextlib
import contextvars
import functools
import inspect
import io
import math
import pickle
import pkgutil
import re
import sys
import warnings
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gin
import numpy as np

from pe_agents.config import bindings, code_checksum
from pe_agents.config.gin_text import Reference
from pe_agents.envs.sources import name_of
from pe_agents.errors import ConfigError, one_line

_REFERENCE = re.compile(r"[@%][\w./]+(\(\))?")
_MAX_PICKLE_BYTES = 50_000
_IN_THIS_PROCESS: dict[tuple[str, str], Any] = {}  # By name and checksum.
_FOUND_EDITED: set[str] = set()  # The stored checksums that an import did not match.
_GIVEN = contextvars.ContextVar[Mapping[str, Any]]("given")


@gin.configurable(module="pe_agents")
def python_object(
    name: str,
    checksum: str,
    path: str | None = None,
    kwargs: Mapping[str, Any] | None = None,
    pickled: str | None = None,
) -> Any:
    """An object that was given in Python. `learn` and `train` write these bindings.

    Args:
        checksum: Of its code and of the values that it reads, so that an edit makes another run.
        path: Where to import it from, as `module:name`.
        kwargs: Makes it a `functools.partial` of what is imported.
        pickled: Stands in for `path` where it is a small instance of a class that can be imported.
    """
    keyword, given = gin.current_scope_str(), _GIVEN.get({})
    if keyword not in given and (name, checksum) not in _IN_THIS_PROCESS:
        try:
            found = _imported(path, kwargs, pickled)
        except (Exception, SystemExit) as error:
            raise ConfigError(
                f"cannot import {name} ({one_line(error)}): in Python, open the run with "
                f"pe_agents.Run(folder, {keyword}=...)"
            ) from error
        if warn_if_edited(found, name, checksum):
            _FOUND_EDITED.add(checksum)
        _IN_THIS_PROCESS[name, checksum] = found
    return given[keyword] if keyword in given else _IN_THIS_PROCESS[name, checksum]


@contextlib.contextmanager
def given(objects: Mapping[str, Any]) -> Iterator[None]:
    """Within, these stand for the `python_object`s of the same scopes."""
    token = _GIVEN.set(objects)
    try:
        yield
    finally:
        _GIVEN.reset(token)


def warn_if_edited(value: object, name: str, checksum: str) -> bool:
    if code_checksum.is_from_another_python(checksum):
        message = f"this run began on another Python, so an edit of {name} would go unnoticed"
        warnings.warn(message, stacklevel=3)
        return False
    if is_edited := code_checksum.of(value) != checksum:
        message = f"{name}, or a value that it reads, has changed since this run began"
        warnings.warn(message, stacklevel=3)
    return is_edited


def stored_in(bound: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Each object's name and checksum, by its keyword."""
    keywords = [x.partition("/")[0] for x in bound if x.endswith("/python_object.name")]
    return {
        x: (bound[f"{x}/python_object.name"], bound[f"{x}/python_object.checksum"])
        for x in keywords
    }


def require_imports_unedited(folder: Path, bound: Mapping[str, Any]) -> None:
    """Training on would give one policy two tasks."""
    for keyword, (_, checksum) in stored_in(bound).items():
        if checksum in _FOUND_EDITED and keyword not in _GIVEN.get({}):
            raise edit_refusal(folder, keyword)


def edit_refusal(folder: object, keyword: str, checksum: str = "") -> ConfigError:
    cause = f"with another {keyword}: its code, or a value that it reads, has changed"
    if code_checksum.is_from_another_python(checksum):
        cause = f"on another Python, so its {keyword} cannot be compared with this one"
    return ConfigError(
        f"{folder} was trained {cause}. Start a new run in another root_dir, or train on "
        f"regardless with pe_agents.Run(root_dir, {keyword}=...).learn()"
    )


def as_bindings(values: Mapping[str, Any], scopes: Mapping[str, str] | None = None) -> list[str]:
    """Lines of gin. A text such as "@Adam" is a reference.

    An object's scope is the keyword by which `Run` takes it: in `scopes`, or else its parameter.
    """
    writer = _Writer()
    for setting, value in values.items():
        if not isinstance(setting, str) or not re.fullmatch(r"[\w./]+", setting):
            raise ConfigError(f"a binding's key looks like 'Name.parameter', not {setting!r}")
        writer.bind(setting, _with_references(value), (scopes or {}).get(setting))
    return writer.lines


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._scopes: set[str] = set()

    def bind(self, setting: str, value: Any, scope: str | None = None) -> None:
        scope = scope or setting.rpartition(".")[2]
        # A run has one network, but may use one rule twice with different arguments.
        is_single = setting.startswith("Experiment.")
        text = _map_leaves(lambda x: self._leaf(x, scope, is_single), value)
        self.lines.append(f"{setting} = {text!r}")

    def _leaf(self, value: Any, scope: str, is_single: bool) -> Any:
        if isinstance(value, np.generic) and _is_literal(value.item()):
            return value.item()
        if isinstance(value, Reference) or _is_literal(value):
            return value
        while scope in self._scopes:
            scope += "_"
        self._scopes.add(scope)
        part, kwargs = _unpacked(value)
        if ours := bindings.our_name_for(part):
            ours = ours if is_single or not kwargs else f"{scope}/{ours}"
            for parameter, argument in kwargs.items():
                self.bind(f"{ours}.{parameter}", argument)
            return Reference(f"@{ours}")

        name, checksum = name_of(value), code_checksum.of(value)
        _IN_THIS_PROCESS[name, checksum] = value
        path = _import_path(part) if _is_literal(kwargs) else None
        where = {"path": path, "kwargs": kwargs or None} if path else {"pickled": _pickled(value)}
        if path and bindings.has_gin_name(part):  # The stored config will have its bindings.
            self.lines.append(f"import {path.partition(':')[0]}")
        for parameter, x in {"name": name, "checksum": checksum, **where}.items():
            self.lines.append(f"{scope}/python_object.{parameter} = {x!r}")
        return Reference(f"@{scope}/python_object()")


def _unpacked(value: Any) -> tuple[Any, dict[str, Any]]:
    is_partial = isinstance(value, functools.partial) and not value.args
    return (value.func, value.keywords) if is_partial else (value, {})


def _map_leaves(function: Any, value: Any) -> Any:
    if type(value) is dict:
        return {function(key): _map_leaves(function, x) for key, x in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_leaves(function, x) for x in value)
    return function(value)


def _with_references(value: Any) -> Any:
    return _map_leaves(
        lambda x: Reference(x) if isinstance(x, str) and _REFERENCE.fullmatch(x) else x, value
    )


def _is_literal(value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return all(map(_is_literal, value.items() if type(value) is dict else value))
    is_number = type(value) is float and math.isfinite(value)
    return is_number or value is None or type(value) in (bool, int, str)


def _import_path(part: Any) -> str | None:
    module, name = getattr(part, "__module__", None), getattr(part, "__qualname__", None)
    with contextlib.suppress(AttributeError, ImportError, ValueError):
        if module in sys.modules and pkgutil.resolve_name(f"{module}:{name}") is part:
            module = _importable_script() if module == "__main__" else module
            return module and f"{module}:{name}"
    return None


def _importable_script() -> str | None:
    """The running script's module, if importing it would not train all over again."""
    main = sys.modules["__main__"]
    top = [x for x in inspect.stack(0) if x.frame.f_globals is vars(main)][-1:]
    if not top or not Path(file := getattr(main, "__file__", "")).is_file():
        return None
    is_guarded = any(
        isinstance(x, ast.If)
        and ast.unparse(x.test) == "__name__ == '__main__'"
        and x.lineno <= top[0].lineno <= (x.end_lineno or 0)
        for x in ast.parse(Path(file).read_bytes()).body
    )
    return getattr(main.__spec__, "name", Path(file).stem) if is_guarded else None


class _ImportablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError("another process has another __main__")
        return NotImplemented


def _pickled(value: Any) -> str | None:
    try:
        _ImportablePickler(buffer := io.BytesIO(), protocol=4).dump(value)
    except Exception:
        return None
    if buffer.tell() > _MAX_PICKLE_BYTES:
        return None
    return base64.b64encode(zlib.compress(buffer.getvalue())).decode()


def _imported(path: str | None, kwargs: Mapping[str, Any] | None, pickled: str | None) -> Any:
    if pickled:
        return pickle.loads(zlib.decompress(base64.b64decode(pickled)))
    if not path:
        raise ConfigError("it existed only in the notebook or script that trained the run")
    found = pkgutil.resolve_name(path)
    return functools.partial(found, **kwargs) if kwargs else found
