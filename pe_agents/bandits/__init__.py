"""Classical policies for the Bernoulli bandit and its exact optimum, as yardsticks."""

from pe_agents.bandits.exact import exact_regret
from pe_agents.bandits.optimum import optimal_regret
from pe_agents.bandits.policies import FiniteHorizonIndex, Greedy, Oracle, RandomArm, Thompson, Ucb1

__all__ = [
    "FiniteHorizonIndex",
    "Greedy",
    "Oracle",
    "RandomArm",
    "Thompson",
    "Ucb1",
    "exact_regret",
    "optimal_regret",
]
