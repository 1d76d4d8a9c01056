"""The process around a run: its libraries, device and output."""

import contextlib
import functools
import gc
import io
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pe_agents.errors import ConfigError


@functools.cache
def load_tensorflow() -> None:
    """Imports it with our defaults, and without its notices."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on some processors.
    # On a CPU, XLA runs only our small networks, whose products cost less than a thread's call.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")
    with _importing():
        import tensorflow as tf

    for gpu in tf.config.list_physical_devices("GPU"):
        # Too late if the caller has used the GPU already, and then the choice was theirs.
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)


def load_libraries() -> None:
    """TensorFlow and TF-Agents."""
    load_tensorflow()
    with _importing():
        import tf_agents  # noqa: F401


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    """Without notices, or the garbage collections that find nothing and slow an import down."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        if was_collecting:
            gc.enable()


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

    if model := _gpu_details(name).get("device_name"):
        return f"{name} ({model})"
    return name if tf.config.get_visible_devices("GPU") else f"{name} (no GPU found)"


def has_bfloat16(name: str) -> bool:
    """In hardware. NVIDIA's GPUs do from Ampere on, and CPUs from Zen 4 and Sapphire Rapids."""
    if name.startswith("CPU"):
        cpu, uses_onednn = Path("/proc/cpuinfo"), os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
        return uses_onednn and cpu.exists() and "avx512_bf16" in cpu.read_text().split()
    return _gpu_details(name).get("compute_capability", (0, 0)) >= (8, 0)


@contextlib.contextmanager
def precision(mixed: bool) -> Iterator[None]:
    """For the Keras layers built within. Unlike float16, bfloat16 needs no loss scaling."""
    import keras

    before = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy("mixed_bfloat16" if mixed else "float32")
    try:
        yield
    finally:
        keras.mixed_precision.set_global_policy(before)


def _gpu_details(name: str) -> dict[str, Any]:
    import tensorflow as tf

    kind, _, index = name.partition(":")
    gpus = tf.config.get_visible_devices("GPU")
    if kind == "GPU" and int(index) < len(gpus):
        return tf.config.experimental.get_device_details(gpus[int(index)])
    return {}


def printer(quiet: bool) -> Callable[[str], None]:
    """Prints a line at once, so that it keeps its place in a log file."""
    return lambda line: None if quiet else print(line, flush=True)
