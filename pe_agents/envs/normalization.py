"""The statistics of Gymnasium's `NormalizeObservation`, which are part of the trained policy.

They travel as one array: the mean, the variance and the count, each in the observation's shape.
"""

from collections.abc import Iterator

import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium.wrappers import NormalizeObservation

from pe_agents.errors import ConfigError

INFO = "pe_agents_statistics"


class Normalization(tf.Module):
    """The statistics of all copies together.

    Attributes:
        is_last: Whether no later wrapper changes the observation.
    """

    def __init__(self, env: gymnasium.Env, wrapper: NormalizeObservation) -> None:
        super().__init__()
        shape = [3, *wrapper.observation_space.shape]  # type: ignore[misc]
        self.statistics = tf.Variable(tf.zeros(shape, tf.float64), trainable=False)
        self._epsilon = wrapper.epsilon
        later = _layers(env, down_to=wrapper)
        self.is_last = env.observation_space is wrapper.observation_space and not any(
            isinstance(layer, gymnasium.ObservationWrapper) for layer in later
        )

    def pool(self, copies: np.ndarray) -> None:
        """The count is each copy's share, so that loading the result into all adds nothing."""
        means, variances, counts = copies.swapaxes(0, 1)
        mean = np.average(means, axis=0, weights=counts)
        variance = np.average(variances + (means - mean) ** 2, axis=0, weights=counts)
        self.statistics.assign([mean, variance, counts.mean(axis=0)])

    def forget(self) -> None:
        self.statistics.assign(tf.zeros_like(self.statistics))

    def known(self) -> np.ndarray | None:
        statistics = self.statistics.numpy()
        return statistics if statistics[2].all() else None

    def __call__(self, observation: tf.Tensor) -> tf.Tensor:
        mean, variance, _ = tf.unstack(tf.cast(self.statistics, tf.float32))
        return (observation - mean) / tf.sqrt(variance + self._epsilon)


def wrapper_in(env: gymnasium.Env) -> NormalizeObservation | None:
    """One that its user has frozen has nothing to keep."""
    found = [
        x for x in _layers(env) if isinstance(x, NormalizeObservation) and x.update_running_mean
    ]
    if len(found) > 1:
        raise ConfigError(
            "only one NormalizeObservation can be kept with a policy: remove the rest"
        )
    return found[0] if found else None


def statistics_of(wrapper: NormalizeObservation) -> np.ndarray:
    running = wrapper.obs_rms
    return np.array(np.broadcast_arrays(running.mean, running.var, running.count), np.float64)


def load(wrapper: NormalizeObservation, statistics: np.ndarray, frozen: bool) -> None:
    running = wrapper.obs_rms
    running.mean, running.var, running.count = *statistics[:2], statistics[2].max()
    wrapper.update_running_mean = not frozen


def _layers(env: gymnasium.Env, down_to: gymnasium.Env | None = None) -> Iterator[gymnasium.Env]:
    while isinstance(env, gymnasium.Wrapper) and env is not down_to:
        yield env
        env = env.env
