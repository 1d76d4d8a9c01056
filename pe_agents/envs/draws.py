"""An environment's settings that each episode draws anew."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import tensorflow as tf

from pe_agents.annotations import Range, require
from pe_agents.errors import ConfigError


class Choices:
    """A whole number, or a list of them to draw from."""

    def __init__(self, name: str, value: int | Sequence[int]) -> None:
        choices = np.ravel(value)
        if not len(choices):
            raise ConfigError(f"{name} is empty")
        self._choices = np.array(choices, np.float32)
        self.largest = int(self._choices.max())

    def draw(self, rng: tf.random.Generator, count: int) -> tf.Tensor:
        return tf.gather(self._choices, rng.uniform([count], 0, len(self._choices), tf.int64))


class LogUniform:
    """A lowest and a highest value, to draw between on a log scale."""

    def __init__(self, name: str, bounds: Sequence[float], limit: float) -> None:
        bound = Annotated[float, Range(1e-9, limit)]
        require(name, bounds, tuple[bound, bound])
        require(f"the lowest {name}", bounds[0], Annotated[float, Range(0, bounds[1])])
        self._logs = np.log(bounds).tolist()

    def draw(self, rng: tf.random.Generator, count: int) -> tf.Tensor:
        return tf.exp(rng.uniform([count], *self._logs))
