"""Loading gin files, and finding bindings that are unread or changed."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gin
from gin import config_parser

from pe_agents.errors import ConfigError, Error, one_line, suggestion
from pe_agents.training import gin_names, settings  # noqa: F401 - they register gin names.
from pe_agents.training.request import SHIPPED, find_gin_file


class Key(NamedTuple):
    """What a binding sets. A macro has no parameter."""

    scope: str
    configurable: str
    parameter: str

    def __str__(self) -> str:
        name = ".".join(filter(None, [self.configurable.rpartition(".")[2], self.parameter]))
        return f"{self.scope}/{name}" if self.scope else name


class _Passage(NamedTuple):
    """Gin text without includes."""

    source: str
    text: str
    is_shipped: bool


class _Reference(str):
    """A `@reference` or `%macro`, left as text."""

    def __repr__(self) -> str:
        return str(self)


class _AsText(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_name: str, evaluate: bool) -> _Reference:
        scope, slash, name = scoped_name.rpartition("/")
        return _Reference(f"@{scope}{slash}{name.rpartition('.')[2]}{'()' * evaluate}")

    def macro(self, name: str) -> _Reference:
        return _Reference(f"%{name}")


@contextlib.contextmanager
def loaded(gin_files: Sequence[str | Path], bindings: Sequence[str]) -> Iterator[None]:
    """Makes the files and bindings gin's whole configuration, until the block ends."""
    gin.clear_config()
    try:
        for passage in _passages(gin_files, bindings):
            with _parsing(passage.source):
                gin.parse_config(passage.text)
        with as_config_errors():
            gin.finalize()
        yield
    finally:
        gin.clear_config()


@contextlib.contextmanager
def as_config_errors() -> Iterator[None]:
    """While a run is being put together, whatever fails is a fault of its config."""
    try:
        yield
    except Exception as error:
        kind = type(error) if type(error) in Error.__subclasses__() else ConfigError
        raise kind(one_line(error)) from error


def require_all_read(gin_files: Sequence[str | Path], bindings: Sequence[str]) -> None:
    """Refuses a user's binding that nothing has read.

    Shipped files are exempt, since an overlay may replace the part that they configure.
    """
    read = _bindings_in(gin.operative_config_str())
    for passage in _passages(gin_files, bindings):
        for key in () if passage.is_shipped else _bindings_in(passage.text):
            if not any(_applies_to(key, other) for other in read):
                cause = f"the scope {key.scope} and " if key.scope else ""
                raise ConfigError(f"nothing in this run reads {key}: check {cause}its name")


def differences(stored: str) -> dict[str, tuple[Any, Any]]:
    """The parameters whose values differ between an operative config and the current one."""
    then, now = _bindings_in(stored), _bindings_in(gin.operative_config_str())
    bound = _bindings_in(gin.config_str())
    # A default that the stored config lacks belongs to a parameter added since.
    keys = [*then, *(key for key in now if key in bound)]
    unset = _Reference("unset")
    pairs = {str(key): (then.get(key, unset), now.get(key, unset)) for key in keys}
    return {name: pair for name, pair in pairs.items() if _plain(pair[0]) != _plain(pair[1])}


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _applies_to(bound: Key, read: Key) -> bool:
    return bound[1:] == read[1:] and (
        not bound.scope or f"{read.scope}/".startswith(f"{bound.scope}/")
    )


def _bindings_in(text: str) -> dict[Key, Any]:
    return {
        Key(line.scope, line.selector.rpartition(".")[2], line.arg_name): line.value
        for line in config_parser.ConfigParser(text, _AsText())
        if isinstance(line, config_parser.BindingStatement)
    }


def _passages(gin_files: Sequence[str | Path], bindings: Sequence[str]) -> Iterator[_Passage]:
    """Everything to parse, in order. Includes are found the way that `--gin_file` is."""
    shipped = {_read(path) for path in SHIPPED.rglob("*.gin")}

    def from_file(path: Path, parents: tuple[Path, ...]) -> Iterator[_Passage]:
        if path.resolve() in parents:
            raise ConfigError(f"{path} includes itself")
        with _parsing(str(path)):
            text = _read(path)
        yield from from_text(str(path), text, (*parents, path.resolve()))

    def from_text(source: str, text: str, parents: tuple[Path, ...]) -> Iterator[_Passage]:
        with _parsing(source):
            includes = {
                line.location.line_num: find_gin_file(line.filename, *parents[-1:])
                for line in config_parser.ConfigParser(text, _AsText())
                if isinstance(line, config_parser.IncludeStatement)
            }
        lines, start = text.split("\n"), 0
        for end in (*includes, len(lines) + 1):
            # Blank lines in front keep the line numbers in gin's errors right.
            yield _Passage(
                source, "\n".join([""] * start + lines[start : end - 1]), text in shipped
            )
            if end in includes:
                yield from from_file(includes[end], parents)
            start = end

    for name in gin_files:
        yield from from_file(find_gin_file(name), ())
    for binding in bindings:
        yield from from_text(repr(binding), binding, ())


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConfigError("it is not UTF-8 text") from error


@contextlib.contextmanager
def _parsing(source: str) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        line = f"line {error.lineno}, {(error.text or '').strip()!r}"
        hint = "text needs quotes, and a reference needs @"
        raise ConfigError(f"in {source}: cannot parse {line} ({hint})") from error
    except Exception as error:
        message = one_line(error).replace("In bindings string line", "At line")
        raise ConfigError(f"in {source}: {message}{_nearest_gin_name(message)}") from error


def _nearest_gin_name(message: str) -> str:
    unknown = re.search(r"No configurable matching (?:reference )?'@?([^'(]+)", message)
    if unknown is None:
        return ""
    # Gin has no public list of its names.
    names = (name.rpartition(".")[2] for name, _ in gin.config._REGISTRY.items())
    return suggestion(unknown[1], names)
