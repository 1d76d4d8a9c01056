"""Ways to keep an ensemble's heads apart. Each turns a Q-network factory into another."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from networks.keras_2 import keras

# (observation_spec, num_actions, num_heads) -> a model with outputs [batch, heads, actions]
NetworkFactory = Callable[[Any, int, int], keras.Model]


def outputs_of(network: keras.Model) -> dict[str, tf.Tensor]:
    """By name. A network that names none gives Q-values."""
    return network.output if isinstance(network.output, dict) else {"q_values": network.output}


def with_priors(factory: NetworkFactory, scale: float) -> NetworkFactory:
    """Adds `scale` times a second network, which is never trained (Osband et al. 2018).

    Where data is lacking, the heads then keep disagreeing, and some stay optimistic.
    """
    if not scale > 0:
        raise ValueError(f"a prior's scale must be positive, not {scale!r}")

    def add(learned: tf.Tensor, prior: tf.Tensor) -> tf.Tensor:
        offset = keras.layers.Rescaling(scale, dtype="float32")(prior)
        return keras.layers.Add(dtype="float32")([learned, offset])

    def build(observation_spec: Any, num_actions: int, num_heads: int = 1) -> keras.Model:
        learned, prior = (
            _part(factory(observation_spec, num_actions, num_heads), name)
            for name in ("learned", "prior")
        )
        prior.trainable = False
        outputs = tf.nest.map_structure(add, learned.output, prior(learned.input))
        return keras.Model(learned.input, outputs)

    return build


def separately(factory: NetworkFactory) -> NetworkFactory:
    """Gives each head a whole network of its own, with no shared torso."""

    def build(observation_spec: Any, num_actions: int, num_heads: int = 1) -> keras.Model:
        heads = [
            _part(factory(observation_spec, num_actions, 1), f"head_{k}") for k in range(num_heads)
        ]
        inputs = heads[0].input
        outputs = tf.nest.map_structure(
            lambda *rows: keras.layers.Concatenate(axis=1, dtype="float32")(list(rows)),
            *(head(inputs) for head in heads),
        )
        return keras.Model(inputs, outputs)

    return build


def _part(model: keras.Model, name: str) -> keras.Model:
    """The parts of a Keras model need different names."""
    return keras.Model(model.input, model.output, name=name)
