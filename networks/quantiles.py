"""Heads that predict quantiles of the return (Dabney et al. 2018)."""

from typing import Any

import tensorflow as tf

from networks.ensembles import NetworkFactory, outputs_of
from networks.keras_2 import keras


def quantile_network(
    observation_spec: Any,
    num_actions: int,
    num_heads: int = 1,
    *,
    network: NetworkFactory,
    quantiles: int = 32,
) -> keras.Model:
    """Any `network`, with one of its heads for each quantile of each of ours.

    `multi_head_network.quantiles` is cheaper, since there a head's quantiles share its layers.
    """
    rows = network(observation_spec, num_actions, num_heads * quantiles)
    outputs = outputs_of(rows)
    if "q_values" not in outputs:
        raise ValueError(f"quantile_network needs a network of plain values, not {list(outputs)}")
    return keras.Model(rows.input, {"quantiles": outputs["q_values"]})


def by_head(rows: tf.Tensor, num_heads: int) -> dict[str, tf.Tensor]:
    """From `[batch, heads × quantiles, actions]` to `[batch, heads, quantiles, actions]`.

    A head's Q-values are the means of its quantiles.
    """
    shape = [num_heads, rows.shape[1] // num_heads, -1]
    quantiles = keras.layers.Reshape(shape, dtype="float32")(rows)
    return {"q_values": tf.reduce_mean(quantiles, axis=2), "quantiles": quantiles}
