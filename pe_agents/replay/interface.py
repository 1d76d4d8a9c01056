"""What an algorithm and a run need from a replay."""

import abc
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep, Transition, time_step_spec
from tf_agents.typing import types

from pe_agents.replay.prioritization import Prioritization


class Horizon(NamedTuple):
    """How far a return looks."""

    n_step: types.Int
    gamma: types.Float


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a replay is given, and what it gives back."""

    observation_spec: types.NestedTensorSpec
    capacity: int  # Transitions, over all environments.
    batch_size: int
    num_envs: int = 1
    frame_stack: int = 1
    n_step: int = 1
    gamma: float = 0.99
    action_spec: tf.TensorSpec = dataclasses.field(
        default_factory=lambda: tf.TensorSpec([], tf.int64)
    )
    info_spec: types.NestedTensorSpec = ()  # Of the policy's info, stored with each step.
    prioritization: Prioritization | None = None
    shortest_episode: int = 1  # As an `Environment` has it.
    # Where returns change over a run: the horizon now, whose steps are at most `n_step`.
    horizon: Callable[[], Horizon] | None = None

    @property
    def policy_step_spec(self) -> PolicyStep:
        return PolicyStep(self.action_spec, (), self.info_spec)

    @property
    def frame_spec(self) -> types.NestedTensorSpec:
        stack_axes = 1 if self.frame_stack > 1 else 0
        return tf.nest.map_structure(
            lambda spec: tf.TensorSpec(spec.shape[: spec.shape.rank - stack_axes], spec.dtype),
            self.observation_spec,
        )

    def newest_frame(self, observation: types.NestedTensor) -> types.NestedTensor:
        return observation[..., -1] if self.frame_stack > 1 else observation

    def transition_spec(self, batch_size: int) -> Transition:
        time_step = time_step_spec(self.observation_spec)
        return tf.nest.map_structure(
            lambda spec: tf.TensorSpec([batch_size, *spec.shape], spec.dtype),
            Transition(time_step, self.policy_step_spec, time_step),
        )


class Marked(NamedTuple):
    """A policy's info, and whether an n-step return is to end before this step."""

    info: types.NestedSpecTensorOrArray
    cuts: types.SpecTensorOrArray


class Sample(NamedTuple):
    """A batch. From a replay that samples uniformly, the last two are empty."""

    transitions: Transition
    keys: tf.Tensor = ()  # [batch]: what `update_priorities` takes.
    probabilities: tf.Tensor = ()  # [batch]: each transition's chance of being drawn.


class Replay(abc.ABC):
    """Stores single steps, and samples n-step transitions, uniformly or by priority.

    A sample follows TF-Agents' convention for n steps: its reward is the discounted sum,
    and its discount lacks one factor γ, which the agent applies. A transition that
    meets the end of its episode, or a `Marked` step that cuts it, is shorter than n steps.
    """

    allocated_bytes = 0  # The memory that it takes while empty.
    # The highest priority so far, which a new transition gets. A replay that can honour
    # `layout.prioritization` sets it, gives each sample its keys, and has `update_priorities`.
    max_priority: tf.Variable | None = None

    def __init__(self, layout: Layout, seed: int = 0) -> None:
        self.layout = layout

    @abc.abstractmethod
    def open(self, workspace: Path, saved: Path | None = None) -> None:
        """Starts empty, or from a folder that `save` wrote. It may write to `workspace`."""

    @abc.abstractmethod
    def add(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        """Stores one step of each environment."""

    @abc.abstractmethod
    def sample_with_keys(self) -> Sample:
        """A batch of `layout.batch_size` transitions."""

    def sample(self) -> Transition:
        return self.sample_with_keys().transitions

    def update_priorities(self, keys: tf.Tensor, priorities: tf.Tensor) -> None:
        """Skips any key whose transition has been dropped since it was sampled."""
        raise NotImplementedError(f"{type(self).__name__} samples only uniformly")

    @abc.abstractmethod
    def size(self) -> int:
        """The number of transitions held, counting every step added so far."""

    @abc.abstractmethod
    def save(self, folder: Path) -> None:
        """Writes everything added so far to `folder`, which must not exist."""

    @abc.abstractmethod
    def close(self) -> None: ...

    @abc.abstractmethod
    def estimate_bytes(self, frames: types.NestedArray) -> int:
        """The memory needed when full, given typical consecutive `frames [time, ...]`."""
