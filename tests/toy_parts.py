"""Rules, networks and replays with the faults that a user's may have."""

import dataclasses

import gin
import tensorflow as tf

from networks import keras
from pe_agents.replay import RingReplay


@gin.configurable
def careless_ucb(online_q, target_q):
    """The deviation of a masked action is NaN."""
    bound = tf.reduce_mean(online_q, axis=1) + tf.math.reduce_std(online_q, axis=1)
    bound = tf.where(tf.math.is_nan(bound), float("inf"), bound)  # As XLA's argmax may take it.
    return tf.repeat(tf.argmax(bound, axis=-1)[:, None], online_q.shape[1], axis=1)


@gin.configurable
def broken_rule(online_q, target_q):
    return [][0]


@gin.configurable
def network_with(observation_spec, num_actions, num_heads, layer="dropout"):
    layers = {
        "dropout": keras.layers.Dropout(0.5),
        "python": keras.layers.Lambda(
            lambda x: tf.ensure_shape(tf.py_function(abs, [x], x.dtype), x.shape)
        ),
    }
    x = keras.Input(observation_spec.shape)
    values = keras.layers.Dense(num_heads * num_actions)(layers[layer](x))
    return keras.Model(x, keras.layers.Reshape([num_heads, num_actions])(values))


@gin.configurable
class UniformReplay(RingReplay):
    def __init__(self, layout, seed):
        super().__init__(dataclasses.replace(layout, prioritization=None), seed)
