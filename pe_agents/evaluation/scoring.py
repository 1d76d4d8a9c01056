"""Scoring a policy on a fixed set of games."""

import math
from collections.abc import Callable

import numpy as np

from pe_agents.agents.policies import SeededPolicy
from pe_agents.drivers import make_driver
from pe_agents.envs import Environment
from pe_agents.errors import EnvironmentFault

Scores = dict[str, np.ndarray]  # Each score, and "length", of each episode.

_CHUNK_TICKS = 25


class Evaluator:
    """Plays the same episodes at every call, with whatever weights the policy has then."""

    def __init__(
        self,
        env: Environment,
        policy: SeededPolicy,
        episodes: int,
        seed: int,
        jit_compile: bool = False,
    ) -> None:
        self._policy = policy
        self._episodes = episodes
        self._seed = seed
        self.driver = make_driver(env, policy, None, _CHUNK_TICKS * env.batch_size, jit_compile)

    def __call__(self, between_chunks: Callable[[], None] = lambda: None) -> Scores:
        driver, num_envs = self.driver, self.driver.env.batch_size
        # Each environment plays a quota. The first episodes to end would be the short ones.
        rounds = math.ceil(self._episodes / num_envs)
        quotas = (self._episodes - np.arange(num_envs) + num_envs - 1) // num_envs
        scores = {name: np.zeros([rounds, num_envs]) for name in driver.total_names}
        played = np.zeros(num_envs, int)

        self._policy.reseed(self._seed)
        driver.restart(self._seed)
        while (played < quotas).any():
            between_chunks()
            chunk = driver.advance(np.zeros(driver.max_ticks, int))
            if not np.isfinite(chunk.totals["return"]).all():
                raise EnvironmentFault(
                    f"{driver.env.name} gives a NaN or infinite reward in evaluation"
                )
            episode = played + np.cumsum(chunk.ended, axis=0) - 1
            ticks, envs = np.nonzero(chunk.ended & (episode < quotas))
            for name, totals in chunk.totals.items():
                scores[name][episode[ticks, envs], envs] = totals[ticks, envs]
            played += chunk.ended.sum(axis=0)
        return {name: values.ravel()[: self._episodes] for name, values in scores.items()}
