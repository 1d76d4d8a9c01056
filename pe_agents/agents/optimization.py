"""Making a Keras optimiser's step fast."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import gin
import numpy as np
import tensorflow as tf

from networks import keras
from pe_agents.runtime import xla

Optimizer: TypeAlias = keras.optimizers.Optimizer | keras.optimizers.legacy.Optimizer
Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices


@gin.register(module="pe_agents")
class TabularSGD(keras.optimizers.Optimizer):
    """Gradient descent that touches only the rows of a table that a batch has looked up.

    An entry that a batch holds several times moves by the mean of its gradients, so that even
    a step the whole way to the target cannot overshoot.
    """

    def __init__(self, learning_rate: Any = 0.01) -> None:
        super().__init__(name="TabularSGD", weight_decay=None, jit_compile=False)
        self._learning_rate = self._build_learning_rate(learning_rate)

    def update_step(self, gradient: tf.Tensor | tf.IndexedSlices, variable: tf.Variable) -> None:
        if not isinstance(gradient, tf.IndexedSlices):
            variable.assign_sub(self.learning_rate * gradient)
            return
        rows, values = gradient.indices, gradient.values
        is_same_row = tf.cast(rows[:, None] == rows, values.dtype)
        counts = is_same_row @ tf.cast(values != 0, values.dtype)
        variable.scatter_sub(
            tf.IndexedSlices(self.learning_rate * values / tf.maximum(counts, 1), rows)
        )

    def _deduplicate_sparse_grad(self, gradients: list[Any]) -> list[Any]:
        return gradients  # Keras would add them up.


def update_counter() -> tf.Variable:
    return tf.Variable(0, dtype=tf.int64, trainable=False, name="updates")


def build(optimizer: Optimizer, weights: Sequence[tf.Variable]) -> None:
    """Makes its variables now: a checkpoint may be read before the first step."""
    if isinstance(optimizer, keras.optimizers.legacy.Optimizer):
        optimizer._create_all_weights(weights)  # It has no public way.
    else:
        optimizer.jit_compile &= xla.is_allowed()  # Keras turns it on where there is a GPU.
        optimizer.build(weights)


def fused_step(
    optimizer: Optimizer, weights: Sequence[tf.Variable]
) -> Callable[[tf.Tensor, tf.GradientTape], tf.Tensor]:
    """Builds `optimizer`, and gives its step down a loss that a tape has recorded.

    The step returns the gradient's norm, before any clipping.
    """
    build(optimizer, weights)

    # Unfused, an optimiser makes a dozen passes over every weight.
    @xla.compiled
    def apply(gradients: list[tf.Tensor]) -> None:
        optimizer.apply_gradients(zip(gradients, weights, strict=True))

    def step(loss: tf.Tensor, tape: tf.GradientTape) -> tf.Tensor:
        gradients = totals = tape.gradient(loss, weights, unconnected_gradients="zero")
        if not isinstance(optimizer, TabularSGD):
            totals = list(map(tf.convert_to_tensor, gradients))
        # Not in the fused step: XLA on a CPU sums four times as slowly.
        norm = tf.sqrt(tf.add_n(list(map(_squared_norm, gradients, totals))))
        apply(totals)
        return norm

    return step


def _squared_norm(gradient: Gradient, total: Gradient) -> tf.Tensor:
    """Of `total`, which may be `gradient` as a whole table. Only its own rows are read."""
    if not isinstance(gradient, tf.IndexedSlices):
        return tf.cast(2 * tf.nn.l2_loss(gradient), tf.float32)
    rows = total.values if total is gradient else tf.gather(total, gradient.indices)
    return tf.cast(tf.reduce_sum(gradient.values * rows), tf.float32)


def copy_before_use(optimizer: Optimizer, weights: Sequence[tf.Variable]) -> None:
    """Changes no value. Within a loop, XLA on a CPU vectorises no update made in place.

    A gather is a copy that XLA does not optimise away.
    """
    slots = [x for x in optimizer.variables() if x.shape.rank > 1]  # A legacy method, or a list.
    for variable in [*slots, *weights] if slots else []:  # Plain descent is too cheap to gain.
        if variable.shape.rank > 1:
            variable.assign(tf.gather(variable.read_value(), np.arange(variable.shape[0])))
