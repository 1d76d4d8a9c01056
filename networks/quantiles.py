"""Heads that predict quantiles of the return (Dabney et al. 2018), and serve their mean."""

import functools
import inspect
from typing import Any

import keras
import tensorflow as tf

from networks.base import serializable
from networks.ensembles import NetworkFactory


@serializable
class MeanOfQuantiles(keras.layers.Layer):
    """`[batch, heads × quantiles, actions] -> [batch, heads, actions]`."""

    def __init__(self, quantiles: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.quantiles = quantiles

    def by_head(self, inputs: tf.Tensor) -> tf.Tensor:
        """`[batch, heads, quantiles, actions]`."""
        shape = [-1, inputs.shape[1] // self.quantiles, self.quantiles, tf.shape(inputs)[-1]]
        return tf.reshape(inputs, shape)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(self.by_head(inputs), axis=2)


def with_several_outputs(factory: NetworkFactory, count: int) -> NetworkFactory:
    """`count` rows for each head. A network that has no better way builds them as heads."""
    if "outputs_per_head" in inspect.signature(factory).parameters:
        return functools.partial(factory, outputs_per_head=count)  # type: ignore[call-arg]
    return lambda spec, num_actions, num_heads: factory(spec, num_actions, num_heads * count)


def with_their_mean(factory: NetworkFactory, quantiles: int) -> NetworkFactory:
    """Makes such a network a Q-network again."""

    def build(observation_spec: Any, num_actions: int, num_heads: int = 1) -> keras.Model:
        inner = factory(observation_spec, num_actions, num_heads)
        return keras.Model(inner.input, MeanOfQuantiles(quantiles, dtype="float32")(inner.output))

    return build


def values_and_quantiles(
    model: keras.Model, observation: Any, training: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """In one pass. The quantiles are `[batch, heads, quantiles, actions]`."""
    mean = next((x for x in model.layers if isinstance(x, MeanOfQuantiles)), None)
    if mean is None:
        raise ValueError("this network has no quantiles: build it with_their_mean")
    both = keras.Model(model.input, [model.output, mean.input])
    q_values, rows = both(observation, training=training)
    return q_values, mean.by_head(rows)
