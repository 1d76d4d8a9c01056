"""Gin files as text, without evaluating them. This module loads no TensorFlow."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gin import config_parser

import gin_configs
from pe_agents.config import upgrade
from pe_agents.errors import ConfigError, one_line, suggestion

_Include = config_parser.IncludeStatement
SHIPPED = Path(gin_configs.__file__).resolve().parent
DEFAULT = "gin_configs/default.gin"
PPO = "gin_configs/ppo/gym.gin"


class Key(NamedTuple):
    """What a binding sets, without its module. A macro has no parameter."""

    scope: str
    configurable: str
    parameter: str

    def __str__(self) -> str:
        name = ".".join(filter(None, [self.configurable, self.parameter]))
        return f"{self.scope}/{name}" if self.scope else name


class Passage(NamedTuple):
    """Gin text without includes."""

    source: str
    text: str
    is_shipped: bool


class Reference(str):
    """A `@reference` or `%macro`. Its `repr`, like any other gin value's, is gin text."""

    def __repr__(self) -> str:
        return str(self)


class _AsText(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_name: str, evaluate: bool) -> Reference:
        return Reference(f"@{scoped_name}{'()' * evaluate}")

    def macro(self, name: str) -> Reference:
        return Reference(f"%{name}")


def find_file(name: str | Path, included_by: Path | None = None) -> Path:
    """Looks in the working folder, then in the package, with or without `gin_configs/`."""
    beside = [included_by.parent] if included_by else []
    for folder in (Path(), *beside, SHIPPED.parent, SHIPPED):
        if (folder / name).is_file():
            return folder / name
    shipped = (str(path.relative_to(SHIPPED.parent)) for path in SHIPPED.rglob("*.gin"))
    wanted = str(Path(SHIPPED.name, str(name).removeprefix(f"{SHIPPED.name}/")))
    raise ConfigError(f"there is no gin file {name}{suggestion(wanted, shipped)}")


def statements(text: str) -> Iterator[Any]:
    yield from config_parser.ConfigParser(text, _AsText())


def bindings_in(text: str) -> dict[Key, Any]:
    return {
        Key(line.scope, line.selector.rpartition(".")[2], line.arg_name): line.value
        for line in statements(text)
        if isinstance(line, config_parser.BindingStatement)
    }


def passages(gin_files: Sequence[str | Path], bindings: Sequence[str]) -> Iterator[Passage]:
    """Everything to parse, in order. Includes are found the way that `--gin_file` is."""
    shipped = _shipped_texts()

    def from_file(path: Path, parents: tuple[Path, ...]) -> Iterator[Passage]:
        if path.resolve() in parents:
            raise ConfigError(f"{path} includes itself")
        yield from from_text(
            str(path), up_to_date(read(path), str(path)), (*parents, path.resolve())
        )

    def from_text(source: str, text: str, parents: tuple[Path, ...]) -> Iterator[Passage]:
        with explaining_errors(source):
            includes = {
                line.location.line_num: find_file(line.filename, *parents[-1:])
                for line in statements(text)
                if isinstance(line, _Include)
            }
        lines, start = text.split("\n"), 0
        for end in (*includes, len(lines) + 1):
            # Blank lines in front keep the line numbers in gin's errors right.
            yield Passage(source, "\n".join([""] * start + lines[start : end - 1]), text in shipped)
            if end in includes:
                yield from from_file(includes[end], parents)
            start = end

    for name in gin_files:
        yield from from_file(find_file(name), ())
    for binding in bindings:
        yield from from_text(repr(binding), binding.strip(), ())


def bound_values(gin_files: Sequence[str | Path], bindings: Sequence[str] = ()) -> dict[str, Any]:
    """What each parameter is set to in the end."""
    found = (values_in(passage.text) for passage in passages(gin_files, bindings))
    return {name: value for values in found for name, value in values.items()}


def values_in(text: str) -> dict[str, Any]:
    return {str(key): value for key, value in bindings_in(text).items()}


def up_to_date(text: str, source: str) -> str:
    """Any gin text as it is, unless an earlier release stored it."""
    if not upgrade.is_outdated(text):
        return text
    with explaining_errors(source):
        lines, values = list(statements(text)), {}
    kept = [x.format() for x in lines if isinstance(x, config_parser.ImportStatement)]
    kept += [f"include {x.filename!r}" for x in lines if isinstance(x, _Include)]
    for line in lines:
        if isinstance(line, config_parser.BindingStatement):
            values[str(Key(line.scope, line.selector, line.arg_name))] = repr(line.value)
    bindings = (f"{name} = {value}" for name, value in upgrade.upgraded(values).items())
    return upgrade.HEADER + "\n".join([*kept, *bindings])


@contextlib.contextmanager
def explaining_errors(source: str) -> Iterator[None]:
    """Turns what gin raises into one line that names `source`."""
    try:
        yield
    except SyntaxError as error:
        line = f"line {error.lineno}, {(error.text or '').strip()!r}"
        hint = "text needs quotes, a list [brackets], and a reference @"
        raise ConfigError(f"in {source}: cannot parse {line} ({hint})") from error
    except Exception as error:
        message = one_line(error).replace("In bindings string line", "At line")
        raise ConfigError(f"in {source}: {message}") from error


@functools.cache  # A sweep reads the bindings of each of its runs.
def _shipped_texts() -> frozenset[str]:
    return frozenset(read(path) for path in SHIPPED.rglob("*.gin"))


def read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text") from error
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
