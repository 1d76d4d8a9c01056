"""The four Q-networks of Xu et al. 2024 (section V-A), at the paper's sizes by default.

They take a set `[batch, elements, features]` and value one action for each element.
Inputs are multiplied by `input_scale`. An element whose features all equal
`padding_value` is padding: it changes no other Q-value, and its own is `-inf`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from networks.base import Layer, chain, dense, elu, hidden_layers, serializable
from networks.equivariant import Individual, IndividualPooling, SelfAttention
from networks.heads import ScaleGradient
from networks.masking import mask_actions


@serializable
class SetInput(Layer):
    """Scales a set, and masks its padding."""

    def __init__(
        self, scale: float | Sequence[float], padding_value: float | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.scale = scale
        self.padding_value = padding_value

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.cast(inputs, self.compute_dtype) * self.scale

    def compute_mask(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        if self.padding_value is None:
            return mask
        return tf.reduce_any(tf.cast(inputs, tf.float32) != self.padding_value, axis=-1)


@serializable
class SetOutput(keras.layers.Layer):
    """Turns `[values [batch, elements, heads], their set]` into masked Q-values."""

    def call(
        self, inputs: Sequence[tf.Tensor], mask: Sequence[tf.Tensor | None] | None = None
    ) -> tf.Tensor:
        q_values = tf.transpose(inputs[0], [0, 2, 1])
        if mask is None or mask[1] is None:
            return q_values
        return mask_actions(q_values, mask[1])

    def compute_mask(self, inputs: Sequence[tf.Tensor], mask: Any = None) -> None:
        return None


def set_input(
    observation_spec: tf.TensorSpec, num_actions: int, any_size: bool = True
) -> tf.Tensor:
    """The Keras input for a set that has one element for each action."""
    shape = getattr(observation_spec, "shape", None)
    if shape is None or shape.rank != 2 or shape[0] != num_actions:
        found = "a dict" if shape is None else f"shape {shape}"
        raise ValueError(
            f"a set network needs an observation of shape ({num_actions}, features), "
            f"one row for each action, but the environment gives {found}"
        )
    return keras.Input([None if any_size else shape[0], shape[1]], dtype=observation_spec.dtype)


def _q_network(
    inputs: tf.Tensor,
    encode: SetInput,
    torso: Sequence[keras.layers.Layer],
    heads: Sequence[keras.layers.Layer],
    num_heads: int,
) -> keras.Model:
    elements = encode(inputs)
    x = chain(elements, [*torso, ScaleGradient(1 / num_heads), *heads])
    return keras.Model(inputs, SetOutput()([x, elements]), name="set_network")


def pooling_network(
    observation_spec: tf.TensorSpec,
    num_actions: int,
    num_heads: int = 1,
    *,
    units: Sequence[int] = (15, 15),
    pooling: str | Sequence[str] = "mean",
    use_bias: bool = False,
    input_scale: float | Sequence[float] = 1.0,
    padding_value: float | None = None,
    layer_norm: bool = False,
) -> keras.Model:
    """PE(Indiv+Pooling): individual + pooling layers with ELUs between them."""
    layer = partial(IndividualPooling, pooling=pooling, use_bias=use_bias)
    return _q_network(
        set_input(observation_spec, num_actions),
        SetInput(input_scale, padding_value),
        hidden_layers(layer, units, elu, layer_norm),
        [layer(num_heads)],
        num_heads,
    )


def individual_network(
    observation_spec: tf.TensorSpec,
    num_actions: int,
    num_heads: int = 1,
    *,
    units: Sequence[int] = (15, 15),
    use_bias: bool = False,
    input_scale: float | Sequence[float] = 1.0,
    padding_value: float | None = None,
    layer_norm: bool = False,
) -> keras.Model:
    """PE(Indiv): the same MLP on each element, blind to the others."""
    return _q_network(
        set_input(observation_spec, num_actions),
        SetInput(input_scale, padding_value),
        hidden_layers(partial(Individual, use_bias=use_bias), units, elu, layer_norm),
        [Individual(num_heads, use_bias=use_bias)],
        num_heads,
    )


def attention_network(
    observation_spec: tf.TensorSpec,
    num_actions: int,
    num_heads: int = 1,
    *,
    key_dim: int = 9,
    attention_heads: int = 1,
    use_bias: bool = False,
    input_scale: float | Sequence[float] = 1.0,
    padding_value: float | None = None,
    layer_norm: bool = False,
) -> keras.Model:
    """PE(Att): self-attention, an ELU, and one individual + pooling layer."""
    attention = partial(SelfAttention, num_heads=attention_heads, use_bias=use_bias)
    return _q_network(
        set_input(observation_spec, num_actions),
        SetInput(input_scale, padding_value),
        hidden_layers(attention, [key_dim], elu, layer_norm),
        [IndividualPooling(num_heads, use_bias=use_bias)],
        num_heads,
    )


def vanilla_network(
    observation_spec: tf.TensorSpec,
    num_actions: int,
    num_heads: int = 1,
    *,
    units: Sequence[int] = (150, 150),
    input_scale: float | Sequence[float] = 1.0,
    padding_value: float | None = None,
    layer_norm: bool = False,
) -> keras.Model:
    """The paper's baseline: an MLP on the flattened set.

    It is not equivariant, takes one set size, and sees padding as part of its input.
    """
    return _q_network(
        set_input(observation_spec, num_actions, any_size=False),
        SetInput(input_scale, padding_value),
        [keras.layers.Flatten(), *hidden_layers(dense, units, elu, layer_norm)],
        [dense(num_actions * num_heads), keras.layers.Reshape([num_actions, num_heads])],
        num_heads,
    )
