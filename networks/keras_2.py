"""Keras 2, which TF-Agents needs. From TensorFlow 2.16 on, its package is named `tf_keras`."""

import contextlib
import importlib.metadata
import inspect
import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

import tensorflow as tf

if importlib.metadata.version("keras").startswith("2."):
    import keras
else:
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # For `tf.keras`.
    import tf_keras as keras


def refuse_keras_3(*objects: object) -> None:
    _refuse(base.__module__ for x in objects for base in type(x).__mro__)


def refuse_keras_3_callers() -> None:
    """Neither Keras would train the weights of the other's layers."""
    _refuse(_module(frame) for frame, _ in traceback.walk_stack(inspect.currentframe()))


@contextlib.contextmanager
def refusing_keras_3() -> Iterator[None]:
    """For a user's code that builds a network."""

    def create(next_creator: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        refuse_keras_3_callers()
        return next_creator(**options)

    try:
        with tf.variable_creator_scope(create):
            yield
    except Exception as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            _refuse([_module(frame)])
            refuse_keras_3(*frame.f_locals.values())
        raise


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")


def _refuse(modules: Iterable[str]) -> None:
    if not keras.__name__.startswith("keras") and any(x.startswith("keras.") for x in modules):
        raise ValueError(
            "Keras 3 cannot be mixed with pe-agents, which runs on Keras 2: "
            "write `from networks import keras` in place of `import keras`"
        ) from None
