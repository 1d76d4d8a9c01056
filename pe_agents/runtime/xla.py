"""Whether XLA is used, and control flow that suits the device."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

_IS_ALLOWED = contextvars.ContextVar("is_allowed", default=True)


@contextlib.contextmanager
def allowed(is_allowed: bool) -> Iterator[None]:
    """For everything that is traced within."""
    token = _IS_ALLOWED.set(is_allowed)
    try:
        yield
    finally:
        _IS_ALLOWED.reset(token)


def is_allowed() -> bool:
    return _IS_ALLOWED.get()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes many small operations one, even in a graph that XLA would slow down as a whole."""
    fused = tf.function(lambda *inputs: function(*inputs), jit_compile=True, autograph=False)

    @functools.wraps(function)
    def call(*inputs: Any) -> Any:
        is_fused_already = tf.__internal__.get_enclosing_xla_context() is not None
        return (fused if is_allowed() and not is_fused_already else function)(*inputs)

    return call


def branches_wait() -> bool:
    """On a GPU, the host waits for the device at each conditional and each turn of a loop."""
    with tf.init_scope():
        return "GPU" in tf.identity(0.0).device


def move_if(
    condition: tf.Tensor,
    variables: Sequence[tf.Variable],
    sources: Sequence[tf.Variable],
    share: float,
) -> None:
    """Moves each variable that share of the way to its source."""

    def moved() -> list[tf.Tensor]:
        if share == 1:
            return list(sources)
        return _blend([x.read_value() for x in variables], [x.read_value() for x in sources], share)

    def assign(values: Sequence[tf.Tensor]) -> None:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    if branches_wait():
        assign([tf.where(condition, new, old) for new, old in zip(moved(), variables, strict=True)])
    else:
        tf.cond(condition, lambda: assign(moved()), lambda: None)


@compiled
def _blend(olds: list[tf.Tensor], news: list[tf.Tensor], share: float) -> list[tf.Tensor]:
    pairs = zip(olds, news, strict=True)
    return [old + share * (new - old) if new.dtype.is_floating else new for old, new in pairs]


def repeat_while(
    condition: Callable[..., tf.Tensor], body: Callable[..., tuple], state: tuple, most: int | None
) -> tuple:
    """`body` ends `condition` within `most` turns, and may be run for all of them regardless."""
    if most is None or not branches_wait():
        return tf.while_loop(condition, body, state)
    for _ in range(most):
        state = body(*state)
    return state
