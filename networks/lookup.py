"""A Q-network for an observation that is one of many states."""

from collections.abc import Sequence

import tensorflow as tf

from networks.encodings import CountFrom
from networks.heads import separate_heads
from networks.keras_2 import keras


def lookup_network(
    observation_spec: tf.TensorSpec,
    num_actions: int,
    num_heads: int = 1,
    *,
    units: Sequence[int] = (50,),
    dueling: bool = False,
    layer_norm: bool = False,
) -> keras.Model:
    """A separate MLP for each head, on a one-hot state that is never built.

    Its first layer looks a row up instead. Without `units`, it is a table of Q-values.
    """
    is_index = getattr(observation_spec, "shape", None) == [] and observation_spec.dtype.is_integer
    if not is_index or not hasattr(observation_spec, "maximum"):
        raise ValueError(f"lookup_network needs a Discrete observation, not {observation_spec}")
    first, last = int(observation_spec.minimum), int(observation_spec.maximum)

    def look_up(width: int, activation: str) -> tf.Tensor:
        # One input is active, so the fan-in is 1 however many states there are.
        initializer = keras.initializers.RandomUniform(-1, 1)
        rows = keras.layers.Embedding(last - first + 1, width, initializer)(states)
        return keras.layers.Activation(activation)(rows)

    inputs = keras.Input([], dtype=observation_spec.dtype)
    states = CountFrom(first)(inputs)
    q_values = separate_heads(look_up, num_heads, units, num_actions, dueling, layer_norm)
    return keras.Model(inputs, q_values, name="lookup_network")
