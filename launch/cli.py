"""What every command shares: one-line errors, and a terminal free of library noise."""

import gc
import inspect
import os
import re
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from absl import app, flags

from pe_agents.errors import ConfigError, Error, Interrupted
from pe_agents.runtime.terminal import Output, silence_native_code

_VERBOSE = flags.DEFINE_bool("verbose", False, "Show the libraries' messages, and tracebacks.")


def run(main: Callable[..., None]) -> None:
    """Calls `main` with the arguments that are not flags, if it takes any.

    Exits with 2 for bad input, 1 for a failed run, and 128 + n after signal n.
    """
    app.run(lambda argv: _guarded(main, argv[1:]), flags_parser=_parse_flags)


def keywords(*holders: flags.FlagHolder) -> dict[str, Any]:
    """The values of flags that are named as a function's parameters are."""
    return {flag.name: flag.value for flag in holders}


def _parse_flags(argv: list[str]) -> list[str]:
    try:
        return flags.FLAGS(argv)
    except flags.Error as error:
        message = re.sub(r"flag (--\w+)=None: .* other than None\.", r"\1 is required", str(error))
        _fail(f"{'; '.join(message.splitlines())} (see --help)", 2)
    except SystemExit:
        sys.exit(0)  # After --help, absl would report a failure.


def _guarded(main: Callable[..., None], arguments: list[str]) -> None:
    if arguments and not inspect.signature(main).parameters:
        _fail(f"unexpected argument {arguments[0]!r} (see --help)", 2)
    # A stream that was closed from the start is None.
    sys.stdout, sys.stderr = (x or open(os.devnull, "w") for x in (sys.stdout, sys.stderr))  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[attr-defined]
    if not _VERBOSE.value:
        silence_native_code()
    sys.stdout, sys.stderr = Output(sys.stdout), Output(sys.stderr)  # type: ignore[assignment]
    try:
        main(*arguments)
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        sys.exit(128 + stop.signal_number)
    except KeyboardInterrupt as stop:
        sys.exit(128 + getattr(stop, "signal_number", signal.SIGINT))
    except Error as error:
        if _VERBOSE.value:
            raise
        _fail(str(error), 2 if isinstance(error, ConfigError) else 1)
    finally:
        gc.freeze()  # Collecting TensorFlow's objects at exit would take half a second.


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
