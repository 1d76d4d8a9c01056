"""A policy's distribution over an action of one choice or several."""

import numpy as np
import tensorflow as tf

from pe_agents.rules.selection import is_chosen, value_of
from pe_agents.runtime.actions import ActionLayout

_NEVER = -1e30  # In place of -inf, whose product with a chance of 0 would be NaN.


class Categoricals:
    """Independent choices, from `logits [batch, options]` that are `-inf` where unplayable.

    Results are `[batch, choices]`. Choices of one size are computed together, so the work grows
    with the number of options. A choice that belongs to a set's padding has no finite logit: it
    takes the first option that `mask` allows.
    """

    def __init__(self, logits: tf.Tensor, mask: tf.Tensor | None, layout: ActionLayout) -> None:
        self._layout, sizes = layout, layout.sizes.ravel()
        self._members = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
        self._blocks = self._split(logits)
        playable = tf.ones_like(logits) if mask is None else tf.cast(mask, tf.float32)
        playable += tf.zeros_like(logits)  # An export's mask of one entry stands for all.
        for index, allowed in enumerate([] if layout.is_single else self._split(playable)):
            block = self._blocks[index]
            is_padding = tf.reduce_max(block, axis=-1, keepdims=True) < _NEVER
            is_first = is_chosen(tf.argmax(allowed, axis=-1), allowed)
            self._blocks[index] = tf.where(is_padding & is_first, 0.0, block)

    def mode(self) -> tf.Tensor:
        return self._join([tf.argmax(block, axis=-1) for block in self._blocks])

    def sample(self, rng: tf.random.Generator, uniformly: bool = False) -> tf.Tensor:
        """By the logits, or `uniformly` among the playable options."""

        def draw(block: tf.Tensor) -> tf.Tensor:
            gumbel = -tf.math.log(-tf.math.log(rng.uniform(tf.shape(block), 1e-30, 1)))
            scores = gumbel if uniformly else gumbel + block
            return tf.argmax(tf.where(block > _NEVER, scores, _NEVER), axis=-1)

        return self._join(list(map(draw, self._blocks)))

    def log_probability(self, options: tf.Tensor) -> tf.Tensor:
        picks = [options]
        if len(self._members) > 1:
            picks = [tf.gather(options, members, axis=1) for members in self._members]
        return self._join(list(map(value_of, self._log_probabilities(), picks)))

    def entropy(self) -> tf.Tensor:
        return self._join([-tf.reduce_sum(tf.exp(x) * x, -1) for x in self._log_probabilities()])

    def _log_probabilities(self) -> list[tf.Tensor]:
        return [tf.nn.log_softmax(tf.maximum(block, _NEVER)) for block in self._blocks]

    def _split(self, values: tf.Tensor) -> list[tf.Tensor]:
        """`[batch, choices, options]` for each size. With one size, the width may be any."""
        sizes, starts = self._layout.sizes.ravel(), self._layout.starts
        if self._layout.is_single:
            return [values[:, None]]
        if len(self._members) == 1:
            return [tf.reshape(values, [tf.shape(values)[0], -1, sizes[0]])]
        places = (starts[x, None] + np.arange(sizes[x[0]]) for x in self._members)
        return [tf.gather(values, x, axis=1) for x in places]

    def _join(self, parts: list[tf.Tensor]) -> tf.Tensor:
        if len(parts) == 1:
            return parts[0]
        return tf.gather(tf.concat(parts, 1), np.argsort(np.concatenate(self._members)), axis=1)
