"""Batched TF-Agents policies that play the arm with the highest index."""

import abc
import math
from typing import Any

import gin
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.trajectories import PolicyStep, TimeStep

from pe_agents.agents.policies import SeededPolicy
from pe_agents.bandits import finite_horizon
from pe_agents.bandits.environment import BernoulliBandit
from pe_agents.errors import ConfigError

_configurable = gin.configurable(module="pe_agents", denylist=["env"])


class IndexPolicy(SeededPolicy):
    """Never plays padding. Ties go to the first arm, which is a random one.

    All policies then meet a game's untried arms in one order, which pairs their scores.
    """

    def __init__(self, env: BernoulliBandit) -> None:
        if not isinstance(env, BernoulliBandit):
            raise ConfigError(f"{type(self).__name__} plays only a BernoulliBandit")
        super().__init__(env.time_step_spec(), env.action_spec(), seed=0)
        self.env = env

    @abc.abstractmethod
    def index(self, played: tf.Tensor, won: tf.Tensor, rounds_left: tf.Tensor) -> tf.Tensor:
        """All are `[batch, arms]`. Padding has been played 0 times."""

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        in_play = time_step.observation[..., 0] >= 0
        index = self.index(*tf.unstack(tf.maximum(time_step.observation, 0), axis=-1))
        return PolicyStep(tf.argmax(tf.where(in_play, index, -math.inf), axis=-1), policy_state)


@_configurable
class RandomArm(IndexPolicy):
    """Any arm, uniformly."""

    def index(self, played: tf.Tensor, won: tf.Tensor, rounds_left: tf.Tensor) -> tf.Tensor:
        return self.rng.uniform(tf.shape(played))


@_configurable
class Oracle(IndexPolicy):
    """The paper's MinRegret, which reads the true rates from its environment."""

    def index(self, played: tf.Tensor, won: tf.Tensor, rounds_left: tf.Tensor) -> tf.Tensor:
        return self.env.state.rates


@_configurable
class Ucb1(IndexPolicy):
    """UCB1 (Auer et al. 2002), with the constant of Xu et al. 2024. Tries each arm first."""

    def __init__(self, env: BernoulliBandit, c: float = 0.1 * math.sqrt(2)) -> None:
        super().__init__(env)
        self._c = c

    def index(self, played: tf.Tensor, won: tf.Tensor, rounds_left: tf.Tensor) -> tf.Tensor:
        rounds = tf.reduce_sum(played, axis=-1, keepdims=True)
        bound = won / played + self._c * tf.sqrt(tf.math.log(rounds) / played)
        return tf.where(played > 0, bound, math.inf)


@_configurable
class Thompson(IndexPolicy):
    """Thompson sampling from a Beta(1, 1) prior."""

    def index(self, played: tf.Tensor, won: tf.Tensor, rounds_left: tf.Tensor) -> tf.Tensor:
        seed = self.rng.uniform_full_int([2], tf.int32)
        return tfp.distributions.Beta(1 + won, 1 + played - won).sample(seed=seed)


@_configurable
class Greedy(IndexPolicy):
    """The highest posterior mean under a Beta(1, 1) prior."""

    def index(self, played: tf.Tensor, won: tf.Tensor, rounds_left: tf.Tensor) -> tf.Tensor:
        return (won + 1) / (played + 2)


@_configurable
class FiniteHorizonIndex(IndexPolicy):
    """The highest finite-horizon Gittins index under a Beta(1, 1) prior."""

    def __init__(self, env: BernoulliBandit) -> None:
        super().__init__(env)
        # As a constant, XLA would copy the table into the program.
        self._table = tf.Variable(finite_horizon.index_table(env.max_horizon), trainable=False)

    def index(self, played: tf.Tensor, won: tf.Tensor, rounds_left: tf.Tensor) -> tf.Tensor:
        state = (tf.cast(x, tf.int64) for x in (played, won, rounds_left))
        return tf.gather(self._table, finite_horizon.position(*state))
