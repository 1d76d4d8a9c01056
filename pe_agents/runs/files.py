"""Writing files and folders so that a crash leaves the old one or the new, never a part."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PARTIAL = ".partial"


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
