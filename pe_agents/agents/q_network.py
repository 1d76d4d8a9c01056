"""A Keras Q-network as a TF-Agents `Network`."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from tf_agents.networks import network
from tf_agents.typing import types

from networks.ensembles import NetworkFactory
from networks.masking import MaskActions
from pe_agents import limits
from pe_agents.envs import Masked
from pe_agents.errors import ConfigError, require_integer


class QNetwork(network.Network):
    """Builds `model` from a factory, so that `copy()` shares no weights.

    With `num_heads=None` it returns `[batch, actions]`, as TF-Agents' `DqnAgent` needs.
    Otherwise it returns `[batch, heads, actions]`. Of a `Masked` observation, the factory's
    network sees only the observation, and the mask is applied to what it returns.
    """

    def __init__(
        self,
        observation_spec: types.NestedTensorSpec,
        action_spec: types.BoundedTensorSpec,
        factory: NetworkFactory,
        num_heads: int | None = None,
        name: str = "q_network",
    ) -> None:
        super().__init__(observation_spec, name=name)
        if num_heads is not None:
            require_integer("num_heads", num_heads)
        if action_spec.shape.rank != 0 or action_spec.minimum != 0:
            raise ConfigError(f"actions must be scalars that count from 0, not {action_spec}")
        self._has_head_axis = num_heads is not None
        self.num_heads = num_heads or 1
        num_actions = int(action_spec.maximum) + 1
        is_masked = isinstance(observation_spec, Masked)
        seen = observation_spec.observation if is_masked else observation_spec
        if is_masked and isinstance(seen, dict) and "action_mask" in seen:
            raise ConfigError(
                "the export needs the name action_mask: rename that observation entry"
            )
        with _within_the_weight_limit():
            # No trace of ours uses AutoGraph, so converting each layer would only cost time.
            build = tf.autograph.experimental.do_not_convert(lambda *x: factory(*x))
            self.model = build(seen, num_actions, self.num_heads)
        expected = tf.TensorShape([None, self.num_heads, num_actions])
        if not expected.is_compatible_with(self.model.output.shape):
            raise ConfigError(
                f"the network must return [batch, heads, actions] = {expected}, "
                f"not {self.model.output.shape}"
            )
        if self.model.output.dtype != tf.float32:
            raise ConfigError(
                f"the network must return float32, not {self.model.output.dtype.name}: "
                "only a network with float32 last layers can use Experiment.mixed_precision"
            )
        self.unmasked_model = self.model
        if is_masked:
            self.model = _with_mask(self.model, observation_spec.action_mask.dtype)

    def call(
        self,
        observation: types.NestedTensor,
        step_type: tf.Tensor | None = None,
        network_state: types.NestedTensor = (),
        training: bool = False,
    ) -> tuple[tf.Tensor, types.NestedTensor]:
        q_values = self.model(observation, training=training)
        return (q_values if self._has_head_axis else q_values[:, 0]), network_state


def _within_the_weight_limit() -> contextlib.AbstractContextManager:
    """Counts each variable by its shape, before it takes memory."""
    sizes = []

    def count(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        sizes.append(math.prod(options.get("shape") or ()))
        if sum(sizes) > limits.WEIGHTS:
            raise ConfigError(f"the network has over {limits.WEIGHTS:,} weights, the limit")
        return create(**options)

    return tf.variable_creator_scope(count)


def _with_mask(model: keras.Model, dtype: tf.DType) -> keras.Model:
    mask = keras.Input([model.output.shape[-1]], dtype=dtype)
    q_values = MaskActions(dtype="float32")([model.output, mask])
    return keras.Model(Masked(model.input, mask), q_values, name=model.name)
