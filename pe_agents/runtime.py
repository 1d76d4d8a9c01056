"""The process around a run: its libraries, device and output."""

import contextlib
import functools
import io
import os
import warnings
from collections.abc import Callable

from pe_agents.errors import ConfigError


@functools.cache
def load_libraries() -> None:
    """Imports TensorFlow and TF-Agents with our defaults, and without their notices."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on some processors.
    # On a CPU, XLA runs only our small networks, whose products cost less than a thread's call.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")
    with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        import tensorflow as tf
        import tf_agents  # noqa: F401

    for gpu in tf.config.list_physical_devices("GPU"):
        # Too late if the caller has used the GPU already, and then the choice was theirs.
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)


def choose_device(requested: str | None) -> str:
    """A name such as "GPU:0": the requested device, or else a GPU if there is one."""
    import tensorflow as tf

    present = [device.name.removeprefix("/device:") for device in tf.config.list_logical_devices()]
    if requested is None:
        return "GPU:0" if "GPU:0" in present else "CPU:0"
    name = str(requested).upper().removeprefix("/").removeprefix("DEVICE:")
    name = name if ":" in name else f"{name}:0"
    if name not in present:
        raise ConfigError(f"there is no device {requested}; found {', '.join(present)}")
    return name


def describe_device(name: str) -> str:
    import tensorflow as tf

    kind, _, index = name.partition(":")
    gpus = tf.config.get_visible_devices("GPU")
    if kind == "GPU" and int(index) < len(gpus):
        details = tf.config.experimental.get_device_details(gpus[int(index)])
        return f"{name} ({details.get('device_name', 'unknown model')})"
    return name if gpus else f"{name} (no GPU found)"


def printer(quiet: bool) -> Callable[[str], None]:
    """Prints a line at once, so that it keeps its place in a log file."""
    return lambda line: None if quiet else print(line, flush=True)
