"""Scoring a policy on a fixed set of games."""

import collections
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType

from pe_agents.agents.policies import SeededPolicy
from pe_agents.drivers import make_driver
from pe_agents.drivers.host_program import HostProgram
from pe_agents.drivers.hosted import checked_step, gains_of
from pe_agents.envs import Environment, TensorEnvironment
from pe_agents.envs.random_play import first_actions
from pe_agents.errors import EnvironmentFault
from pe_agents.runtime import xla

Scores = dict[str, np.ndarray]  # Each score of each episode, its "length" and if "truncated".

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
        rounds = math.ceil(self._episodes / num_envs)
        quotas = _quotas(self._episodes, num_envs)
        scores = {name: np.zeros([rounds, num_envs]) for name in driver.total_names}
        played, ticks_played = np.zeros(num_envs, int), 0

        self._policy.reseed(self._seed)
        driver.restart(self._seed)
        driver.env.limit_episodes(quotas)
        while (played < quotas).any():
            between_chunks()
            left = np.clip(self._ticks_needed - ticks_played, _SHORT_CHUNK_TICKS, driver.max_ticks)
            chunk = driver.advance(np.zeros(left, int))
            _require_finite(chunk.totals["return"], driver.env)
            episode = played + np.cumsum(chunk.ended, axis=0) - 1
            ticks, envs = np.nonzero(chunk.ended & (episode < quotas))
            for name, totals in chunk.totals.items():
                scores[name][episode[ticks, envs], envs] = totals[ticks, envs]
            played += chunk.ended.sum(axis=0)
            ticks_played += len(chunk.ended)
        self._ticks_needed = ticks_played - len(chunk.ended) + ticks.max() + 1
        return {name: values.ravel()[: self._episodes] for name, values in scores.items()}


def play_in_order(
    env: Environment,
    choose: Callable[[Any], np.ndarray],
    begin: Callable[[], None],
    episodes: int,
    seed: int,
) -> Scores:
    """An `Evaluator`'s games, each from `begin` to its end before the next, for a function.

    The games depend on the whole batch, so that is restarted for each of its copies in turn.
    """
    copy = (_CompiledCopy if isinstance(env, TensorEnvironment) else _HostedCopy)(env)
    scores: Scores = collections.defaultdict(lambda: np.zeros(episodes))
    for index, quota in enumerate(_quotas(episodes, env.batch_size)):
        observation = copy.restart(seed, index)
        env.limit_episodes(quota * (np.arange(env.batch_size) == index))
        for episode in range(index, episodes, env.batch_size):
            begin()
            ended = False
            while not ended:
                observation, ended, gains = copy.step(choose(observation))
                for name, gain in gains.items():
                    scores[name][episode] += gain
            _require_finite(scores["return"][episode], env)
    return dict(scores)


class _HostedCopy:
    """One copy of a batch, as an environment of its own."""

    def __init__(self, env: Environment) -> None:
        self._env = env

    def restart(self, seed: int, index: int) -> Any:
        self._index, self._time_step = index, self._env.restart(seed)
        return self._own(self._time_step.observation)

    def step(self, action: np.ndarray) -> tuple[Any, bool, dict[str, float]]:
        """What to act on next, whether the episode has ended, and what its scores have gained."""
        actions = first_actions(self._env, self._time_step)
        actions[self._index] = action
        step = checked_step(self._env, actions)
        self._time_step, ended = step.time_step, step.outcome.step_type == StepType.LAST
        gains = {name: x[self._index] for name, x in gains_of(self._env, step).items()}
        return self._own(step.time_step.observation), ended[self._index], gains

    def _own(self, batch: Any) -> Any:
        return tf.nest.map_structure(lambda x: np.asarray(x)[self._index].copy(), batch)


class _CompiledCopy(_HostedCopy):
    """Its step is one program, which returns only this copy's part."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._spec = env.time_step_spec().observation

        def step(index: tf.Tensor, action: tf.Tensor) -> Any:
            outcome, time_step, scores = env.advance(tf.repeat(action[None], env.batch_size, 0))
            gains = tf.cast([scores[name] for name in env.score_names], tf.float64)
            results = outcome.is_last(), tf.transpose(gains), time_step.observation
            return tf.nest.map_structure(lambda x: tf.gather(x, index), results)

        number, gains = tf.TensorSpec([], tf.int64), tf.TensorSpec(len(env.score_names), tf.float64)
        inputs = number, tf.TensorSpec(env.action_spec().shape, tf.int64)
        outputs = tf.TensorSpec([], tf.bool), gains, self._spec
        self._step = HostProgram(step, inputs, outputs, xla.is_allowed())

    def step(self, action: np.ndarray) -> tuple[Any, bool, dict[str, float]]:
        ended, gains, *leaves = self._step(np.int64(self._index), np.int64(action))
        named = dict(zip(self._env.score_names, gains, strict=True)) | {"length": 1}
        return tf.nest.pack_sequence_as(self._spec, [x[()] for x in leaves]), bool(ended), named


def _quotas(episodes: int, copies: int) -> np.ndarray:
    """How many each copy plays. The first episodes to end would be the short ones."""
    return (episodes - np.arange(copies) + copies - 1) // copies


def _require_finite(returns: np.ndarray, env: Environment) -> None:
    if not np.isfinite(returns).all():
        raise EnvironmentFault(f"{env.name} gives a NaN or infinite reward in evaluation")
