"""Actions for trying an environment out."""

import numpy as np
from tf_agents.trajectories import TimeStep

from pe_agents.envs.interface import Environment, Masked
from pe_agents.errors import ConfigError


def first_actions(env: Environment, time_step: TimeStep) -> np.ndarray:
    """The lowest playable action in each environment."""
    if isinstance(time_step.observation, Masked):
        return np.argmax(time_step.observation.action_mask, axis=1)
    return np.zeros([env.batch_size, *env.action_spec().shape], np.int64)


def random_actions(env: Environment, time_step: TimeStep, rng: np.random.Generator) -> np.ndarray:
    """Any playable action, uniformly."""
    if isinstance(time_step.observation, Masked):
        mask = np.asarray(time_step.observation.action_mask)
        if not mask.any(axis=1).all():
            raise ConfigError(f"{env.name}'s action mask allows no action in mid-episode")
        return np.argmax(mask * rng.uniform(1, 2, mask.shape), axis=1)
    spec = env.action_spec()
    return rng.integers(0, int(spec.maximum) + 1, [env.batch_size, *spec.shape])
