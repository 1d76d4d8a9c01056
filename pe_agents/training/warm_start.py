"""Starting a run from another's weights."""

import difflib
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from pe_agents.errors import ConfigError
from pe_agents.evaluation import trained
from pe_agents.training.trainer import Trainer


def apply(trainer: Trainer) -> list[str]:
    """Gives the network each layer of `Experiment.init_from` that fits it, and says what did."""
    if (source := trainer.experiment.init_from) is None:
        return []
    network, (theirs, statistics) = trainer.algorithm.network, trained.stored_arrays(Path(source))
    values, places = network.get_weights(), {x.ref(): i for i, x in enumerate(network.weights)}
    pairs, left_out = _matches(values, theirs), []
    for layer in _layers_with_weights(network):
        own = [places[weight.ref()] for weight in layer.weights]
        if set(own) <= pairs.keys():
            for place in own:
                values[place] = theirs[pairs[place]]
        else:
            left_out.append(f"{layer.name} {tuple(layer.weights[0].shape)}")
    if len(left_out) == (count := len(_layers_with_weights(network))):
        raise ConfigError(f"no layer of {source} has the shapes of one in this network")
    trainer.algorithm.start_from(values)
    notices = [f"Took {count - len(left_out)} of {count} layers from {source}."]
    if left_out:
        notices.append(f"These do not fit, and start anew: {', '.join(left_out)}.")
    if statistics is not None:
        normalization = trainer.env.normalization
        if normalization is not None and normalization.statistics.shape == statistics.shape:
            normalization.statistics.assign(statistics)
        else:
            notices.append("Its observation statistics do not fit, and are left out.")
    return notices


def _matches(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> dict[int, int]:
    """Weights have no lasting names, so they are paired by their order and shapes."""
    mine, other = ([x.shape for x in arrays] for arrays in (ours, theirs))
    if len(mine) == len(other):
        return {place: place for place in range(len(mine)) if mine[place] == other[place]}
    blocks = difflib.SequenceMatcher(None, mine, other, autojunk=False).get_matching_blocks()
    return {a + offset: b + offset for a, b, size in blocks for offset in range(size)}


def _layers_with_weights(network: keras.Model) -> list[keras.layers.Layer]:
    layers = []
    for layer in network.layers:
        layers += _layers_with_weights(layer) if isinstance(layer, keras.Model) else [layer]
    return [layer for layer in layers if layer.weights]
