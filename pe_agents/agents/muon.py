"""An optimiser whose steps move a layer about equally in all directions."""

import inspect
import math
from typing import Annotated, Any

import gin
import tensorflow as tf

from networks import keras
from pe_agents.annotations import Amount, Positive, Range, checked

_BLOCK = 64  # Units that are made orthogonal together. The cost grows with it.
_ITERATIONS = 5
_POLYNOMIAL = 3.4445, -4.7750, 2.0315  # Jordan et al.'s, which trades precision for speed.


@gin.register(module="pe_agents")
@checked
class Muon(keras.optimizers.Adam):
    """Adam, but the kernels of `Dense` and `Conv2D` layers step by their orthogonalised momentum
    (Jordan et al. 2024). Where inputs look alike, a few directions would take most of a step.

    Args:
        kernel_step: The root mean square of such a step, as a share of the learning rate.
    """

    def __init__(
        self,
        learning_rate: Amount | keras.optimizers.schedules.LearningRateSchedule = 1e-3,
        kernel_step: Positive = 0.6,
        beta_1: Annotated[float, Range(0, 0.9999)] = 0.9,
        epsilon: Amount = 1e-7,
        weight_decay: Amount | None = None,
    ) -> None:
        super().__init__(
            learning_rate, beta_1, epsilon=epsilon, weight_decay=weight_decay, name="Muon"
        )
        self.kernel_step = kernel_step

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {"kernel_step": self.kernel_step}
        return {name: config[name] for name in inspect.signature(type(self)).parameters}

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable) -> None:
        if variable.shape.rank not in (2, 4) or not variable.name.endswith("kernel:0"):
            super().update_step(gradient, variable)
            return
        momentum = self._momentums[self._index_dict[self._var_key(variable)]]
        momentum = momentum.assign(gradient + self.beta_1 * momentum)
        nesterov = gradient + self.beta_1 * momentum
        matrix = tf.reshape(nesterov, [-1, variable.shape[-1]])
        size = self.kernel_step * self.learning_rate
        blocks = [
            orthogonalized(matrix[:, start : start + _BLOCK], size)
            for start in range(0, matrix.shape[1], _BLOCK)
        ]
        variable.assign_sub(tf.reshape(tf.concat(blocks, axis=1), variable.shape))


def orthogonalized(matrix: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """With roughly equal singular values, and entries whose root mean square is about `size`.

    Newton-Schulz iterations run on the small Gram matrix, so only two products are large.
    """
    gram = tf.matmul(matrix, matrix, transpose_a=True)
    squared_norm = tf.linalg.trace(gram) + 1e-20
    gram /= squared_norm
    identity = tf.eye(matrix.shape[1])
    whitening = identity * size * math.sqrt(max(matrix.shape)) * tf.math.rsqrt(squared_norm)
    constant, linear, square = _POLYNOMIAL
    for _ in range(_ITERATIONS):
        factor = constant * identity + linear * gram + square * gram @ gram
        whitening, gram = whitening @ factor, factor @ gram @ factor
    return matrix @ whitening
