"""Classical policies for the Bernoulli bandit, as yardsticks."""

from pe_agents.bandits.policies import Oracle, RandomArm, Thompson, Ucb1

__all__ = ["Oracle", "RandomArm", "Thompson", "Ucb1"]
