"""Simulated A/B/n tests: a fixed budget of trials, spent in batches."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import gin
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.specs import tensor_spec

from pe_agents import limits
from pe_agents.annotations import Count, Range, checked
from pe_agents.envs.draws import Choices, LogUniform
from pe_agents.envs.tensor_environment import Effect, TensorEnvironment

PADDING = -1.0

Arms = Annotated[int, Range(1, limits.ACTIONS)]


class AbTestState(NamedTuple):
    rates: tf.Tensor  # [batch, arms], PADDING for arms that a test lacks.
    trials: tf.Tensor  # [batch, arms]
    successes: tf.Tensor  # [batch, arms]
    batch: tf.Tensor  # [batch]: the trials in each batch.
    batches_left: tf.Tensor  # [batch]
    budget: tf.Tensor  # [batch]


@gin.configurable(module="pe_agents", denylist=["batch_size", "seed"])
@checked
class AbTest(TensorEnvironment[AbTestState]):
    """A step plays one batch, and an action is each arm's share of it.

    An observation holds `trials` and `successes`, with -1 for arms that a test lacks, the
    `remaining` budget and the size of the `batch`. A test's return is its lift: the expected
    successes beyond those of an equal split, in percent. `regret` is the best arm's lift
    less that.

    Args:
        num_arms: A number, or a list from which each test draws.
        num_batches: Likewise.
        base_rate: The lowest and the highest. Each test draws between them on a log scale.
        spread: Likewise, for the deviation of the arms' log-odds.
        budget: Likewise. A batch has at least one trial for each arm.
    """

    score_names = ("return", "regret")

    def __init__(
        self,
        batch_size: int = 1,
        seed: int = 0,
        num_arms: Arms | Sequence[Arms] = 4,
        num_batches: Count | Sequence[Count] = 20,
        base_rate: Sequence[float] = (0.001, 0.5),
        spread: Sequence[float] = (0.02, 1.0),
        budget: Sequence[float] = (100, 10_000_000),
    ) -> None:
        self._arm_counts = Choices("AbTest.num_arms", num_arms)
        self._batch_counts = Choices("AbTest.num_batches", num_batches)
        self._base_rate = LogUniform("AbTest.base_rate", base_rate, 0.999)
        self._spread = LogUniform("AbTest.spread", spread, 10)
        self._budget = LogUniform("AbTest.budget", budget, 2**24)  # Whole in float32.
        arms = [self._arm_counts.largest]
        shapes = {"trials": arms, "successes": arms, "remaining": [], "batch": []}
        super().__init__(
            {name: tf.TensorSpec(shape, tf.float32, name) for name, shape in shapes.items()},
            tensor_spec.BoundedTensorSpec(arms, tf.float32, 0, 1, "shares"),
            batch_size,
            seed,
        )

    def initial_state(self) -> AbTestState:
        def draw(*sources: Choices | LogUniform) -> list[tf.Tensor]:
            return [source.draw(self.rng, self.batch_size) for source in sources]

        arms, batches = draw(self._arm_counts, self._batch_counts)
        base, spread, budget = draw(self._base_rate, self._spread, self._budget)
        in_play = tf.range(self._arm_counts.largest, dtype=tf.float32) < arms[:, None]
        log_odds = tf.math.log(base / (1 - base))[:, None]
        rates = tf.sigmoid(log_odds + spread[:, None] * self.rng.normal(in_play.shape))
        batch, zeros = tf.maximum(tf.round(budget / batches), arms), tf.zeros_like(rates)
        rates = tf.where(in_play, rates, PADDING)
        return AbTestState(rates, zeros, zeros, batch, batches, batch * batches)

    def transition(self, state: AbTestState, action: tf.Tensor) -> tuple[AbTestState, Effect]:
        in_play, rates = tf.cast(state.rates != PADDING, tf.float32), tf.maximum(state.rates, 0)
        # Any weights will do as shares, and all zeros are an equal split.
        so_far = tf.cumsum(in_play * (action + 1e-12), axis=1)
        so_far = tf.round(state.batch[:, None] * so_far / so_far[:, -1:])
        trials = tf.maximum(so_far - tf.pad(so_far[:, :-1], [[0, 0], [1, 0]]), 0)
        outcomes = tfp.distributions.Binomial(trials, probs=rates)
        successes = outcomes.sample(seed=self.rng.uniform_full_int([2], tf.int32))

        mean_rate = tf.reduce_sum(rates, axis=1) / tf.reduce_sum(in_play, axis=1)
        rate = tf.reduce_sum(trials * rates, axis=1) / state.batch
        percent = 100 * state.batch / (state.budget * mean_rate)
        state = state._replace(
            trials=state.trials + trials,
            successes=state.successes + successes,
            batches_left=state.batches_left - 1,
        )
        scores = {"regret": percent * (tf.reduce_max(rates, axis=1) - rate)}
        return state, Effect(percent * (rate - mean_rate), state.batches_left <= 0, scores)

    def observe(self, state: AbTestState) -> dict[str, tf.Tensor]:
        is_padding = state.rates == PADDING
        return {
            "trials": tf.where(is_padding, PADDING, state.trials),
            "successes": tf.where(is_padding, PADDING, state.successes),
            "remaining": state.batch * state.batches_left,
            "batch": state.batch,
        }
