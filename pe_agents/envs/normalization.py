"""The running statistics of Gymnasium's `NormalizeObservation` and `NormalizeReward`.

They travel as one array: the mean, the variance and the count, each in the shape of one value.
"""

import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from pe_agents.envs.wrappers import MASK_INFO, layers
from pe_agents.errors import ConfigError

# By their key in `info`: each wrapper, and the attribute that holds its statistics.
OBSERVATIONS, REWARDS = "pe_agents_observation_statistics", "pe_agents_reward_statistics"
_WRAPPERS = {
    OBSERVATIONS: (NormalizeObservation, "obs_rms"),
    REWARDS: (NormalizeReward, "return_rms"),
}


class Normalizer:
    """Such a wrapper, in one copy of an environment."""

    def __init__(self, wrapper: NormalizeObservation | NormalizeReward, attribute: str) -> None:
        self.wrapper, self._running = wrapper, getattr(wrapper, attribute)

    def statistics(self) -> np.ndarray:
        running = self._running
        return np.array(np.broadcast_arrays(running.mean, running.var, running.count), np.float64)

    def load(self, statistics: np.ndarray, frozen: bool) -> None:
        running = self._running
        running.mean, running.var, running.count = *statistics[:2], statistics[2].max()
        self.wrapper.update_running_mean = not frozen


def normalizers_in(env: gymnasium.Env) -> dict[str, Normalizer]:
    """One that its user has frozen has nothing to keep."""
    normalizers = {}
    for key, (kind, attribute) in _WRAPPERS.items():
        found = [x for x in layers(env) if isinstance(x, kind) and x.update_running_mean]  # type: ignore[attr-defined]
        if len(found) > 1:
            raise ConfigError(f"a run can keep only one {kind.__name__}: remove the rest")
        if found:
            normalizers[key] = Normalizer(found[0], attribute)  # type: ignore[arg-type]
    return normalizers


class PooledStatistics(tf.Module):
    """Those of all copies together, in a variable that a checkpoint holds."""

    def __init__(self, normalizer: Normalizer) -> None:
        super().__init__()
        self.statistics = tf.Variable(np.zeros_like(normalizer.statistics()), trainable=False)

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


class Normalization(PooledStatistics):
    """Those of observations, which are part of the trained policy.

    Attributes:
        is_last: Whether no later wrapper changes the observation, so that an export can normalise.
    """

    def __init__(self, spare_env: gymnasium.Env, normalizer: Normalizer) -> None:
        """`spare_env` holds the normaliser, and is of no use afterwards."""
        super().__init__(normalizer)
        self._epsilon = normalizer.wrapper.epsilon
        self.is_last = _is_last(normalizer.wrapper, spare_env)  # type: ignore[arg-type]

    def is_in_export(self) -> bool:
        """Format 1 kept no statistics, and its exports take the normalised observation."""
        return self.is_last and self.known() is not None

    def switch_off(self) -> None:
        """From their next `restart` on, environments that follow it leave observations raw."""
        ones = np.ones(self.statistics.shape[1:])
        self.statistics.assign([0 * ones, ones - self._epsilon, ones])

    def __call__(self, observation: tf.Tensor) -> tf.Tensor:
        mean, variance, _ = tf.unstack(tf.cast(self.statistics, tf.float32))
        return (observation - mean) / tf.sqrt(variance + self._epsilon)


def _is_last(wrapper: NormalizeObservation, env: gymnasium.Env) -> bool:
    later = list(layers(env))[: list(layers(env)).index(wrapper)]
    space = wrapper.observation_space
    if env.observation_space is not space or any(
        isinstance(layer, gymnasium.ObservationWrapper) for layer in later
    ):
        return False
    # Any wrapper may clip in its `step`, so see whether extreme values come through.
    ramp = np.float32(1e6 + np.arange(np.prod(space.shape))).reshape(space.shape)  # type: ignore[arg-type]
    env.set_wrapper_attr("reports_masks", True)
    for extreme in (ramp, -ramp):
        wrapper.observation = lambda _, extreme=extreme: extreme.copy()  # type: ignore[method-assign, misc, assignment]
        first, info = env.reset(seed=0)
        second, *_ = env.step(env.action_space.start + np.argmax(info.get(MASK_INFO, 1)))  # type: ignore[attr-defined]
        if not (np.array_equal(first, extreme) and np.array_equal(second, extreme)):
            return False
    return True
