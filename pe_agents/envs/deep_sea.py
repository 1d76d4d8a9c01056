"""DeepSea (Osband et al. 2020, bsuite): a task that only deep exploration solves."""

from typing import Annotated, NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec

from pe_agents.annotations import Range, checked
from pe_agents.envs.interface import Goal
from pe_agents.envs.tensor_environment import Effect, TensorEnvironment
from pe_agents.runtime import seeds

Size = Annotated[int, Range(1, 250)]
_MOVE_COST = 0.01  # Of going right all the way.


class Diver(NamedTuple):
    row: tf.Tensor  # [batch]
    column: tf.Tensor  # [batch]


@checked
class DeepSea(TensorEnvironment[Diver]):
    """A diver sinks through a `size` × `size` grid, going left or right in each row.

    Right costs a little, and pays 1 from the last column, which only one of 2^size ways
    reaches in time. The observation is the cell's index, `row * size + column`, and
    `size * size` after the last row. The score `treasure` is 1 for an episode that finds it.

    `seed` draws which action means right in each cell, `right_actions`. Restarting with
    another seed keeps that map, so that training and evaluation share it.
    """

    score_names = ("return", "treasure")
    goal = Goal("treasure", mean_above=0.1)  # bsuite: under 90% of all episodes are bad.

    def __init__(self, size: Size, batch_size: int = 1, seed: int = 0) -> None:
        self.size = size
        # As bsuite draws it from its mapping_seed.
        coins = np.random.RandomState(seeds.derive(seed, "action map"))
        self.right_actions = coins.binomial(1, 0.5, [size, size]).astype(np.int64)
        # A variable, so that seeds can share a program; in a closure, so that no checkpoint has it.
        by_cell = tf.Variable(self.right_actions.ravel(), trainable=False)
        self._right_action = lambda cell: tf.gather(by_cell, cell)
        spec = tensor_spec.BoundedTensorSpec([], tf.int64, 0, size * size, "observation")
        super().__init__(spec, 2, batch_size, seed, name=f"DeepSea-{size}")

    def initial_state(self) -> Diver:
        corner = tf.zeros([self.batch_size], tf.int64)
        return Diver(corner, corner)

    def transition(self, state: Diver, action: tf.Tensor) -> tuple[Diver, Effect]:
        # TF-Agents' `step` acts once more after an episode's end, and discards the result.
        cell = tf.minimum(self.observe(state), self.size**2 - 1)
        right = action == self._right_action(cell)
        treasure = tf.cast(right & (state.column == self.size - 1), tf.float32)
        reward = treasure - tf.where(right, _MOVE_COST / self.size, 0)
        column = tf.where(right, state.column + 1, state.column - 1)
        state = Diver(state.row + 1, tf.clip_by_value(column, 0, self.size - 1))
        return state, Effect(reward, state.row >= self.size, {"treasure": treasure})

    def observe(self, state: Diver) -> tf.Tensor:
        return tf.minimum(state.row * self.size + state.column, self.size**2)
