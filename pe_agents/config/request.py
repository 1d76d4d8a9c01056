"""What a user asked to train. This module loads no TensorFlow."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gin import config_parser

from pe_agents.annotations import Count, Port, Whole, require
from pe_agents.callbacks import Callback
from pe_agents.config import gin_text
from pe_agents.errors import ConfigError

PathLike = str | os.PathLike[str]

# Apart from the length of the run, these decide nothing that is learned or logged.
FREE_TO_CHANGE = {
    "Experiment.steps",
    "Experiment.planned_steps",
    "Experiment.episodes",
    "Experiment.stop_when_solved",
    "Experiment.device",
    "Experiment.callbacks",
    "StopAtScore.target",
    "StopAtScore.score",
    "Checkpoints.every_seconds",
    "Checkpoints.keep",
}
_BY_DEVICE = {"Experiment.jit_compile", "Experiment.prefetch", "Experiment.mixed_precision"}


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
    port: int | None = None
    listen_everywhere: bool = False
    init_from: str | None = None
    callbacks: Sequence[Callback] = ()

    @classmethod
    def create(
        cls,
        gin_files: PathLike | Sequence[PathLike],
        gin_params: str | Sequence[str] = (),
        **options: Any,
    ) -> "Request":
        default = (gin_text.DEFAULT,) if options.get("env") else ()
        return cls(as_strings(gin_files) or default, as_strings(gin_params), **options)

    def __post_init__(self) -> None:
        if not self.gin_files:
            raise ConfigError(
                "name a config, such as --gin_file=bandit/pe_pooling.gin, or an --env"
            )
        if not isinstance(self.env, str | None):
            raise ConfigError("env must be an id here: pe_agents.learn takes classes and objects")
        for name in self.gin_files:
            gin_text.find_file(name)
        for name, kind in (("seed", Whole), ("steps", Count), ("port", Port)):
            require(name, getattr(self, name), kind | None)
        if self.listen_everywhere and self.port is None:
            raise ConfigError("listen_everywhere needs a port")

    @property
    def bindings(self) -> tuple[str, ...]:
        """`gin_params`, then the options that stand for a binding."""
        options = {
            "seed": self.seed,
            "steps": self.steps,
            "environment": self.env,
            "init_from": self.init_from,
            "remote_actors": True if self.port else None,
        }
        return self.gin_params + tuple(
            f"Experiment.{key} = {value!r}" for key, value in options.items() if value is not None
        )

    @property
    def label(self) -> str:
        """The agent's name in reports: the same for every seed and environment."""
        return self.name or " ".join([self._stems, *self._variant])

    def bound_values(self) -> dict[str, Any]:
        """What the files and bindings set, read as text."""
        return gin_text.bound_values(self.gin_files, self.bindings)

    def shared_with_actors(self) -> dict[str, str]:
        """The bindings on which a learner and its actors must agree."""
        own = FREE_TO_CHANGE | _BY_DEVICE | {"Experiment.remote_actors", "Experiment.init_from"}
        return {key: repr(value) for key, value in self.bound_values().items() if key not in own}

    def imports_modules(self) -> bool:
        """Whether it names code beyond this project's: by import, environment or wrapper."""
        texts = (passage.text for passage in gin_text.passages(self.gin_files, self.bindings))
        lines = (line for text in texts for line in gin_text.statements(text))
        return any(isinstance(line, config_parser.ImportStatement) for line in lines) or any(
            name.endswith((".wrappers", "python_object.name"))
            or ":" in repr(value).replace(": ", "")
            for name, value in self.bound_values().items()
        )

    def fingerprint(self) -> str:
        """Equal for requests that bind the same values."""
        return digest(repr(sorted(self.bound_values().items())), length=16)

    def config_digest(self) -> str:
        """Likewise, but a longer run has the same."""
        fixed = (pair for pair in self.bound_values().items() if pair[0] not in FREE_TO_CHANGE)
        return digest(repr(sorted(fixed)))

    def default_folder(self) -> Path:
        """The same for the same request, so that repeating a command resumes it."""
        bound = self.bound_values()
        named = (bound.get("Experiment.environment"), bound.get("Experiment.seed", 0))
        environment, seed = (str(bound.get(str(x).removeprefix("%"), x)) for x in named)
        variant = [digest("\n".join(self._variant))] if self._variant else []
        variant += ["actors"] if self.port else []
        parts = [self.name or self._stems, *variant, environment.rpartition(":")[2], f"seed{seed}"]
        return Path("runs", "-".join(map(slug, parts)))

    @property
    def _variant(self) -> list[str]:
        """The bindings that set this agent apart from its files."""
        others = FREE_TO_CHANGE | {"Experiment.seed", "Experiment.environment"}
        bound = gin_text.bound_values((), self.gin_params)
        bound |= {"Experiment.init_from": self.init_from} if self.init_from else {}
        return [f"{key}={value!r}" for key, value in sorted(bound.items()) if key not in others]

    @property
    def _stems(self) -> str:
        return "+".join(map(_short_name, self.gin_files))


def _short_name(gin_file: str) -> str:
    """`q_lambda/gym.gin` must not share its runs' name and folder with `swarm/gym.gin`."""
    path = gin_text.find_file(gin_file).resolve()
    is_shipped = path.parent.parent == gin_text.SHIPPED
    if is_shipped and path.parent.name != "agents":  # An overlay's name is its own.
        return f"{path.parent.name}-{path.stem}"
    return Path(gin_file).stem
