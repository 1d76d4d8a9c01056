"""The base of environments written in TensorFlow, which compile under XLA."""

import abc
from typing import Generic, NamedTuple, TypeVar

import tensorflow as tf
from tf_agents.environments import tf_environment
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import StepType, TimeStep, time_step_spec
from tf_agents.typing import types
from tf_agents.utils import nest_utils

from pe_agents import annotations
from pe_agents.envs.groups import SharedStarts
from pe_agents.envs.interface import Environment, Masked, Step
from pe_agents.envs.spaces import require_batch
from pe_agents.runtime import seeds
from pe_agents.runtime.actions import ActionLayout

State = TypeVar("State")


class Effect(NamedTuple):
    """What an action does besides changing the state. Each entry is `[batch]`."""

    reward: tf.Tensor
    terminated: tf.Tensor
    scores: dict[str, tf.Tensor]  # All of `score_names` but "return".


class TensorEnvironment(tf_environment.TFEnvironment, Environment, tf.Module, Generic[State]):
    """Keeps a subclass's state in variables, and restarts its episodes.

    It is also an ordinary `TFEnvironment`: `step` follows TF-Agents' convention, where
    the step after an episode's last begins the next. State is a nest of tensors
    `[batch, ...]`. Avoid int32, whose variables cannot live on a GPU.
    """

    shared_starts: SharedStarts | None = None

    def __init__(
        self,
        observation_spec: types.NestedTensorSpec,
        actions: int | types.BoundedTensorSpec,
        batch_size: int,
        seed: int,
        name: str | None = None,
    ) -> None:
        """`actions` is their number, or the spec of an action that is not one choice."""
        annotations.require("batch_size", batch_size, annotations.Count)
        require_batch("Experiment.num_envs", batch_size, observation_spec)
        tf.Module.__init__(self)
        self._title = name or type(self).__name__
        if not isinstance(actions, tf.TensorSpec):
            actions = tensor_spec.BoundedTensorSpec([], tf.int64, 0, actions - 1, "action")
        super().__init__(time_step_spec(observation_spec), actions, batch_size)
        self.rng = seeds.generator(seed, "environment")
        beginning = self._beginning()
        self._pack = lambda leaves: tf.nest.pack_sequence_as(beginning, leaves)
        self.leaves = [tf.Variable(x, trainable=False) for x in tf.nest.flatten(beginning)]

    @abc.abstractmethod
    def initial_state(self) -> State:
        """A new episode for each environment, drawn from `self.rng`."""

    @abc.abstractmethod
    def transition(self, state: State, action: tf.Tensor) -> tuple[State, Effect]: ...

    @abc.abstractmethod
    def observe(self, state: State) -> types.NestedTensor: ...

    def action_mask(self, state: State) -> tf.Tensor | None:
        """`[batch, actions]`: which can be played, at least one until the episode ends."""
        return None

    def offers_action_masks(self) -> bool:
        return type(self).action_mask is not TensorEnvironment.action_mask

    def use_action_masks(self) -> None:
        mask = tf.TensorSpec([ActionLayout.of(self.action_spec()).width], tf.bool)
        self._time_step_spec = time_step_spec(Masked(self.observation_spec(), mask))

    def play_in_groups(self, size: int) -> None:
        """A group shares what `initial_state` draws, and not what `transition` does."""
        self.shared_starts = SharedStarts(size, self._read())

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._title  # A module's own name must be an identifier.

    @property
    def state(self) -> State:
        return self._read()[0]

    def seed_games(self, seed: int) -> None:
        seeds.reseed(self.rng, seed, "environment")

    def restart(self, seed: int) -> TimeStep:
        self.seed_games(seed)
        return self.reset()

    def advance(self, action: tf.Tensor) -> Step:
        scores = self._play(action)
        outcome = self.current_time_step()
        return Step(outcome, self._begin_where(outcome.is_last()), scores)

    def _step(self, action: tf.Tensor) -> TimeStep:
        had_ended = self.current_time_step().is_last()
        self._play(action)
        return self._begin_where(had_ended)

    def _reset(self) -> TimeStep:
        self._write(self._beginning_where(tf.ones([self.batch_size], tf.bool)))
        return self.current_time_step()

    def _current_time_step(self) -> TimeStep:
        state, step_type, reward = self._read()
        discount = tf.cast(step_type != StepType.LAST, tf.float32)
        observation = self.observe(state)
        if isinstance(self.observation_spec(), Masked):
            shape = [self.batch_size, *self.observation_spec().action_mask.shape]
            mask = tf.ensure_shape(tf.cast(self.action_mask(state), tf.bool), shape)
            observation = Masked(observation, mask)
        return TimeStep(tf.cast(step_type, tf.int32), reward, discount, observation)

    def _beginning(self) -> tuple[State, tf.Tensor, tf.Tensor]:
        first = tf.fill([self.batch_size], tf.cast(StepType.FIRST, tf.int64))
        return self.initial_state(), first, tf.zeros([self.batch_size])

    def _beginning_where(self, begins: tf.Tensor) -> tuple[State, tf.Tensor, tf.Tensor]:
        drawn = self._beginning()
        return self.shared_starts.hand_out(drawn, begins) if self.shared_starts else drawn

    def _play(self, action: tf.Tensor) -> dict[str, tf.Tensor]:
        state, effect = self.transition(self.state, tf.cast(action, self.action_spec().dtype))
        step_type = tf.where(effect.terminated, StepType.LAST, StepType.MID)
        self._write((state, tf.cast(step_type, tf.int64), effect.reward))
        return {"return": effect.reward, **effect.scores}

    def _begin_where(self, ended: tf.Tensor) -> TimeStep:
        now = self._read()
        self._write(
            tf.cond(
                tf.reduce_any(ended),
                lambda: nest_utils.where(ended, self._beginning_where(ended), now),
                lambda: now,
            )
        )
        return self.current_time_step()

    def _read(self) -> tuple[State, tf.Tensor, tf.Tensor]:
        return self._pack([leaf.read_value() for leaf in self.leaves])

    def _write(self, values: tuple[State, tf.Tensor, tf.Tensor]) -> None:
        for leaf, value in zip(self.leaves, tf.nest.flatten(values), strict=True):
            leaf.assign(value)
