"""What a user asked to train. This module loads no TensorFlow."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pe_agents.errors import ConfigError, require_integer
from pe_agents.training import gin_text

PathLike = str | os.PathLike[str]


def as_strings(value: PathLike | Sequence[PathLike]) -> tuple[str, ...]:
    values = [value] if isinstance(value, str | os.PathLike) else value
    return tuple(map(str, values))


def slug(text: str) -> str:
    """A short folder name for any text."""
    return re.sub(r"[^A-Za-z0-9_.+=]+", "-", text).strip("-.")[:80] or "unnamed"


def digest(text: str, length: int = 6) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


@dataclasses.dataclass(frozen=True)
class Request:
    gin_files: tuple[str, ...]
    gin_params: tuple[str, ...] = ()
    seed: int | None = None
    steps: int | None = None
    env: str | None = None
    name: str | None = None

    @classmethod
    def create(
        cls,
        gin_files: PathLike | Sequence[PathLike],
        gin_params: str | Sequence[str] = (),
        **options: int | str | None,
    ) -> "Request":
        return cls(as_strings(gin_files), as_strings(gin_params), **options)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        if not self.gin_files:
            raise ConfigError("name a config, such as --gin_file=bandit/pe_pooling.gin")
        for name in self.gin_files:
            gin_text.find_file(name)
        if self.seed is not None:
            require_integer("seed", self.seed, minimum=0)
        if self.steps is not None:
            require_integer("steps", self.steps)

    @property
    def bindings(self) -> tuple[str, ...]:
        """`gin_params`, then the options that stand for a binding."""
        options = {"seed": self.seed, "steps": self.steps, "environment": self.env}
        return self.gin_params + tuple(
            f"Experiment.{key} = {value!r}" for key, value in options.items() if value is not None
        )

    @property
    def label(self) -> str:
        """The agent's name in reports: the same for every seed and environment."""
        return self.name or " ".join([self._stems, *self.gin_params])

    def bound_values(self) -> dict[str, Any]:
        """What the files and bindings set, read as text."""
        passages = gin_text.passages(self.gin_files, self.bindings)
        found = (gin_text.bindings_in(passage.text) for passage in passages)
        return {str(key): value for bindings in found for key, value in bindings.items()}

    def fingerprint(self) -> str:
        """Equal for requests that bind the same values."""
        return digest(repr(sorted(self.bound_values().items())), length=16)

    def default_folder(self, environment: str, seed: int) -> Path:
        """The same for the same request, so that repeating a command resumes it."""
        variant = [digest("\n".join(self.gin_params))] if self.gin_params else []
        parts = [self.name or self._stems, *variant, environment, f"seed{seed}"]
        return Path("runs", "-".join(map(slug, parts)))

    @property
    def _stems(self) -> str:
        return "+".join(Path(name).stem for name in self.gin_files)
