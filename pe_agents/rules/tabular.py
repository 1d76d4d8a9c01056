"""The theory of Swarm RL on a finite MDP (Chourasia 2018, chapters 2 to 5).

Q-values are `[states, heads, actions]`, so that any rule applies with states as its batch.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from pe_agents.rules.actions import Rule, swarm_actions
from pe_agents.rules.selection import is_chosen, value_of


class Mdp(NamedTuple):
    """In float64."""

    transitions: np.ndarray  # [states, actions, next states]: probabilities.
    rewards: np.ndarray  # [states, actions]
    gamma: float


def random_mdp(rng: np.random.Generator, states: int, actions: int, gamma: float = 0.9) -> Mdp:
    """Each action leads to a few states. Q-values lie in [0, 1], as the thesis assumes."""
    transitions = rng.dirichlet(np.full(states, 1 / states), [states, actions])
    return Mdp(transitions, (1 - gamma) * rng.uniform(size=[states, actions]), gamma)


def swarm_operator(
    mdp: Mdp, q_values: tf.Tensor, previous_q: tf.Tensor, rule: Rule = swarm_actions
) -> tf.Tensor:
    """The next Q-values (eq. 4.1). `previous_q` decides what each head accepts (eq. 4.2–4.4)."""
    return _backup(mdp, value_of(q_values, rule(q_values, previous_q)))


def policy_q_values(mdp: Mdp, policies: tf.Tensor) -> tf.Tensor:
    """The exact Q-values of each head's policy, `[states, heads]` actions."""
    chosen = tf.one_hot(policies, mdp.rewards.shape[1], dtype=tf.float64)
    moves = tf.einsum("ska,san->ksn", chosen, mdp.transitions)
    rewards = tf.einsum("ska,sa->ks", chosen, mdp.rewards)
    values = tf.linalg.solve(np.eye(len(mdp.rewards)) - mdp.gamma * moves, rewards[..., None])
    return _backup(mdp, tf.transpose(values[..., 0]))


def value_iteration(mdp: Mdp, tolerance: float = 1e-12) -> np.ndarray:
    """Q*, as `[states, actions]` (eq. 2.3)."""
    q_values, change = np.zeros_like(mdp.rewards), np.inf
    while change > tolerance:
        updated = mdp.rewards + mdp.gamma * mdp.transitions @ q_values.max(axis=-1)
        q_values, change = updated, np.abs(updated - q_values).max()
    return q_values


def ensemble_regret(optimal_q: np.ndarray, policies: tf.Tensor) -> tf.Tensor:
    """`[states]`: what the heads' actions lose against the best, summed (eq. 2.7)."""
    return tf.reduce_sum(_group_sizes(optimal_q, policies) * _action_regrets(optimal_q), axis=-1)


def regret_bound(optimal_q: np.ndarray, policies: tf.Tensor) -> tf.Tensor:
    """`[states]`: the bound on the expected ensemble regret (eq. 5.2)."""
    sizes = _group_sizes(optimal_q, policies)[:, :, None]
    regrets = _action_regrets(optimal_q)[:, None]
    return tf.reduce_sum(sizes * regrets * tf.exp(-sizes * regrets**2 / 2), axis=[1, 2])


def _backup(mdp: Mdp, values: tf.Tensor) -> tf.Tensor:
    return mdp.rewards[:, None] + mdp.gamma * tf.einsum("san,nk->ska", mdp.transitions, values)


def _action_regrets(optimal_q: np.ndarray) -> np.ndarray:
    return optimal_q.max(axis=-1, keepdims=True) - optimal_q  # Eq. 2.8.


def _group_sizes(optimal_q: np.ndarray, policies: tf.Tensor) -> tf.Tensor:
    """`[states, actions]`: how many heads play each action (eq. 5.1)."""
    plays = is_chosen(tf.convert_to_tensor(policies), optimal_q)
    return tf.reduce_sum(tf.cast(plays, tf.float64), axis=1)
