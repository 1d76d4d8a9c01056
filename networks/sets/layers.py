"""The layers by which sets enter a network, and their elements become actions."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from networks.base import Layer, serializable
from networks.equivariant import pool, poolings
from networks.keras_2 import keras
from networks.masking import mask_actions


@serializable
class SetInput(Layer):
    """Scales a set, and masks its padding."""

    def __init__(
        self, scale: float | Sequence[float], padding_value: float | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.scale = scale
        self.padding_value = padding_value

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.cast(inputs, self.compute_dtype) * self.scale

    def compute_mask(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        if self.padding_value is None:
            return mask
        return tf.reduce_any(tf.cast(inputs, tf.float32) != self.padding_value, axis=-1)


@serializable
class SetOutput(keras.layers.Layer):
    """Turns `[values [batch, elements, heads], their set]` into masked Q-values."""

    def call(
        self, inputs: Sequence[tf.Tensor], mask: Sequence[tf.Tensor | None] | None = None
    ) -> tf.Tensor:
        q_values = tf.transpose(inputs[0], [0, 2, 1])
        if mask is None or mask[1] is None:
            return q_values
        return mask_actions(q_values, mask[1])

    def compute_mask(self, inputs: Sequence[tf.Tensor], mask: Any = None) -> None:
        return None


def set_input(
    observation_spec: tf.TensorSpec, num_actions: int, any_size: bool = True
) -> tf.Tensor:
    """The Keras input for a set that has one element for each action."""
    shape = getattr(observation_spec, "shape", None)
    if shape is None or shape.rank != 2 or shape[0] != num_actions:
        found = "a dict" if shape is None else f"shape {shape}"
        raise ValueError(
            f"a set network needs an observation of shape ({num_actions}, features), "
            f"one row for each action, but the environment gives {found}"
        )
    return keras.Input([None if any_size else shape[0], shape[1]], dtype=observation_spec.dtype)


@serializable
class FeatureAxis(keras.layers.Layer):
    """Makes one axis of the last `merged`, which may be none. The others may have any size."""

    def __init__(self, merged: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.merged = merged

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        kept = inputs.shape.rank - self.merged
        sizes = tf.unstack(tf.shape(inputs))[:kept]
        return tf.reshape(inputs, [*sizes, inputs.shape[kept:].num_elements()])


@serializable
class ElementCounts(keras.layers.Layer):
    """A set, and any counts that come with it -> `[batch, elements]`, which is 0 on padding."""

    def __init__(self, padding_value: float | None, scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not scale > 0:
            raise ValueError(f"the scale of a sum must be above 0, not {scale}")
        self.padding_value = padding_value
        self.scale = scale

    def call(self, inputs: tf.Tensor, counts: tf.Tensor | None = None) -> tf.Tensor:
        elements = tf.cast(inputs, tf.float32)
        counts = tf.ones_like(elements[..., 0]) if counts is None else tf.cast(counts, tf.float32)
        counts *= self.scale
        if self.padding_value is None:
            return counts
        return tf.where(tf.reduce_all(elements == self.padding_value, axis=-1), 0.0, counts)


@serializable
class Union(keras.layers.Layer):
    """`[a set, its counts, another set, its counts, ...]` as one set, with the counts as mask."""

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat(inputs[::2], axis=1)

    def compute_mask(self, inputs: Sequence[tf.Tensor], mask: Any = None) -> tf.Tensor:
        return tf.concat(inputs[1::2], axis=1)


@serializable
class Member(keras.layers.Layer):
    """`[a union, the counts of its sets up to the wanted one]` -> that set's elements."""

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        *earlier, size = (tf.shape(counts)[1] for counts in inputs[1:])
        return inputs[0][:, sum(earlier) : sum(earlier) + size]


@serializable
class Summary(keras.layers.Layer):
    """`[batch, elements, features] -> [batch, poolings × features]`, whatever their order."""

    def __init__(self, pooling: str | Sequence[str] = "mean", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.poolings = poolings(pooling)

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        return tf.concat([pool(name, inputs, mask)[:, 0] for name in self.poolings], axis=-1)

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> None:
        return None


@serializable
class ElementActions(keras.layers.Layer):
    """Q-values `[batch, heads, actions]`: one for each element of a set, and then any others.

    Its inputs are `[batch, elements, heads, 1]`, which may go on past that set, the set's
    counts, and optionally `[batch, heads, other actions]`. With `dueling`, those begin with
    the state's value, and the rest are advantages.
    """

    def __init__(self, dueling: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dueling = dueling

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        by_element, counts, *rest = inputs
        q_values = tf.transpose(by_element[:, : tf.shape(counts)[1], :, 0], [0, 2, 1])
        exists = counts > 0
        if rest:
            others = rest[0][..., int(self.dueling) :]
            q_values = tf.concat([q_values, others], axis=-1)
            exists = tf.pad(exists, [[0, 0], [0, others.shape[-1]]], constant_values=True)
        if self.dueling:
            mean = pool("mean", tf.transpose(q_values, [0, 2, 1]), exists)
            q_values += rest[0][..., :1] - tf.transpose(mean, [0, 2, 1])
        return mask_actions(q_values, exists)


@serializable
class ElementChoices(keras.layers.Layer):
    """`[[batch, elements, heads, options], the set's counts]` -> each element's own options.

    They are `[batch, heads, elements, options]`, and `-inf` for padding.
    """

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        by_head = tf.transpose(inputs[0], [0, 2, 1, 3])
        return tf.where(inputs[1][:, None, :, None] > 0, by_head, float("-inf"))
