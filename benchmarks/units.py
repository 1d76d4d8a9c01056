"""A wrapper that a run imports by name, and so apart from the command and its flags."""

import gymnasium
import numpy as np


def in_other_units(env: gymnasium.Env, currency: float) -> gymnasium.Env:
    """Each observed number gets a factor and an offset of its own, and loses its bounds."""
    rng, space = (
        np.random.default_rng(0),
        gymnasium.spaces.Box(-np.inf, np.inf, env.observation_space.shape),
    )
    factor, offset = 10 ** rng.uniform(-4, 4, space.shape), rng.uniform(-100, 100, space.shape)
    env = gymnasium.wrappers.TransformReward(env, lambda reward: currency * float(reward))
    return gymnasium.wrappers.TransformObservation(
        env, lambda x: np.float32(factor * (x + offset)), space
    )
