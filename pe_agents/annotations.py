"""The one check of settings against their annotations, which may state a range."""

import collections.abc
import dataclasses
import functools
import inspect
import math
import numbers
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from beartype.door import is_bearable

from pe_agents.errors import ConfigError

Part = TypeVar("Part", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf

    def __str__(self) -> str:
        if self.high < math.inf:
            return f" from {self.low:,} to {self.high:,}"
        return f", at least {self.low:,}" if self.low > -math.inf else ""


Count = Annotated[int, Range(1)]
Whole = Annotated[int, Range(0)]
Amount = Annotated[float, Range(0)]
Share = Annotated[float, Range(0, 1)]
Positive = Annotated[float, Range(1e-9)]
Port = Annotated[int, Range(1, 65_535)]

_NUMBERS = {int: numbers.Integral, float: numbers.Real}
_UNIONS = (typing.Union, types.UnionType)
_WORDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a quoted text",
    type(None): "None",
    collections.abc.Callable: "a @reference, without parentheses",
    collections.abc.Mapping: "a {dict}",
}


def require(name: str, value: object, annotation: Any) -> None:
    if not _fits(value, annotation):
        raise ConfigError(f"{name} must be {_in_words(annotation)}, not {value!r}")


def is_factory(annotation: Any) -> bool:
    """Whether it asks for something to call without arguments."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in _UNIONS:
        return any(map(is_factory, arguments))
    return origin is collections.abc.Callable and arguments[:1] == ([],)


@functools.cache
def of_parameters(part: Callable[..., Any]) -> dict[str, Any]:
    """Keras' parts have none, so there a default of True or False stands in."""
    function = part.__init__ if inspect.isclass(part) else part  # type: ignore[misc]
    parameters = inspect.signature(function).parameters
    switches = {name: bool for name, x in parameters.items() if isinstance(x.default, bool)}
    return switches | {
        name: x.annotation
        for name, x in parameters.items()
        if x.annotation != x.empty and not isinstance(x.annotation, str)  # Text: not imported.
    }


def checked(part: Part) -> Part:
    """Makes a class or function check a Python caller's arguments, as gin's bindings are."""
    is_class = inspect.isclass(part)
    function = part.__init__ if is_class else part  # type: ignore[misc]
    signature, prefix = inspect.signature(function), f"{part.__name__}." * is_class

    @functools.wraps(function)
    def check_and_call(*args: Any, **kwargs: Any) -> Any:
        annotations = of_parameters(function)
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            require(prefix + name, value, annotations.get(name, Any))
        return function(*args, **kwargs)

    # Gin finds the defaults here, and would otherwise store none.
    check_and_call.__signature__ = signature  # type: ignore[attr-defined]
    if not is_class:
        return check_and_call  # type: ignore[return-value]
    part.__init__ = check_and_call  # type: ignore[misc]
    return part


def _fits(value: Any, annotation: Any, limits: Range = Range()) -> bool:
    """Beartype would look at one item of a list, take text for a list, and True for 1."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _fits(value, *arguments)
    if origin in _UNIONS:
        return any(_fits(value, option) for option in arguments)
    if origin is collections.abc.Sequence:
        is_list = isinstance(value, collections.abc.Collection) and not isinstance(
            value, str | dict
        )
        return is_list and all(_fits(item, *arguments) for item in value)
    if origin is tuple and ... not in arguments:  # Gin's lists may stand for tuples.
        is_as_long = isinstance(value, list | tuple) and len(value) == len(arguments)
        return is_as_long and all(map(_fits, value, arguments))
    if origin is collections.abc.Mapping and isinstance(value, origin):
        return all(
            _fits(x, kind)
            for pair in value.items()
            for x, kind in zip(pair, arguments, strict=True)
        )
    if annotation is bool:
        return isinstance(value, collections.abc.Hashable) and value in {False, True}
    if annotation in _NUMBERS:
        is_number = isinstance(value, _NUMBERS[annotation]) and not isinstance(value, bool)
        return is_number and limits.low <= value <= limits.high
    return is_bearable(value, annotation)


def _in_words(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return f"{_in_words(arguments[0])}{arguments[1]}"
    if origin in _UNIONS:
        return "; or ".join(map(_in_words, arguments))
    if origin is collections.abc.Sequence:
        return "a list" if Any in arguments else f"a list, with each item {_in_words(*arguments)}"
    if origin is tuple:
        return f"{len(arguments)} items, each {_in_words(arguments[0])}"
    return _WORDS.get(origin or annotation) or f"a {annotation.__name__}"
