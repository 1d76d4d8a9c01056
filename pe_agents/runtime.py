"""The process around a run: its libraries and device."""

import contextlib
import ctypes
import functools
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator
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

    if sys.version_info >= (3, 11):
        _stop_tensors_from_leaking(tf.__internal__.EagerTensor)
    for gpu in tf.config.list_physical_devices("GPU"):
        # Too late if the caller has used the GPU already, and then the choice was theirs.
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)


def _stop_tensors_from_leaking(tensor_type: Any) -> None:
    """Python 3.11's `object.__new__` adds 40 bytes for attributes, which TensorFlow never frees."""
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_ssize_t)
    allocate = signature(("PyType_GenericAlloc", ctypes.pythonapi))
    tensor_type.__new__ = lambda cls, *_, **__: allocate(cls, 0)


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


@contextlib.contextmanager
def seeded_layers() -> Iterator[None]:
    """Keras layers built within, such as `Dropout`, draw from generators that the seed fixes."""
    import keras

    settings = keras.backend.experimental
    was_enabled = settings.is_tf_random_generator_enabled()
    settings.enable_tf_random_generator()
    try:
        yield
    finally:
        if not was_enabled:
            settings.disable_tf_random_generator()
