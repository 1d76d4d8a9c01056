"""Actions for trying an environment out."""

import numpy as np
from tf_agents.trajectories import TimeStep

from pe_agents.envs.interface import Environment, Masked
from pe_agents.errors import ConfigError
from pe_agents.runtime.actions import ActionLayout


def first_actions(env: Environment, time_step: TimeStep) -> np.ndarray:
    """The lowest playable action in each environment."""
    if isinstance(time_step.observation, Masked):
        return ActionLayout.of(env.action_spec()).best(
            np.asarray(time_step.observation.action_mask)
        )
    return np.zeros([env.batch_size, *env.action_spec().shape], np.int64)


def random_actions(env: Environment, time_step: TimeStep, rng: np.random.Generator) -> np.ndarray:
    """Any playable action, uniformly."""
    layout = ActionLayout.of(env.action_spec())
    if isinstance(time_step.observation, Masked):
        mask = np.asarray(time_step.observation.action_mask)
        if not layout.is_playable(mask):
            raise ConfigError(f"{env.name}'s action mask allows no action in mid-episode")
        return layout.best(mask * rng.uniform(1, 2, mask.shape))
    return rng.integers(0, layout.sizes, [env.batch_size, *layout.sizes.shape])
