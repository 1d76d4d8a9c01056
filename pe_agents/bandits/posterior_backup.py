"""A Bellman backup for the Bernoulli bandit that averages over outcomes."""

import dataclasses
from collections.abc import Sequence

import gin
import keras
import tensorflow as tf
from tf_agents.trajectories import Transition

from networks.posterior import posterior
from pe_agents.agents.backups import Losses
from pe_agents.errors import require_beta, require_integer, require_number
from pe_agents.rules import Rule
from pe_agents.rules.selection import value_of


@gin.configurable(module="pe_agents")
@dataclasses.dataclass(frozen=True)
class PosteriorBackup:
    """Backs up a state's best few arms over a win and a loss, weighted by the posterior.

    What decides play is the gaps between Q-values, which are thousands of times smaller
    than the values. So the loss has two parts: the best arm's error, per round left, and
    the errors of the other arms' gaps to it.

    Attributes:
        arms: How many distinct arms of a state are backed up.
        small_gap: A gap's squared error counts `gap_weight` times if the gap is zero, and
            half of that at this gap. Small gaps decide play. None weights all gaps alike.
        commute: Takes gaps from a two-step backup in which the values cancel. Playing a
            and then b earns and reveals the same as b and then a. So with A = Q - V,
            `Q(s, b) - Q(s, a) = E[A(s after a, b)] - E[A(s after b, a)]`.
        double: Whether the online network picks the next action, at twice the cost.
    """

    prior: Sequence[float] = (1.0, 1.0)
    arms: int = 2
    gap_weight: float = 100.0
    small_gap: float | None = 0.06
    commute: bool = True
    double: bool = False

    # Not settings: playing arms in another order earns the same only without a discount.
    gamma = 1.0
    n_step = 1
    sum_over_batch = False

    def __post_init__(self) -> None:
        require_beta("PosteriorBackup.prior", self.prior)
        require_integer("PosteriorBackup.arms", self.arms, minimum=2)
        require_number("PosteriorBackup.gap_weight", self.gap_weight)
        if self.small_gap is not None:
            require_number("PosteriorBackup.small_gap", self.small_gap)

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses:
        state = transition.time_step.observation
        q_values = online(state, training=True)  # [batch, heads, all arms]
        arms, is_real = _best_distinct_arms(state, tf.reduce_mean(q_values, axis=1), self.arms)
        chance = tf.gather(posterior(state, self.prior)[0], arms, batch_dims=1)  # [batch, arms, 1]
        rounds = state[:, :1, 2:]

        successors = _successors(state, arms)
        flat = tf.reshape(successors, [-1, *state.shape[1:]])
        next_target_q = target(flat)
        next_q = tf.stop_gradient(online(flat)) if self.double else next_target_q
        next_actions = rule(next_q, next_target_q)
        next_value = value_of(next_target_q, next_actions)

        def expected(x: tf.Tensor) -> tf.Tensor:
            """From a row for each successor to `[batch, arms, ...]`; zero after the last round."""
            lost, won = tf.unstack(tf.reshape(x, [-1, arms.shape[1], 2, *x.shape[1:]]), axis=2)
            spare_axes = (..., *[None] * (x.shape.rank - 2))
            mean = (1 - chance[spare_axes]) * lost + chance[spare_axes] * won
            return tf.where(rounds[spare_axes] > 1, mean, 0)

        targets = 2 * chance - 1 + expected(next_value)  # [batch, arms, heads]
        gaps = targets - targets[:, :1]
        if self.commute:
            # [batch, first arm, heads, second arm]
            after = tf.gather(
                expected(next_target_q - next_value[..., None]), arms, axis=3, batch_dims=1
            )
            commuted = tf.transpose(after[:, 0], [0, 2, 1]) - after[..., 0]
            gaps = tf.where(rounds > 1, commuted, gaps)

        values = tf.transpose(tf.gather(q_values, arms, axis=2, batch_dims=1), [0, 2, 1])
        value_errors = (values[:, 0] - tf.stop_gradient(targets[:, 0])) / rounds[:, 0]
        predicted_gaps = tf.where(is_real[..., None], values - values[:, :1], 0)
        gap_errors = predicted_gaps - tf.where(is_real[..., None], tf.stop_gradient(gaps), 0)
        weights = self.gap_weight
        if self.small_gap:
            weights /= 1 + tf.abs(tf.stop_gradient(predicted_gaps)) / self.small_gap
        losses = value_errors**2 + tf.reduce_sum(weights * gap_errors**2, axis=1)
        return Losses(losses, next_q, next_actions)


def _best_distinct_arms(
    state: tf.Tensor, q_values: tf.Tensor, count: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """`[batch, count]` arms with different records, best first, and which of them exist."""
    left, arms, is_real = state[..., 0] >= 0, [], []
    for _ in range(count):
        is_real.append(tf.reduce_any(left, axis=1))
        arms.append(tf.argmax(tf.where(left, q_values, float("-inf")), axis=1))
        record = tf.gather(state, arms[-1][:, None], batch_dims=1)
        left &= tf.reduce_any(state != record, axis=-1)
    return tf.stack(arms, axis=1), tf.stack(is_real, axis=1)


def _successors(state: tf.Tensor, arms: tf.Tensor) -> tf.Tensor:
    """`[batch, arms, 2, all arms, 3]`: the state after each arm loses, and after it wins."""
    is_played = tf.one_hot(arms, state.shape[1])[:, :, None, :, None]
    outcomes = tf.constant([[1.0, 0, 0], [1, 1, 0]])[:, None]
    state = state[:, None, None]
    return tf.where(state[..., :1] < 0, state, state + is_played * outcomes - [0, 0, 1])
