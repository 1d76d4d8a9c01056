"""The process around a run: its libraries and their settings."""

import contextlib
import ctypes
import functools
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from pe_agents.runtime import devices, stack, terminal


@functools.cache
def load_tensorflow() -> None:
    """Imports it with our defaults, and without its notices."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on some processors.
    # The driver then keeps the kernels that it compiles for a card newer than the wheel.
    os.environ.setdefault("CUDA_CACHE_MAXSIZE", str(2**31))
    flags = os.environ.get("XLA_FLAGS", "")
    ours = [f"--{name}={value}" for name, value in stack.XLA_FLAGS.items() if name not in flags]
    os.environ["XLA_FLAGS"] = " ".join([*ours, flags]).strip()
    with _importing():
        import tensorflow as tf

        devices.prepare_gpus()
    if hasattr(sys, "ps1"):  # In a notebook, it would announce each export twice.
        tf.get_logger().setLevel("WARNING")
    if sys.version_info >= (3, 11):
        _stop_tensors_from_leaking(tf.__internal__.EagerTensor)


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
    """Without notices, unless the user has asked TensorFlow for all of them."""
    with (
        terminal.quietly(os.environ["TF_CPP_MIN_LOG_LEVEL"] != "0"),
        without_collections(),
        warnings.catch_warnings(),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        warnings.simplefilter("ignore")
        yield


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """Importing and tracing make millions of objects, and looking for garbage finds little."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@contextlib.contextmanager
def precision(mixed: bool) -> Iterator[None]:
    """For the Keras layers built within. Unlike float16, bfloat16 needs no loss scaling."""
    from networks import keras

    before = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy("mixed_bfloat16" if mixed else "float32")
    try:
        yield
    finally:
        keras.mixed_precision.set_global_policy(before)


@contextlib.contextmanager
def exact_float32() -> Iterator[None]:
    """From Ampere on, a GPU would round the inputs of each product to 10 bits, as TF32."""
    import tensorflow as tf

    settings = tf.config.experimental
    was_enabled = settings.tensor_float_32_execution_enabled()
    settings.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        settings.enable_tensor_float_32_execution(was_enabled)


@contextlib.contextmanager
def seeded_layers() -> Iterator[None]:
    """Keras layers built within, such as `Dropout`, draw from generators that the seed fixes."""
    from networks import keras

    settings = keras.backend.experimental
    was_enabled = settings.is_tf_random_generator_enabled()
    settings.enable_tf_random_generator()
    try:
        yield
    finally:
        if not was_enabled:
            settings.disable_tf_random_generator()
