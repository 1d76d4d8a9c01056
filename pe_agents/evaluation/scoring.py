"""Scoring a policy on a fixed set of games."""

import math
from collections.abc import Callable

import numpy as np

from pe_agents.agents.policies import SeededPolicy
from pe_agents.drivers import make_driver
from pe_agents.envs import Environment
from pe_agents.errors import EnvironmentFault

Scores = dict[str, np.ndarray]  # Each score, and "length", of each episode.

_SHORT_CHUNK_TICKS, _LONGEST_CHUNK_TICKS = 25, 250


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
        chunk_steps = _LONGEST_CHUNK_TICKS * env.batch_size
        self.driver = make_driver(env, policy, None, chunk_steps, jit_compile)
        self._ticks_needed = 0  # By the last call, which the next is likely to resemble.

    def __call__(self, between_chunks: Callable[[], None] = lambda: None) -> Scores:
        driver, num_envs = self.driver, self.driver.env.batch_size
        # Each environment plays a quota. The first episodes to end would be the short ones.
        rounds = math.ceil(self._episodes / num_envs)
        quotas = (self._episodes - np.arange(num_envs) + num_envs - 1) // num_envs
        scores = {name: np.zeros([rounds, num_envs]) for name in driver.total_names}
        played, ticks_played = np.zeros(num_envs, int), 0

        self._policy.reseed(self._seed)
        driver.restart(self._seed)
        while (played < quotas).any():
            between_chunks()
            left = np.clip(self._ticks_needed - ticks_played, _SHORT_CHUNK_TICKS, driver.max_ticks)
            chunk = driver.advance(np.zeros(left, int))
            if not np.isfinite(chunk.totals["return"]).all():
                raise EnvironmentFault(
                    f"{driver.env.name} gives a NaN or infinite reward in evaluation"
                )
            episode = played + np.cumsum(chunk.ended, axis=0) - 1
            ticks, envs = np.nonzero(chunk.ended & (episode < quotas))
            for name, totals in chunk.totals.items():
                scores[name][episode[ticks, envs], envs] = totals[ticks, envs]
            played += chunk.ended.sum(axis=0)
            ticks_played += len(chunk.ended)
        self._ticks_needed = ticks_played - len(chunk.ended) + ticks.max() + 1
        return {name: values.ravel()[: self._episodes] for name, values in scores.items()}
