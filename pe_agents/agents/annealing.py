"""Schedules under which n falls and γ rises."""

import dataclasses
from typing import Annotated

import gin
import tensorflow as tf

from pe_agents import limits
from pe_agents.annotations import Range, checked
from pe_agents.replay.interface import Horizon

_LEAST_GAP = 1e-4  # Between γ and 1, which a geometric path never reaches.


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Annealing:
    """n and 1 − γ move geometrically from these values to the backup's (Schwarzer et al. 2023).

    Long returns teach a new network quickly, and short ones are less biased in the end.

    Attributes:
        n_step: At the start.
        gamma: At the start.
        share: Of the run, or of the time between two resets, that the move takes.
    """

    n_step: Annotated[int, Range(1, limits.N_STEP)] = 10
    gamma: Annotated[float, Range(0, 1 - _LEAST_GAP)] = 0.97
    share: Annotated[float, Range(1e-9, 1)] = 0.25

    def horizon(self, final: Horizon, progress: tf.Tensor) -> Horizon:
        """`progress` goes from 0 to 1 over the run, or between two resets."""
        done = tf.minimum(progress / self.share, 1)

        def between(first: float, last: float) -> tf.Tensor:
            return first * (last / first) ** done

        n_step = tf.cast(tf.round(between(self.n_step, final.n_step)), tf.int64)
        gamma = 1 - between(1 - self.gamma, max(1 - final.gamma, _LEAST_GAP))
        return Horizon(n_step, tf.where(done < 1, gamma, final.gamma))
