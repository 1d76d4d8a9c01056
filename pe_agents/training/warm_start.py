"""Starting a run from another's weights.

A run stores only an ordered list of them. Its config and their shapes tell each one's role.
"""

import difflib
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from networks import keras
from pe_agents.config import gin_text, loading, stored
from pe_agents.errors import ConfigError
from pe_agents.evaluation import trained
from pe_agents.runs.finding import find
from pe_agents.training.trainer import Trainer

# One network within an ensemble: by each weight's place in the list, what a match must share.
Member = dict[int, Hashable]


class _Roles(NamedTuple):
    """A member for each head that has a whole network, or one for them all."""

    learned: list[Member]
    priors: list[Member]


def apply(trainer: Trainer) -> list[str]:
    """Gives the network each layer of `Experiment.init_from` that fits it, and says what did."""
    if (source := trainer.experiment.init_from) is None:
        return []
    network, (theirs, statistics) = trainer.algorithm.network, trained.stored_arrays(Path(source))
    state = trainer.agent.trained_state()
    if (standardized := "value_statistics" in statistics) != ("value_statistics" in state):
        raise ConfigError(
            f"the weights of {source} expect inputs and values on another scale: "
            f"bind Experiment.standardize={standardized}"
        )
    values, places = network.get_weights(), {x.ref(): i for i, x in enumerate(network.weights)}
    our_roles = _roles(values, gin_text.values_in(loading.operative_config()))
    their_roles = _roles(theirs, stored.bound_values(find(Path(source))))
    pairs, left_out = dict(_matches(our_roles, their_roles)), []
    for layer in _layers_with_weights(network):
        own = [places[weight.ref()] for weight in layer.weights]
        if set(own) <= pairs.keys():
            for place in own:
                values[place] = theirs[pairs[place]]
        else:
            left_out.append(f"{layer.name} {tuple(layer.weights[0].shape)}")
    if len(left_out) == (count := len(_layers_with_weights(network))):
        raise ConfigError(f"no layer of {source} has the role and shapes of one in this network")
    trainer.algorithm.start_from(values)
    notices = [f"Took {count - len(left_out)} of {count} layers from {source}."]
    if left_out:
        notices.append(f"These have no match, and start anew: {', '.join(left_out)}.")
    if their_roles.priors and not our_roles.priors:
        notices.append("Its frozen prior is left out.")
    for name, array in statistics.items():
        if name in state and state[name].shape == array.shape:
            state[name].assign(array)
        else:
            notices.append(f"Its {name.replace('_', ' ')} do not fit, and are left out.")
    if units := trainer.agent.standardization:
        units.start_anew()  # The new task may pay in other units.
    return notices


def _roles(weights: Sequence[np.ndarray], config: Mapping[str, Any]) -> _Roles:
    def setting(parameter: str) -> Any:
        found = next((x for name, x in config.items() if name.endswith(f".{parameter}") and x), 0)
        return config[str(found)[1:]] if str(found).startswith("%") else found

    shapes, heads = [x.shape for x in weights], setting("num_heads") or 1
    count = heads if setting("separate_networks") else 1
    # Unless separate heads explain it, a second copy of the shapes is a prior, whoever added it.
    prior = _second_copy(shapes) if count == 1 or setting("prior_scale") else range(0)
    # Outputs of one shape may be other heads', quantiles, bins or a dueling head's advantages.
    outputs = (
        heads // count,
        setting("quantiles"),
        setting("bins"),
        bool(setting("dueling")),
        bool(setting("predicts_noise")),
    )

    def members(places: Sequence[int]) -> list[Member]:
        parts = np.array_split(places, count) if places else []
        return [{i: (shapes[i], i == part[-1] and outputs) for i in part} for part in parts]

    return _Roles(members([i for i in range(len(shapes)) if i not in prior]), members(prior))


def _second_copy(shapes: list[tuple[int, ...]]) -> range:
    """Keras lists a prior's weights together, after all learned ones but perhaps the last few."""
    size = len(shapes) // 2
    for start in range(size, 0, -1):
        if shapes[start : start + size] == shapes[:start] + shapes[start + size :]:
            return range(start, start + size)
    return range(0)


def _matches(ours: _Roles, theirs: _Roles) -> Iterator[tuple[int, int]]:
    """Pairs of places. Where we have more members, theirs are taken in turn."""
    for own_members, other_members in zip(ours, theirs, strict=True):
        for own, other in zip(own_members, itertools.cycle(other_members), strict=False):
            if len(own) == len(other):
                yield from ((i, j) for i, j in zip(own, other, strict=True) if own[i] == other[j])
                continue
            matcher = difflib.SequenceMatcher(None, [*own.values()], [*other.values()], False)
            for i, j, size in matcher.get_matching_blocks():
                yield from zip([*own][i : i + size], [*other][j : j + size], strict=True)


def _layers_with_weights(network: keras.Model) -> list[keras.layers.Layer]:
    layers = []
    for layer in network.layers:
        layers += _layers_with_weights(layer) if isinstance(layer, keras.Model) else [layer]
    return [layer for layer in layers if layer.weights]
