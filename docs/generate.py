"""Writes the reference pages that follow from the source: `make docs`."""

import importlib
import inspect
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import docstring_parser
import gin

import pe_agents
from pe_agents import registry, zoo

FOLDER = Path(__file__).with_name("reference")
_NOTICE = "<!-- Written by `make docs`. Change the source instead. -->"
_PACKAGES = ("pe_agents", *(f"pe_agents.{name}" for name in pe_agents._SUBPACKAGES), "networks")


def pages() -> dict[str, str]:
    registry.load()
    parts = {"gin.md": _gin_names(), "python.md": _python_names(), "zoo.md": _zoo()}
    return {name: "\n\n".join(filter(None, [_NOTICE, *x])) + "\n" for name, x in parts.items()}


def _gin_names() -> Iterator[str]:
    yield "# Gin names"
    yield (
        "A binding is `NAME.parameter = value`, and `@NAME` refers to the part itself. "
        "[`Sweep`](../guides/sweeps.md) and [`Tune`](../guides/tuning.md) have their own pages."
    )
    entries = _gin_entries()
    for name in sorted(entries, key=str.lower):
        entry = entries[name]
        yield f"## {name}"
        yield from _described(entry.wrapped, hidden=entry.denylist or ())


def _gin_entries() -> dict[str, Any]:
    return {x.name: x for _, x in gin.config._REGISTRY.items() if x.module == "pe_agents"}


def _python_names() -> Iterator[str]:
    yield "# Public functions and classes"
    for package in map(importlib.import_module, _PACKAGES):
        yield f"## {package.__name__}"
        yield inspect.getdoc(package) or ""
        names = [x for x in package.__all__ if not inspect.ismodule(getattr(package, x))]
        if bindable := [f"[`{x}`](gin.md#{x.lower()})" for x in names if x in _gin_entries()]:
            yield f"Listed with the gin names: {', '.join(bindable)}."
        for name in (x for x in names if x not in _gin_entries()):
            yield f"### {package.__name__}.{name}"
            yield from _described(part := getattr(package, name))
            if inspect.isclass(part):
                yield "\n".join(_methods(part))


def _zoo() -> Iterator[str]:
    yield "# The zoo"
    yield "`--policy`, `--init_from` and `pe_agents.load` take these names."
    rows = (
        (f"`{name}`", model["description"], model["score"], f"`{model['command']}`")
        for name, model in zoo.models().items()
    )
    yield _table(["Name", "Model", "Score", "Trained by"], rows)


def _described(part: Any, hidden: Iterable[str] = ()) -> Iterator[str]:
    if not callable(part) or not _is_ours(part):
        library = getattr(part, "__module__", "").partition(".")[0].replace("tf_keras", "keras")
        yield f"`{part.__name__}`, from `{library}`." if library else f"`{part!r}`"
        return
    text = inspect.cleandoc(part.__doc__ or "")
    doc = docstring_parser.parse("" if text.startswith(f"{part.__name__}(") else text)
    yield (doc.description or "").strip()
    meanings = {x.arg_name: x.description or "" for x in doc.params}
    rows = [
        (f"`{name}`", _default(parameter), meanings.get(name, ""))
        for name, parameter in _parameters(part).items()
        if name not in hidden
    ]
    yield _table(["Parameter", "Default", "Meaning"], rows) if rows else ""
    if doc.returns:
        yield f"Returns: {doc.returns.description}"
    for error in doc.raises:
        yield f"Raises `{error.type_name}`: {error.description}"


def _methods(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        if inspect.isfunction(member) and not name.startswith("_") and member.__doc__:
            summary = _one_line(member.__doc__.partition("\n\n")[0])
            yield f"- `{name}({', '.join(_parameters(member))})`: {summary}"


def _parameters(part: Any) -> dict[str, inspect.Parameter]:
    if inspect.isclass(part):
        part = part.__new__ if issubclass(part, tuple) else part.__init__
    return {
        name: x
        for name, x in inspect.signature(part).parameters.items()
        if name not in ("self", "_cls") and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    }


def _default(parameter: inspect.Parameter) -> str:
    if (value := parameter.default) is parameter.empty:
        return ""
    return f"`{getattr(value, '__name__', None) or repr(value)}`"


def _is_ours(part: Any) -> bool:
    return part.__module__.partition(".")[0] in ("networks", "pe_agents")


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([_one_line(cell).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _one_line(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    for name, page in pages().items():
        (FOLDER / name).write_text(page, encoding="utf-8")
