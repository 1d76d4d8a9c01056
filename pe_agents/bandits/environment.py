"""The Bernoulli multi-armed bandit as an MDP (Xu et al. 2024, section IV-A)."""

from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import gin
import tensorflow as tf
import tensorflow_probability as tfp

from pe_agents import limits
from pe_agents.annotations import Count, Positive, Range, Share, checked, require
from pe_agents.envs.draws import Choices
from pe_agents.envs.tensor_environment import Effect, TensorEnvironment
from pe_agents.rules.selection import is_chosen, value_of
from pe_agents.runtime import seeds

PADDING = -1.0

Arms = Annotated[int, Range(1, limits.ACTIONS)]
Beta = tuple[Positive, Positive]  # The distribution's α and β.

# (generator, arms in play [batch, arms]) -> win rates [batch, arms]
Prior = Callable[[tf.random.Generator, tf.Tensor], tf.Tensor]


@gin.configurable(module="pe_agents", denylist=["rng", "in_play"])
def uniform_rates(rng: tf.random.Generator, in_play: tf.Tensor) -> tf.Tensor:
    """The paper's generalisation task: each rate is uniform on (0, 1)."""
    return rng.uniform(in_play.shape)


@gin.configurable(module="pe_agents", denylist=["rng", "in_play"])
def beta_rates(rng: tf.random.Generator, in_play: tf.Tensor, prior: Beta = (1.0, 1.0)) -> tf.Tensor:
    """Each rate is drawn from the Beta distribution with the parameters `prior`."""
    if tuple(prior) == (1, 1):
        return uniform_rates(rng, in_play)  # The same distribution, drawn far more cheaply.
    rates = tfp.distributions.Beta(*map(float, prior))
    return rates.sample(in_play.shape, seed=rng.uniform_full_int([2], tf.int32))


@gin.configurable(module="pe_agents", denylist=["rng", "in_play"])
def one_good_arm(
    rng: tf.random.Generator, in_play: tf.Tensor, good: Share = 0.9, bad: Share = 0.1
) -> tf.Tensor:
    """The paper's single task: one arm, anywhere, is better than all others."""
    require("one_good_arm.bad", bad, Annotated[float, Range(0, good)])
    good_arm = tf.argmax(tf.where(in_play, rng.uniform(in_play.shape), -1), axis=-1)
    return tf.where(is_chosen(good_arm, in_play), float(good), float(bad))


class BanditState(NamedTuple):
    rates: tf.Tensor  # [batch, arms], PADDING for arms that a game lacks.
    streams: tf.Tensor  # [batch, arms]: seeds each arm's outcomes, for common random numbers.
    played: tf.Tensor  # [batch, arms]
    won: tf.Tensor  # [batch, arms]
    rounds_left: tf.Tensor  # [batch]
    horizon: tf.Tensor  # [batch]


@gin.configurable(module="pe_agents", denylist=["batch_size", "seed"])
@checked
class BernoulliBandit(TensorEnvironment[BanditState]):
    """Games in which a win pays 1 and a loss costs 1.

    An observation is `[arms, 3]`: times played, times won, rounds left counting this
    one. A game with fewer arms than the largest has rows of -1 after its own.

    Scores are `regret`, the expected wins lost against always playing the best arm, and
    `best_arm_share`. A seed fixes the games, and the outcome of each arm's n-th play,
    whatever the order of play: paired comparisons then need far fewer games.

    Args:
        num_arms: A number, or a list from which each game draws.
        horizon: The rounds of a game: a number, or a list from which each game draws.
        prior: Draws each game's win rates.
    """

    score_names = ("return", "regret", "best_arm_share")

    def __init__(
        self,
        batch_size: int = 1,
        seed: int = 0,
        num_arms: Arms | Sequence[Arms] = 10,
        horizon: Count | Sequence[Count] = 200,
        prior: Prior = uniform_rates,
    ) -> None:
        self._arm_counts = Choices("BernoulliBandit.num_arms", num_arms)
        self._horizons = Choices("BernoulliBandit.horizon", horizon)
        self._prior = prior
        self.max_arms = self._arm_counts.largest
        self.max_horizon = self._horizons.largest
        observation_spec = tf.TensorSpec([self.max_arms, 3], tf.float32, "observation")
        super().__init__(observation_spec, self.max_arms, batch_size, seed)

    def initial_state(self) -> BanditState:
        arms = self._arm_counts.draw(self.rng, self.batch_size)
        in_play = tf.range(self.max_arms, dtype=tf.float32) < arms[:, None]
        rates = tf.where(in_play, self._prior(self.rng, in_play), PADDING)
        horizon = self._horizons.draw(self.rng, self.batch_size)
        streams, zeros = self.rng.uniform_full_int(rates.shape, tf.int64), tf.zeros_like(rates)
        return BanditState(rates, streams, zeros, zeros, horizon, horizon)

    def transition(self, state: BanditState, action: tf.Tensor) -> tuple[BanditState, Effect]:
        rate = tf.maximum(value_of(state.rates, action), 0)  # Padding never wins.
        best_rate = tf.reduce_max(state.rates, axis=-1)
        draw = seeds.uniform_at(value_of(state.streams, action), value_of(state.played, action))
        win = tf.cast(draw < rate, tf.float32)
        arm = tf.one_hot(action, self.max_arms)
        state = state._replace(
            played=state.played + arm,
            won=state.won + arm * win[:, None],
            rounds_left=state.rounds_left - 1,
        )
        scores = {
            "regret": best_rate - rate,
            "best_arm_share": tf.cast(rate == best_rate, tf.float32) / state.horizon,
        }
        return state, Effect(2 * win - 1, state.rounds_left <= 0, scores)

    def observe(self, state: BanditState) -> tf.Tensor:
        rounds_left = tf.broadcast_to(state.rounds_left[:, None], state.played.shape)
        arms = tf.stack([state.played, state.won, rounds_left], axis=-1)
        return tf.where(state.rates[..., None] == PADDING, PADDING, arms)
