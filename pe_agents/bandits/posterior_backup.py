"""A Bellman backup for the Bernoulli bandit that averages over outcomes."""

import dataclasses
from typing import Annotated

import gin
import tensorflow as tf
from tf_agents.trajectories import Transition

from networks import keras
from pe_agents.agents.backups import Losses
from pe_agents.annotations import Amount, Range, checked
from pe_agents.bandits.environment import Beta
from pe_agents.bandits.posterior_loss import best_distinct_arms, gap_errors, gap_loss, successors
from pe_agents.rules import Rule


@gin.configurable(module="pe_agents")
@checked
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

    prior: Beta = (1.0, 1.0)
    arms: Annotated[int, Range(2)] = 2
    gap_weight: Amount = 100.0
    small_gap: Amount | None = 0.06
    commute: bool = True
    double: bool = False

    # Not settings: playing arms in another order earns the same only without a discount.
    gamma = 1.0
    n_step = 1
    sum_over_batch = False
    computes_rewards = True

    def __call__(
        self, transition: Transition, online: keras.Model, target: keras.Model, rule: Rule
    ) -> Losses:
        state = transition.time_step.observation
        q_values = online(state, training=True)  # [batch, heads, all arms]
        candidates = best_distinct_arms(state, tf.reduce_mean(q_values, axis=1), self.arms)
        next_states = successors(state, candidates.arms)
        next_target_q = target(next_states)
        next_q = tf.stop_gradient(online(next_states)) if self.double else next_target_q
        next_actions = rule(next_q, next_target_q)
        errors = gap_errors(
            state, q_values, candidates, next_target_q, next_actions, self.prior, self.commute
        )
        return Losses(gap_loss(errors, self.gap_weight, self.small_gap), next_q, next_actions)
