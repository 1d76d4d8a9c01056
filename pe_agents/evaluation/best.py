"""The weights that have evaluated best so far."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pe_agents.errors import ConfigError, one_line
from pe_agents.runs import files
from pe_agents.runs.folder import RunFolder

FILE = "best.npz"  # In each checkpoint, and in a finished run's folder.


@dataclasses.dataclass
class BestPolicy:
    """`score` chose these weights among many, so it flatters them and is never quoted."""

    score: float = -math.inf
    step: int | None = None
    values: list[np.ndarray] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, run: RunFolder) -> "BestPolicy":
        checkpoints = [] if run.read_summary()["finished"] else run.complete_checkpoints()
        if (best := cls.read([run.path, *checkpoints][-1])).step is None:
            raise ConfigError(f"{run.path} has kept no best policy: there is no {FILE}")
        return best

    @classmethod
    def read(cls, folder: Path) -> "BestPolicy":
        if not (path := folder / FILE).exists():
            return cls()
        try:
            with np.load(path) as stored:
                score, step, *values = stored.values()
            return cls(float(score), int(step), values)
        except Exception as error:  # NumPy and zipfile have many, by where the damage lies.
            raise ConfigError(f"{path} is damaged: {one_line(error)}") from error

    def write(self, folder: Path) -> None:
        if self.step is not None:
            with files.replacing(folder / FILE) as partial, partial.open("wb") as file:
                np.savez(file, self.score, self.step, *self.values)

    def consider(self, score: float, step: int, state: Mapping[str, Any]) -> None:
        if score >= self.score:
            self.score, self.step = score, step
            self.values = [variable.numpy() for variable in tf.nest.flatten(state)]

    def give_to(self, state: Mapping[str, Any]) -> None:
        if len(variables := tf.nest.flatten(state)) != len(self.values):
            raise ConfigError(f"{FILE} does not fit this export: launch.train writes both again")
        for variable, value in zip(variables, self.values, strict=True):
            variable.assign(value)
