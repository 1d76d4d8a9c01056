"""The settings of prioritised replay."""

import dataclasses

import gin
import tensorflow as tf

from pe_agents.errors import require_integer, require_number


@gin.register(module="pe_agents")
@dataclasses.dataclass(frozen=True)
class Prioritization:
    """Proportional prioritised replay, with the exponents of Schaul et al. 2016.

    Attributes:
        priority_exponent: α. A transition is sampled in proportion to its priority to this power.
        initial_importance_exponent: β, which rises linearly to 1 over `anneal_steps`.
        min_priority: ε, added to the size of each TD error so that no transition is forgotten.
    """

    priority_exponent: float = 0.6
    initial_importance_exponent: float = 0.4
    anneal_steps: int = 100_000
    min_priority: float = 1e-6

    def __post_init__(self) -> None:
        for name in ("priority_exponent", "initial_importance_exponent"):
            require_number(f"Prioritization.{name}", getattr(self, name), high=1)
        require_integer("Prioritization.anneal_steps", self.anneal_steps)
        require_number("Prioritization.min_priority", self.min_priority, 1e-20, 1e20)

    def importance_exponent(self, env_steps: tf.Tensor) -> tf.Tensor:
        left = tf.maximum(1 - tf.cast(env_steps, tf.float32) / self.anneal_steps, 0)
        return 1 - left * (1 - self.initial_importance_exponent)
