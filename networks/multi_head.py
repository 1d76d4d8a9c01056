"""The ensemble's Q-network: K heads on a shared torso (Chourasia 2018, fig. 7.1)."""

import functools
from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf

from networks.base import dense
from networks.heads import Dueling, ScaleGradient, separate_heads
from networks.histograms import DuelingLogits
from networks.keras_2 import keras
from networks.torsos import cnn_torso, is_image, mlp_torso

Torso = Callable[[tf.Tensor, tf.TensorSpec], tf.Tensor]


def multi_head_network(
    observation_spec: tf.TensorSpec | Mapping[str, tf.TensorSpec],
    num_actions: int,
    num_heads: int = 1,
    *,
    head_units: Sequence[int] = (128,),
    dueling: bool = False,
    image_torso: Torso = cnn_torso,
    vector_torso: Torso = mlp_torso,
    layer_norm: bool = False,
    quantiles: int | None = None,
    smallest_image: int = 5,
    predicts_noise: bool = False,
    bins: int | None = None,
) -> keras.Model:
    """Builds `num_heads` MLPs, with hidden layers `head_units`, on one torso.

    Each entry of a dict observation gets a torso, and their features are concatenated.
    The torso's gradient is scaled by 1/K, so that its step does not grow with K.
    `layer_norm` is for the heads: each torso has its own. With `quantiles`, each head
    predicts that many quantiles of the return, and its Q-values are their means.
    With `bins`, each value is a histogram of that many: 40 reach ±70, and 64 reach ±1,000.
    With neither, `predicts_noise` adds "log_noise", for the size of a head's TD errors in a state.
    A grid with a side under `smallest_image` goes to `vector_torso`.
    """
    if bins is not None and quantiles:
        raise ValueError("a value is a histogram or quantiles: set bins or quantiles to None")
    if bins is not None and bins < 2:
        raise ValueError(f"a histogram needs 2 bins or more, not {bins}")
    inputs = tf.nest.map_structure(
        lambda spec: keras.Input(spec.shape, dtype=spec.dtype), observation_spec
    )
    features = [
        (image_torso if is_image(spec, smallest_image) else vector_torso)(x, spec)
        for x, spec in zip(tf.nest.flatten(inputs), tf.nest.flatten(observation_spec), strict=True)
    ]
    x = keras.layers.Concatenate()(features) if len(features) > 1 else features[0]
    x = ScaleGradient(1 / num_heads)(x)

    heads = functools.partial(
        separate_heads,
        lambda *layer: dense(*layer)(x),
        num_heads,
        head_units,
        layer_norm=layer_norm,
    )
    if quantiles:
        outputs = {"quantiles": heads(num_actions, dueling, outputs_per_head=quantiles)}
    elif bins:
        shape = [num_heads, num_actions + dueling, bins]
        rows = keras.layers.Reshape(shape, dtype="float32")(heads(shape[1] * bins, dueling=False))
        outputs = {"bin_logits": DuelingLogits(dtype="float32")(rows) if dueling else rows}
    elif predicts_noise:
        columns = heads(num_actions + dueling + 1, dueling=False)
        q_values = Dueling(dtype="float32")(columns[..., :-1]) if dueling else columns[..., :-1]
        outputs = {"q_values": q_values, "log_noise": columns[..., -1]}
    else:
        outputs = heads(num_actions, dueling)
    return keras.Model(inputs, outputs, name="multi_head_network")


# Its last layers stay float32, so a run may choose mixed precision for it unasked.
multi_head_network.suits_mixed_precision = True  # type: ignore[attr-defined]
