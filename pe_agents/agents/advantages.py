"""The two ways in which PPO tells how good an action was: by a critic, or by its group."""

import abc
from typing import NamedTuple

import tensorflow as tf
from tf_agents.trajectories import StepType, TimeStep, Transition
from tf_agents.typing import types

from networks import keras
from networks.equivariant import pool
from pe_agents.agents.algorithm import State, hidden_state
from pe_agents.agents.rollout_buffer import RolloutBuffer
from pe_agents.envs.groups import episode_numbers
from pe_agents.errors import RunError
from pe_agents.rules.policy_gradients import generalized_advantages, group_advantages


class Estimates(NamedTuple):
    """For each step of a rollout, as `[envs, time]`."""

    advantage: tf.Tensor
    is_used: tf.Tensor  # In this update.
    returns: tf.Tensor | tuple[()] = ()  # What a critic is fitted to.


class Estimator(abc.ABC):
    """The rollout holds its `note` of each step, as the second part of the step's info."""

    networks: tuple[keras.Model, ...] = ()
    note_spec: types.NestedTensorSpec = ()
    rollouts_kept = 1
    statistic_name: str

    def note(self, time_step: TimeStep, outcome: TimeStep) -> types.NestedTensor:
        return ()

    def kept_of(self, outcome: TimeStep) -> TimeStep:
        return outcome

    @abc.abstractmethod
    def estimate(self, steps: Transition, rollout: RolloutBuffer) -> Estimates: ...

    def losses(self, observation: types.NestedTensor, batch: Estimates) -> dict[str, tf.Tensor]:
        return {}

    def require_no_fault(self) -> None:  # noqa: B027 - a critic has none.
        pass

    @abc.abstractmethod
    def state(self) -> State: ...


class Critic(Estimator):
    """GAE, standardised over the rollout.

    A state's value is the mean of the network's outputs, so an equivariant one makes it invariant.
    """

    statistic_name = "value_loss"

    def __init__(
        self, network: keras.Model, gamma: float, lambda_: float, reward_scale: float
    ) -> None:
        self.networks = (network,)
        self._gamma, self._lambda, self._reward_scale = gamma, lambda_, reward_scale

    def estimate(self, steps: Transition, rollout: RolloutBuffer) -> Estimates:
        (before, _, after), held = steps, rollout.unordered()
        value, next_value = (
            tf.gather(self._value(x.observation), rollout.places())
            for x in (held.time_step, held.next_time_step)
        )
        reward, discount = self._reward_scale * after.reward, self._gamma * after.discount
        advantage = generalized_advantages(
            reward, discount, value, next_value, before.is_mid(), self._lambda
        )
        mean, variance = tf.nn.moments(advantage, [0, 1])
        standard = tf.math.divide_no_nan(advantage - mean, tf.sqrt(variance))
        return Estimates(standard, tf.ones_like(reward, tf.bool), returns=advantage + value)

    def losses(self, observation: types.NestedTensor, batch: Estimates) -> dict[str, tf.Tensor]:
        errors = self._value(observation, training=True) - batch.returns
        return {self.statistic_name: tf.reduce_mean(errors**2)}

    def state(self) -> State:
        (network,) = self.networks
        return {"critic": list(network.weights), **hidden_state("whole_critic", network)}

    def _value(self, observation: types.NestedTensor, training: bool = False) -> tf.Tensor:
        outputs = self.networks[0](observation, training=training)[:, 0]
        return pool("mean", outputs[..., None], outputs != float("-inf"))[:, 0, 0]


class Episode(NamedTuple):
    """Of each step."""

    number: tf.Tensor  # In order of beginning, as `Environment.play_in_groups` counts.
    return_so_far: tf.Tensor  # With this step's reward.


class Groups(Estimator):
    """An episode's return, beside those of the others from its seed.

    A group is learned from once: when its last episode has ended within the latest `ticks`.
    """

    note_spec = Episode(tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.float64))
    rollouts_kept = 2  # A group that ends in this one may have begun in the one before.
    statistic_name = "used_share"

    def __init__(self, size: int, num_envs: int, ticks: int) -> None:
        self._size, self._ticks = size, ticks
        self._numbers, self._lengths, self._longest = (
            tf.Variable([first] * num_envs, dtype=tf.int64, trainable=False) for first in (-1, 0, 0)
        )
        self._returns = tf.Variable(tf.zeros([num_envs], tf.float64), trainable=False)

    def note(self, time_step: TimeStep, outcome: TimeStep) -> Episode:
        begins = tf.equal(time_step.step_type, StepType.FIRST)
        numbers = episode_numbers(tf.reduce_max(self._numbers), begins, self._size)
        numbers = tf.where(begins, numbers, self._numbers)
        returns, lengths = (
            tf.where(begins, tf.zeros_like(total), total) + tf.cast(gain, total.dtype)
            for total, gain in [(self._returns, outcome.reward), (self._lengths, 1)]
        )
        ended = tf.cast(tf.equal(outcome.step_type, StepType.LAST), tf.int64)
        self._numbers.assign(numbers)
        self._returns.assign(returns)
        self._lengths.assign(lengths)
        self._longest.assign(tf.maximum(self._longest, ended * lengths))
        return Episode(numbers, returns)

    def kept_of(self, outcome: TimeStep) -> TimeStep:
        return outcome._replace(observation=())

    def estimate(self, steps: Transition, rollout: RolloutBuffer) -> Estimates:
        ends = steps.next_time_step.is_last() & rollout.is_written()
        advantage, is_due = self.advantages(steps.action_step.info[1], ends)
        return Estimates(advantage, is_due & rollout.is_written())

    def advantages(self, episodes: Episode, ends: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For `[envs, time]` steps, each one's advantage, and whether its group is due."""
        envs, length = ends.shape
        # A step begins at most one episode, and a restart skips fewer than it begins.
        slots = 2 * envs * length
        oldest = (tf.reduce_max(episodes.number) // self._size + 1) * self._size - slots
        is_recent = episodes.number >= oldest
        place, ends = tf.maximum(episodes.number - oldest, 0), ends & is_recent

        def at_ends(values: tf.Tensor) -> tf.Tensor:
            values = tf.where(ends, tf.cast(values, tf.float64), tf.constant(0, tf.float64))
            return tf.reshape(tf.math.unsorted_segment_sum(values, place, slots), [-1, self._size])

        is_whole = tf.reduce_all(at_ends(1) == 1, axis=1)
        is_new = tf.reduce_any(at_ends(tf.range(length) >= length - self._ticks) > 0, axis=1)
        advantages = tf.reshape(group_advantages(at_ends(episodes.return_so_far)), [-1])
        is_due = tf.gather(is_whole & is_new, place // self._size) & is_recent
        return tf.cast(tf.gather(advantages, place), tf.float32), is_due

    def require_no_fault(self) -> None:
        lengths = self._longest.numpy()
        if (longest := lengths.max()) > self.rollouts_kept * self._ticks:
            raise RunError(
                f"an episode took {longest:,} steps, so its start is gone before its group can be "
                f"learned from: raise Schedule.update_every_steps (in Python, rollout_steps) to at "
                f"least {longest * len(lengths):,}, or leave group_size at 1"
            )

    def state(self) -> State:
        return {"groups": [self._numbers, self._returns, self._lengths, self._longest]}
