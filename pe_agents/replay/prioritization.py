"""The settings of prioritised replay."""

import dataclasses
from typing import Annotated

import gin
import tensorflow as tf

from pe_agents.annotations import Count, Range, Share, checked
from pe_agents.runtime import clock


@gin.register(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Prioritization:
    """Proportional prioritised replay, with the exponents of Schaul et al. 2016.

    Attributes:
        priority_exponent: α. A transition is sampled in proportion to its priority to this power.
        initial_importance_exponent: β, which rises linearly to 1.
        anneal_steps: The environment steps that this takes. By default, the whole run.
        min_priority: ε, added to the size of each TD error so that no transition is forgotten.
    """

    priority_exponent: Share = 0.6
    initial_importance_exponent: Share = 0.4
    anneal_steps: Count | None = None
    min_priority: Annotated[float, Range(1e-20, 1e20)] = 1e-6

    def importance_exponent(self, env_steps: tf.Tensor) -> tf.Tensor:
        left = clock.share_left(env_steps, self.anneal_steps)
        return 1 - left * (1 - self.initial_importance_exponent)
