"""TensorFlow's threads do not survive a fork, as in Gunicorn or `multiprocessing`.

So a child whose parent had loaded it hands such calls to a fresh process.
"""

import functools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class _Helper:
    """Started on first use. It ends when its input does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def call(self, function: Callable[..., Any], arguments: tuple) -> Any:
        with self._lock:
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)

    @functools.cached_property
    def _process(self) -> Any:
        command = [sys.executable, "-c", f"import {__name__} as own; own._serve()"]
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables
        )


_helper: _Helper | None = None


def safe(function: Function) -> Function:
    """For a module's own function that runs TensorFlow, on positional arguments that pickle."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return function(*arguments) if _helper is None else _helper.call(call, arguments)

    return call  # type: ignore[return-value]


def _after_fork() -> None:
    global _helper
    _helper = _Helper() if "tensorflow" in sys.modules else None


def _serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[attr-defined]
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*arguments), sys.stdout.buffer)
        sys.stdout.buffer.flush()


os.register_at_fork(after_in_child=_after_fork)
