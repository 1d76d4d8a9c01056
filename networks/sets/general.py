"""A Q-network for any observation made of sets and context."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from networks.base import chain, dense, hidden_layers, normalized
from networks.encodings import FourierFeatures, ScaleByBounds
from networks.equivariant import AttentionBlock, Individual, IndividualPooling
from networks.heads import ScaleGradient, separate_heads
from networks.sets.layers import ElementActions, ElementCounts, Summary, Union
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

_COUNT_SUFFIXES = ("_mask", "_count")


def set_network(
    observation_spec: tf.TensorSpec | Mapping[str, tf.TensorSpec],
    num_actions: int,
    num_heads: int = 1,
    *,
    choose_from: str | None = None,
    sets: Sequence[str] | None = None,
    padding_value: float | None = None,
    frequencies: int = 0,
    units: int = 64,
    blocks: Sequence[str] = ("pooling",),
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
        sets: By default `choose_from`, and every entry of rank 2 that is no image.
        padding_value: An element whose features all equal it is padding too.
        frequencies: Above 0, every number also gets this many `FourierFeatures`.
        blocks: Each is "individual", "pooling" or "attention".
        sum_scale: Multiplies "sum" pooling. Learning is steadiest near 1 / a usual set's size.
        square_images: As for `cnn_torso`, which reads an image in the context.
    """
    is_dict = isinstance(observation_spec, Mapping)
    specs = dict(observation_spec) if is_dict else {"observation": observation_spec}
    count_names = _count_names(specs, _set_names(specs, choose_from, sets))
    varying = {*count_names, *count_names.values()}
    inputs = {
        name: keras.Input(
            [None, *spec.shape[1:]] if name in varying else spec.shape, dtype=spec.dtype
        )
        for name, spec in specs.items()
    }
    context = [
        _context(inputs[n], specs[n], frequencies, square_images) for n in specs if n not in varying
    ]
    context = [keras.layers.Concatenate()(context)] if len(context) > 1 else context

    members = []
    for name, count_name in count_names.items():
        rows = inputs[name]
        if specs[name].shape.rank == 1:
            rows = keras.layers.Reshape([-1, 1], autocast=False)(rows)
        count = ElementCounts(padding_value, sum_scale, dtype="float32")
        counts = count(rows, counts=count_name and inputs[count_name])
        x = dense(units)(_numbers(rows, specs[name], frequencies, counts))
        for features in context:
            shared = keras.layers.Reshape([1, units])(dense(units, use_bias=False)(features))
            x = keras.layers.Add()([x, shared])
        x = chain(x, normalized("relu") if layer_norm else [keras.layers.ReLU()])
        members += [x, counts]
    torso = _blocks(blocks, units, pooling, attention_heads, layer_norm)
    x = chain(members, [Union(), *torso, ScaleGradient(1 / num_heads)])

    def heads(features: tf.Tensor, outputs: int, dueling: bool = False) -> tf.Tensor:
        def first_layer(*layer: int | str) -> tf.Tensor:
            return dense(*layer)(features)  # type: ignore[arg-type]

        return separate_heads(first_layer, num_heads, head_units, outputs, dueling, layer_norm)

    summary = Summary(pooling)(x)
    summary = keras.layers.Concatenate()([summary, *context]) if context else summary
    if choose_from is None:
        q_values = heads(summary, num_actions, dueling)
    else:
        others = num_actions - specs[choose_from].shape[0]
        if others < 0:
            raise ValueError(
                f"{choose_from} has {specs[choose_from].shape[0]} elements to choose from, "
                f"but there are only {num_actions} actions"
            )
        rest = [heads(summary, dueling + others)] if dueling + others else []
        q_values = ElementActions(dueling, dtype="float32")([heads(x, 1), members[1], *rest])
    return keras.Model(inputs if is_dict else inputs["observation"], q_values, name="set_network")


def _set_names(
    specs: Mapping[str, tf.TensorSpec], choose_from: str | None, sets: Sequence[str] | None
) -> list[str]:
    """With `choose_from` first."""
    shapes = {name: tuple(spec.shape) for name, spec in specs.items()}
    if sets is None:
        sets = [name for name, spec in specs.items() if spec.shape.rank == 2 and not is_image(spec)]
    elif isinstance(sets, str):
        raise ValueError(f"sets must be a list, such as [{sets!r}]")
    names = list(dict.fromkeys([*([] if choose_from is None else [choose_from]), *sets]))
    for name in names:
        if len(shapes.get(name, ())) not in (1, 2):
            raise ValueError(f"{name!r} is no entry of shape (elements, features) among {shapes}")
    if not names:
        raise ValueError(f"there is no entry of shape (elements, features) among {shapes}")
    return names


def _count_names(specs: Mapping[str, tf.TensorSpec], sets: Sequence[str]) -> dict[str, str | None]:
    """For each set, the entry that counts its elements, if it has one."""
    found = {name: [name + s for s in _COUNT_SUFFIXES if name + s in specs] for name in sets}
    for name, entries in found.items():
        size = specs[name].shape[0]
        if len(entries) > 1 or any(specs[entry].shape != [size] for entry in entries):
            raise ValueError(
                f"{' or '.join(entries)} would mark {name}'s padding, and so must be one entry "
                f"of shape ({size},): rename it if it means something else"
            )
    return {name: next(iter(entries), None) for name, entries in found.items()}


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
    axis: tuple[int, ...] = () if counts is None else (0,)
    low, high = (np.broadcast_to(bound, spec.shape) for bound in bounds(spec))
    low, high = np.ravel(low.min(axis)), np.ravel(high.max(axis))
    if is_categorical(spec):
        categories = one_hots(x, low, high)
        return keras.layers.Reshape([-1, np.prod(categories.shape[2:])])(categories)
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
