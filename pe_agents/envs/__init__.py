"""Batched environments behind one interface."""

from pe_agents.envs.atari import Atari
from pe_agents.envs.deep_sea import DeepSea
from pe_agents.envs.gymnasium_adapter import Gymnasium
from pe_agents.envs.interface import Environment, Goal, Masked, Step
from pe_agents.envs.registry import make
from pe_agents.envs.tensor_environment import Effect, TensorEnvironment
from pe_agents.envs.tf_agents_adapter import GymnasiumPyEnvironment, GymnasiumTFEnvironment

__all__ = [
    "Atari",
    "DeepSea",
    "Effect",
    "Environment",
    "Goal",
    "Gymnasium",
    "GymnasiumPyEnvironment",
    "GymnasiumTFEnvironment",
    "Masked",
    "Step",
    "TensorEnvironment",
    "make",
]
