"""Writing files and folders so that a crash leaves the old one or the new, never a part."""

import contextlib
import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pe_agents.errors import ConfigError, writing_to

PARTIAL = ".partial"
LOCK = ".lock"


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Removes a folder without its name ever standing for a part of it."""
    if path.exists():
        doomed = path.with_name(f"{path.name}.old{PARTIAL}")
        remove(doomed)
        remove(path.rename(doomed))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a free path, for a file or folder that becomes `path` once it is on disk."""
    partial = path.with_name(path.name + PARTIAL)
    remove(partial)
    try:
        yield partial
        for written in (*partial.rglob("*"), partial):
            sync(written)
        if path.is_dir():
            discard(path)
        partial.replace(path)
        sync(path.parent)
    finally:
        remove(partial)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates it if need be, and keeps other processes out until this one is done or dead."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / LOCK).open("a+")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = (folder / LOCK).read_text() or "another process"
            raise ConfigError(f"{folder} is in use by {holder}") from None
        yield


def sign_lock(folder: Path) -> None:
    """Leaves this process's name for any other that finds the folder locked."""
    (folder / LOCK).write_text(f"process {os.getpid()} on {socket.gethostname()}")


@contextlib.contextmanager
def readable_by_tensorflow(folder: Path) -> Iterator[Path]:
    """Another name for `folder`. TensorFlow reads a checkpoint's path as a glob pattern."""
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, folder.name)
        link.symlink_to(folder.resolve())
        yield link


def load_saved_model(folder: Path) -> Any:
    import tensorflow as tf  # Most of this package's users need none.

    with readable_by_tensorflow(folder) as readable:
        return tf.saved_model.load(str(readable))
