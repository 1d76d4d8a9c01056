"""Batched environments behind one interface."""

from pe_agents.envs.ab_test import AbTest
from pe_agents.envs.atari import Atari
from pe_agents.envs.bandit import BernoulliBandit, beta_rates, one_good_arm, uniform_rates
from pe_agents.envs.deep_sea import DeepSea
from pe_agents.envs.gymnasium_adapter import Gymnasium
from pe_agents.envs.interface import Environment, Goal, Step
from pe_agents.envs.registry import make
from pe_agents.envs.tensor_environment import TensorEnvironment

__all__ = [
    "AbTest",
    "Atari",
    "BernoulliBandit",
    "DeepSea",
    "Environment",
    "Goal",
    "Gymnasium",
    "Step",
    "TensorEnvironment",
    "beta_rates",
    "make",
    "one_good_arm",
    "uniform_rates",
]
