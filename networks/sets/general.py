"""A Q-network for any observation made of sets and context."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from networks.base import chain, dense, hidden_layers, normalized
from networks.encodings import FourierFeatures, ScaleByBounds
from networks.equivariant import AttentionBlock, Individual, IndividualPooling
from networks.heads import ScaleGradient, separate_heads
from networks.keras_2 import keras
from networks.sets.entries import sort_entries
from networks.sets.layers import (
    ElementActions,
    ElementChoices,
    ElementCounts,
    FeatureAxis,
    Member,
    Summary,
    Union,
)
from networks.sets.pairs import Gaps, PairCounts, PairPooling, Pairs, PairsAsSet
from networks.standardization import Standardize
from networks.torsos import (
    UNBOUNDED,
    bounds,
    cnn_torso,
    is_categorical,
    is_image,
    is_standardized,
    one_hots,
)


def set_network(
    observation_spec: tf.TensorSpec | Mapping[str, tf.TensorSpec],
    num_actions: int,
    num_heads: int = 1,
    *,
    choose_from: str | Sequence[str] | None = None,
    choose_for: str | None = None,
    sets: Sequence[str] | None = None,
    padding_value: float | None = None,
    frequencies: int = 0,
    units: int = 64,
    blocks: Sequence[str] = ("pooling",),
    pair_blocks: int = 2,
    pooling: str | Sequence[str] = ("mean", "max"),
    sum_scale: float = 1.0,
    attention_heads: int = 2,
    head_units: Sequence[int] = (64,),
    dueling: bool = False,
    layer_norm: bool = False,
    square_images: bool = True,
) -> keras.Model:
    """Embeds each element beside the context, lets all elements meet, and values the actions.

    It takes sets of any size. An entry `NAME_mask` or `NAME_count` says how many copies of
    each element the set `NAME` holds, so 0 marks padding.

    Args:
        choose_from: The set whose elements are the first actions; a lone array is called
            "observation". Further actions belong to no element. With None, no action does.
            With two sets, the first actions are their pairs, row by row, and an entry of shape
            (first, second) or (first, second, features) holds the pairs' own features.
        choose_for: The set whose elements each make one of an action's choices, under PPO.
        sets: By default those two settings', and every other entry of rank 2 that is no image.
        padding_value: An element whose features all equal it is padding too.
        frequencies: Above 0, every number also gets this many `FourierFeatures`.
        blocks: Each is "individual", "pooling" or "attention".
        pair_blocks: The layers in which each pair learns of the others in its row and column.
        sum_scale: Multiplies "sum" pooling. Learning is steadiest near 1 / a usual set's size.
        square_images: As for `cnn_torso`, which reads an image in the context.
    """
    is_dict = isinstance(observation_spec, Mapping)
    specs = dict(observation_spec) if is_dict else {"observation": observation_spec}
    chosen = _chosen_sets(choose_from, choose_for)
    entries = sort_entries(specs, chosen, sets)
    inputs = {}
    for name, spec in specs.items():
        free = entries.free_axes(name)
        inputs[name] = keras.Input([None] * free + list(spec.shape[free:]), dtype=spec.dtype)
    context = [
        _context(inputs[name], spec, frequencies, square_images)
        for name, spec in specs.items()
        if not entries.free_axes(name)
    ]
    context = [keras.layers.Concatenate()(context)] if len(context) > 1 else context

    def activated(x: tf.Tensor) -> tf.Tensor:
        return chain(x, normalized("relu") if layer_norm else [keras.layers.ReLU()])

    members, counts, numbers = [], {}, {}
    for name, count_name in entries.sets.items():
        rows = _rows(inputs[name], axes=1)
        count = ElementCounts(padding_value, sum_scale, dtype="float32")
        counts[name] = count(rows, counts=count_name and inputs[count_name])
        numbers[name] = _numbers(rows, specs[name], frequencies, counts[name])
        x = dense(units)(numbers[name])
        for features in context:
            shared = keras.layers.Reshape([1, units])(dense(units, use_bias=False)(features))
            x = keras.layers.Add()([x, shared])
        members += [activated(x), counts[name]]
    torso = _blocks(blocks, units, pooling, attention_heads, layer_norm)
    x = union = chain(members, [Union(), *torso, ScaleGradient(1 / num_heads)])
    summaries = [Summary(pooling)(union), *context]

    def member(name: str) -> list[tf.Tensor]:
        earlier = list(counts.values())[: list(counts).index(name) + 1]
        return [Member(autocast=False)([union, *earlier]), counts[name]]

    def heads(features: tf.Tensor, outputs: int, dueling: bool = False) -> tf.Tensor:
        def first_layer(*layer: int | str) -> tf.Tensor:
            return dense(*layer)(features)  # type: ignore[arg-type]

        return separate_heads(first_layer, num_heads, head_units, outputs, dueling, layer_norm)

    elements = math.prod(specs[name].shape[0] for name in chosen)
    chosen_counts = counts[chosen[0]] if chosen else None
    if len(chosen) == 2:
        x = Pairs(units, chosen)([*member(chosen[0]), *member(chosen[1])])
        chosen_counts = PairCounts(dtype="float32")([counts[name] for name in chosen])
        own = [Gaps(units)([numbers[name] for name in chosen])]
        for name in entries.pairs:
            own.append(_numbers(_rows(inputs[name], 2), specs[name], frequencies, chosen_counts))
        x = activated(keras.layers.Add()([x, *(dense(units, use_bias=False)(y) for y in own)]))
        for _ in range(pair_blocks):
            x = PairPooling(pooling)(x, mask=chosen_counts)
        x, chosen_counts = PairsAsSet(autocast=False)([x, chosen_counts])
        summaries.append(Summary(pooling)(x, mask=chosen_counts))

    summary = keras.layers.Concatenate()(summaries) if len(summaries) > 1 else summaries[0]
    if choose_for is not None:
        options = heads(member(choose_for)[0], max(num_actions // elements, 1))
        outputs = {"choices": ElementChoices(dtype="float32")([options, chosen_counts])}
        if num_actions % elements:
            raise ValueError(
                f"choose_for needs PPO, and a choice of one size for each of the {elements} "
                f"elements of {choose_for}"
            )
    elif not chosen:
        outputs = heads(summary, num_actions, dueling)
    elif (others := num_actions - elements) < 0:
        raise ValueError(
            f"{' × '.join(chosen)} has {elements} elements to choose from, "
            f"but there are only {num_actions} actions"
        )
    else:
        rest = [heads(summary, dueling + others)] if dueling + others else []
        outputs = ElementActions(dueling, dtype="float32")([heads(x, 1), chosen_counts, *rest])
    return keras.Model(inputs if is_dict else inputs["observation"], outputs, name="set_network")


def _chosen_sets(choose_from: str | Sequence[str] | None, choose_for: str | None) -> list[str]:
    if choose_from is None:
        return [] if choose_for is None else [choose_for]
    if choose_for is not None:
        raise ValueError("set either choose_from or choose_for, and not both")
    chosen = [choose_from] if isinstance(choose_from, str) else list(choose_from)
    if len(chosen) not in (1, 2):
        raise ValueError(f"choose_from takes one set or two, not {choose_from!r}")
    return chosen


def _rows(x: tf.Tensor, axes: int) -> tf.Tensor:
    """With an axis of features after the batch's and so many others, if it lacks one."""
    if x.shape.rank > axes + 1:
        return x
    return FeatureAxis(autocast=False)(x)


def _context(x: tf.Tensor, spec: tf.TensorSpec, frequencies: int, square_images: bool) -> tf.Tensor:
    if is_image(spec):
        return cnn_torso(x, spec, square_images=square_images)
    if is_categorical(spec):
        return keras.layers.Flatten()(one_hots(x, *bounds(spec)))
    return _numbers(keras.layers.Flatten(autocast=False)(x), spec, frequencies)


def _numbers(
    x: tf.Tensor, spec: tf.TensorSpec, frequencies: int, counts: tf.Tensor | None = None
) -> tf.Tensor:
    """Encodes the last axis of `x`. With `counts` it is a set, whose elements are scaled alike."""
    axis = () if counts is None else tuple(range(counts.shape.rank - 1))
    low, high = (np.broadcast_to(bound, spec.shape) for bound in bounds(spec))
    low, high = np.ravel(low.min(axis)), np.ravel(high.max(axis))
    if is_categorical(spec):
        categories = one_hots(x, low, high)
        return FeatureAxis(merged=2)(categories)
    if is_standardized(spec):
        x = Standardize()(x, mask=counts)
    else:
        is_bounded = (low < high) & (high - low < UNBOUNDED)
        x = ScaleByBounds.where(is_bounded, low, high, lowest=-1, as_weights=True)(x)
    return FourierFeatures(frequencies)(x) if frequencies else x


def _blocks(
    kinds: Sequence[str],
    units: int,
    pooling: str | Sequence[str],
    attention_heads: int,
    layer_norm: bool,
) -> Iterator[keras.layers.Layer]:
    plain: dict[str, Callable[..., keras.layers.Layer]] = {
        "individual": Individual,
        "pooling": partial(IndividualPooling, pooling=pooling),
    }
    for kind in kinds:
        if kind == "attention":
            yield AttentionBlock(attention_heads)
        elif kind in plain:
            yield from hidden_layers(plain[kind], [units], "relu", layer_norm)
        else:
            raise ValueError(f"blocks must list any of {[*plain, 'attention']}, not {kinds!r}")
