"""A Keras Q-network as a TF-Agents `Network`."""

import tensorflow as tf
from tf_agents.networks import network
from tf_agents.typing import types

from networks.ensembles import NetworkFactory
from pe_agents.errors import ConfigError, require_integer


class QNetwork(network.Network):
    """Builds `model` from a factory, so that `copy()` shares no weights.

    With `num_heads=None` it returns `[batch, actions]`, as TF-Agents' `DqnAgent` needs.
    Otherwise it returns `[batch, heads, actions]`.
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
        self.model = factory(observation_spec, num_actions, self.num_heads)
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

    def call(
        self,
        observation: types.NestedTensor,
        step_type: tf.Tensor | None = None,
        network_state: types.NestedTensor = (),
        training: bool = False,
    ) -> tuple[tf.Tensor, types.NestedTensor]:
        q_values = self.model(observation, training=training)
        return (q_values if self._has_head_axis else q_values[:, 0]), network_state
