"""Keras layers and Q-networks. Nothing here imports the rest of the project.

A Q-network factory takes `(observation_spec, num_actions, num_heads)` and returns a
`keras.Model` from observations to Q-values `[batch, heads, actions]`. An action that
cannot be played has the value `-inf`. A model with more to say returns a dict, with any
outputs of its own and one of "q_values", "quantiles" `[batch, heads × quantiles, actions]` and
"bin_logits" `[batch, heads, actions, bins]`.

`networks.keras` is Keras 2, whatever its package is named on your TensorFlow.
"""

from networks.encodings import FourierFeatures, ScaleByBounds
from networks.ensembles import separately, with_priors
from networks.equivariant import (
    AttentionBlock,
    Individual,
    IndividualPooling,
    Pooling,
    SelfAttention,
)
from networks.heads import HeadDense, ScaleGradient
from networks.keras_2 import keras
from networks.lookup import lookup_network
from networks.multi_head import multi_head_network
from networks.quantiles import quantile_network
from networks.sets.general import set_network
from networks.sets.pairs import PairPooling, Pairs
from networks.sets.paper import (
    attention_network,
    individual_network,
    pooling_network,
    vanilla_network,
)
from networks.sets.posterior import posterior_network
from networks.sets.splitting import split_network
from networks.torsos import cnn_torso, grid_torso, mlp_torso

__all__ = [
    "AttentionBlock",
    "FourierFeatures",
    "HeadDense",
    "Individual",
    "IndividualPooling",
    "PairPooling",
    "Pairs",
    "Pooling",
    "ScaleByBounds",
    "ScaleGradient",
    "SelfAttention",
    "attention_network",
    "cnn_torso",
    "grid_torso",
    "individual_network",
    "keras",
    "lookup_network",
    "mlp_torso",
    "multi_head_network",
    "pooling_network",
    "posterior_network",
    "quantile_network",
    "separately",
    "set_network",
    "split_network",
    "vanilla_network",
    "with_priors",
]
