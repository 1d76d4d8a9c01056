"""Rules that draw random numbers, or keep state through an episode."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING

import tensorflow as tf

if TYPE_CHECKING:  # Scheduling uses this package, and must not wait for TF-Agents to load.
    from tf_agents.typing import types


class StatefulRule(abc.ABC):
    """In acting, the policy calls `act`. Its generator and the state are in every checkpoint.

    For targets and evaluation it is called like any rule, and then draws nothing.
    """

    @abc.abstractmethod
    def __call__(self, online_q: tf.Tensor, target_q: tf.Tensor) -> tf.Tensor: ...

    @abc.abstractmethod
    def state_spec(self, num_heads: int, num_actions: int) -> types.NestedTensorSpec:
        """For one environment. Avoid int32, whose variables cannot live on a GPU."""

    @abc.abstractmethod
    def initial_state(
        self, spec: types.NestedTensorSpec, rng: tf.random.Generator
    ) -> types.NestedTensor:
        """For a new episode. `spec` is `state_spec`'s, with any batch axis in front."""

    @abc.abstractmethod
    def act(
        self,
        online_q: tf.Tensor,
        target_q: tf.Tensor,
        state: types.NestedTensor,
        rng: tf.random.Generator,
    ) -> tuple[tf.Tensor, types.NestedTensor]:
        """Actions `[batch, heads]`, and the next state."""
