"""The four Q-networks of Xu et al. 2024 (section V-A), at the paper's sizes by default.

They take a set `[batch, elements, features]` and value one action for each element.
Inputs are multiplied by `input_scale`, and standardised if the run asks for it. An element whose
features all equal `padding_value` is padding: it changes no other Q-value, and has `-inf`.
"""

from collections.abc import Sequence
from functools import partial

import tensorflow as tf

from networks.base import chain, dense, elu, hidden_layers
from networks.equivariant import Individual, IndividualPooling, SelfAttention
from networks.heads import ScaleGradient
from networks.keras_2 import keras
from networks.sets.layers import SetInput, SetOutput, set_input
from networks.standardization import Standardize, is_standardizing


def _q_network(
    inputs: tf.Tensor,
    encode: SetInput,
    torso: Sequence[keras.layers.Layer],
    heads: Sequence[keras.layers.Layer],
    num_heads: int,
) -> keras.Model:
    elements = encode(inputs)
    scaled = [Standardize()] if is_standardizing() else []
    x = chain(elements, [*scaled, *torso, ScaleGradient(1 / num_heads), *heads])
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
