"""What a user asked to train. This module loads no TensorFlow."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import gin_configs
from pe_agents.errors import ConfigError, require_integer, suggestion

SHIPPED = Path(gin_configs.__file__).resolve().parent

_PathLike = str | os.PathLike[str]


def find_gin_file(name: _PathLike, included_by: Path | None = None) -> Path:
    """Looks in the working folder, then in the package, with or without `gin_configs/`."""
    beside = [included_by.parent] if included_by else []
    for folder in (Path(), *beside, SHIPPED.parent, SHIPPED):
        if (folder / name).is_file():
            return folder / name
    shipped = (str(path.relative_to(SHIPPED.parent)) for path in SHIPPED.rglob("*.gin"))
    wanted = str(Path(SHIPPED.name, str(name).removeprefix(f"{SHIPPED.name}/")))
    raise ConfigError(f"there is no gin file {name}{suggestion(wanted, shipped)}")


def as_strings(value: _PathLike | Sequence[_PathLike]) -> tuple[str, ...]:
    values = [value] if isinstance(value, str | os.PathLike) else value
    return tuple(map(os.fspath, values))


def slug(text: str) -> str:
    """A short folder name for any text."""
    return re.sub(r"[^A-Za-z0-9_.+=]+", "-", text).strip("-.")[:80] or "unnamed"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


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
        gin_files: _PathLike | Sequence[_PathLike],
        gin_params: str | Sequence[str] = (),
        **options: int | str | None,
    ) -> "Request":
        return cls(as_strings(gin_files), as_strings(gin_params), **options)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        if not self.gin_files:
            raise ConfigError("name a config, such as --gin_file=bandit/pe_pooling.gin")
        for name in self.gin_files:
            find_gin_file(name)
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

    def default_folder(self, environment: str, seed: int) -> Path:
        """The same for the same request, so that repeating a command resumes it."""
        variant = [digest("\n".join(self.gin_params))] if self.gin_params else []
        parts = [self.name or self._stems, *variant, environment, f"seed{seed}"]
        return Path("runs", "-".join(map(slug, parts)))

    @property
    def _stems(self) -> str:
        return "+".join(Path(name).stem for name in self.gin_files)
