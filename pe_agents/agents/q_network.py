"""A Keras Q-network as a TF-Agents `Network`."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tf_agents.networks import network
from tf_agents.typing import types

from networks import keras, keras_2
from networks.ensembles import NetworkFactory, outputs_of
from networks.histograms import with_values
from networks.masking import MaskActions
from networks.quantiles import by_head
from pe_agents import limits
from pe_agents.agents.joint_actions import JointActions
from pe_agents.annotations import Count, require
from pe_agents.envs import Masked
from pe_agents.errors import ConfigError
from pe_agents.runtime.actions import ActionLayout


class QNetwork(network.Network):
    """Builds `model` from a factory, so that `copy()` shares no weights.

    With `num_heads=None` it returns `[batch, actions]`, as TF-Agents' `DqnAgent` needs.
    Otherwise it returns `[batch, heads, actions]`. Of a `Masked` observation, the factory's
    network sees only the observation, and the mask is applied to what it returns. Where an
    action is several choices, each combination has a Q-value, in the order of `joint`.
    """

    def __init__(
        self,
        observation_spec: types.NestedTensorSpec,
        action_spec: types.BoundedTensorSpec,
        factory: NetworkFactory,
        num_heads: Count | None = None,
        name: str = "q_network",
    ) -> None:
        if not isinstance(self, keras.layers.Layer):
            raise ConfigError(
                "tf.keras is Keras 3 in this process: import pe_agents before tf_agents and before "
                "any use of tf.keras, or set TF_USE_LEGACY_KERAS=1"
            )
        super().__init__(observation_spec, name=name)
        require("num_heads", num_heads, Count | None)
        self.joint = JointActions(action_spec)
        self._has_head_axis = num_heads is not None
        self.num_heads = num_heads or 1
        num_actions = self.joint.count
        is_masked = isinstance(observation_spec, Masked)
        seen = observation_spec.observation if is_masked else observation_spec
        if is_masked and isinstance(seen, dict) and "action_mask" in seen:
            raise ConfigError(
                "the export needs the name action_mask: rename that observation entry"
            )
        with _within_the_weight_limit(), keras_2.refusing_keras_3():
            # No trace of ours uses AutoGraph, so converting each layer would only cost time.
            build = tf.autograph.experimental.do_not_convert(lambda *x: factory(*x))
            built = build(seen, num_actions, self.num_heads)
        keras_2.refuse_keras_3(built)
        require_fixed_options(built, self.joint.layout)
        outputs = outputs_of(built)
        if "quantiles" in outputs:
            outputs = outputs | by_head(outputs["quantiles"], self.num_heads)
        elif "bin_logits" in outputs:
            outputs = outputs | with_values(outputs["bin_logits"])
        _require_q_values(outputs, tf.TensorShape([None, self.num_heads, num_actions]))
        self.model = _q_model(built, built.input, outputs)
        if is_masked:
            q_values, dtype = outputs["q_values"], observation_spec.action_mask.dtype
            layout = self.joint.layout
            mask = keras.Input(
                [q_values.shape[-1] if layout.is_single else layout.width], dtype=dtype
            )
            masked = {"q_values": MaskActions(dtype="float32")([q_values, self.joint.mask(mask)])}
            self.model = _q_model(built, Masked(built.input, mask), outputs | masked)

    def call(
        self,
        observation: types.NestedTensor,
        step_type: tf.Tensor | None = None,
        network_state: types.NestedTensor = (),
        training: bool = False,
    ) -> tuple[tf.Tensor, types.NestedTensor]:
        q_values = self.model(observation, training=training)
        return (q_values if self._has_head_axis else q_values[:, 0]), network_state


def require_fixed_options(model: keras.Model, layout: ActionLayout) -> None:
    """A network whose actions are a set's elements would misread several choices in silence."""
    if not layout.is_single and any(x.shape[-1] is None for x in model.outputs):
        raise ConfigError(
            f"the network picks one element of a set, but the action is {layout}: "
            "bind set_network.choose_for, and not choose_from"
        )


def _within_the_weight_limit() -> contextlib.AbstractContextManager:
    """Counts each variable by its shape, before it takes memory."""
    sizes = []

    def count(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        sizes.append(math.prod(options.get("shape") or ()))
        if sum(sizes) > limits.WEIGHTS:
            raise ConfigError(f"the network has over {limits.WEIGHTS:,} weights, the limit")
        return create(**options)

    return tf.variable_creator_scope(count)


def _require_q_values(outputs: dict[str, tf.Tensor], shape: tf.TensorShape) -> None:
    if "choices" in outputs:
        raise ConfigError("choose_for values no whole action, and so needs PPO: see sets/ppo.gin")
    if (q_values := outputs.get("q_values")) is None:
        raise ConfigError(f'the network must name an output "q_values", and has {list(outputs)}')
    if not shape.is_compatible_with(q_values.shape):
        raise ConfigError(
            f"the network must return [batch, heads, actions] = {shape}, not {q_values.shape}"
        )
    if q_values.dtype != tf.float32:
        raise ConfigError(
            f"the network must return float32, not {q_values.dtype.name}: "
            "only a network with float32 last layers can use Experiment.mixed_precision"
        )


def _q_model(built: keras.Model, inputs: Any, outputs: dict[str, tf.Tensor]) -> keras.Model:
    """Called, it gives the Q-values, and its `named_outputs` gives all. It holds every weight."""
    if outputs["q_values"] is built.output:  # As it is, it keeps any `add_loss`.
        built.named_outputs = lambda *x, **options: {"q_values": built(*x, **options)}
        return built
    model = keras.Model(inputs, outputs["q_values"], name=built.name)
    model.named_outputs = keras.Model(inputs, outputs).__call__
    model.other_layers = [x for x in built.layers if x not in model.layers]
    return model
