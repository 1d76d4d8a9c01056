"""Telling a damaged checkpoint, export or log from a sound one, before anything reads it."""

import json
import zlib
from pathlib import Path

from pe_agents.errors import one_line
from pe_agents.runs import files

_NAME = "checksums.json"
_BLOCK = 1 << 20


def of(path: Path, size: int | None = None) -> int:
    """The CRC-32 of a file, or of its first `size` bytes."""
    checksum, left = 0, path.stat().st_size if size is None else size
    with path.open("rb") as file:
        while block := file.read(min(left, _BLOCK)):
            checksum, left = zlib.crc32(block, checksum), left - len(block)
    return checksum


def record(folder: Path) -> None:
    """Of every file that it holds now."""
    found = {
        str(path.relative_to(folder)): of(path) for path in folder.rglob("*") if path.is_file()
    }
    (folder / _NAME).write_text(json.dumps(found, indent=2, sort_keys=True))


def are_recorded(folder: Path) -> bool:
    """Format 1 had none."""
    return (folder / _NAME).exists()


def damage(folder: Path) -> str | None:
    """Names the first file that is not as recorded."""
    if not folder.is_dir():
        return f"{folder} is missing"
    try:
        recorded = dict(json.loads((folder / _NAME).read_bytes())) if are_recorded(folder) else {}
    except (ValueError, TypeError):
        return f"{folder / _NAME} is damaged"
    for name, checksum in recorded.items():
        if not (folder / name).is_file():
            return f"{folder / name} is missing"
        if of(folder / name) != checksum:
            return f"{folder / name} is damaged"
    return None


def export_damage(path: Path) -> str | None:
    """What is wrong with an export, if anything is."""
    if are_recorded(path) or not path.is_dir():
        return damage(path)
    try:
        files.load_saved_model(path)
    except Exception as error:
        return f"{path} cannot be loaded: {one_line(error)[:300]}"
    return None
