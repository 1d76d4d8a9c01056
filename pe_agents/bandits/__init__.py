"""The Bernoulli bandit: its environment, its backup, classical baselines and the exact optimum."""

from pe_agents.bandits.environment import BernoulliBandit, beta_rates, one_good_arm, uniform_rates
from pe_agents.bandits.exact import exact_regret
from pe_agents.bandits.optimum import optimal_regret
from pe_agents.bandits.policies import FiniteHorizonIndex, Greedy, Oracle, RandomArm, Thompson, Ucb1
from pe_agents.bandits.posterior_backup import PosteriorBackup

__all__ = [
    "BernoulliBandit",
    "FiniteHorizonIndex",
    "Greedy",
    "Oracle",
    "PosteriorBackup",
    "RandomArm",
    "Thompson",
    "Ucb1",
    "beta_rates",
    "exact_regret",
    "one_good_arm",
    "optimal_regret",
    "uniform_rates",
]
