import functools

import numpy as np
import pytest

from pe_agents.rules import greedy_actions, swarm_actions, tabular, vote_actions

STATES, HEADS, ACTIONS = 8, 5, 4
RULES = [greedy_actions, swarm_actions, functools.partial(swarm_actions, exact=False)]


def random_case(seed):
    rng = np.random.default_rng(seed)
    return rng, tabular.random_mdp(rng, STATES, ACTIONS, gamma=0.7)


def improvement(rule, seed):
    """The change in each head's exact Q-values, after one update of random policies."""
    rng, mdp = random_case(seed)
    policies = rng.integers(ACTIONS, size=[STATES, HEADS])
    q_values = tabular.policy_q_values(mdp, policies)
    updated = rule(q_values, np.eye(ACTIONS)[policies])
    return (tabular.policy_q_values(mdp, updated) - q_values).numpy()


@pytest.mark.parametrize("rule", RULES)
def test_an_update_makes_no_head_worse(rule):  # Theorem 3.0.1
    for seed in range(10):
        change = improvement(rule, seed)
        assert change.min() > -1e-12
        assert change.max() > 1e-3


def test_a_vote_is_no_swarm_update():
    # Heads that are nearly optimal can be outvoted by a bad majority.
    mdp = tabular.Mdp(
        np.float64([[[0, 1], [1, 0]], [[0, 1], [1, 0]]]), np.float64([[0, 1], [3, 0]]), 0.9
    )
    policies = np.int64([[0, 1, 1], [0, 1, 1]])
    q_values = tabular.policy_q_values(mdp, policies)
    for rule, harms in [(vote_actions, True), (swarm_actions, False)]:
        after = tabular.policy_q_values(mdp, rule(q_values, np.eye(2)[policies]))
        assert (np.min(after - q_values) < -1) == harms


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("seed", range(3))
def test_every_head_converges_to_value_iteration(rule, seed):  # Theorem 4.0.1
    rng, mdp = random_case(seed)
    previous, q_values = rng.uniform(-1, 1, [2, STATES, HEADS, ACTIONS])
    for _ in range(45):
        q_values, previous = tabular.swarm_operator(mdp, q_values, previous, rule), q_values
    optimal = tabular.value_iteration(mdp)
    np.testing.assert_allclose(q_values - optimal[:, None], 0, atol=1e-6)
    exact = tabular.policy_q_values(mdp, optimal.argmax(axis=1)[:, None])
    np.testing.assert_allclose(exact[:, 0], optimal, atol=1e-9)


def test_the_operator_by_hand():
    mdp = tabular.Mdp(np.ones([1, 2, 1]), np.float64([[1, 0]]), gamma=0.5)
    q_values, previous = np.float64([[[4, 2], [1, 6]]]), np.float64([[[0, 1], [0, 1]]])
    # The first head liked action 1 before, so it joins the second and backs up 2, not 4.
    np.testing.assert_array_equal(
        tabular.swarm_operator(mdp, q_values, previous), [[[2, 1], [4, 3]]]
    )
    greedy = tabular.swarm_operator(mdp, q_values, previous, greedy_actions)
    np.testing.assert_array_equal(greedy, [[[3, 2], [4, 3]]])


def test_regret_and_its_bound_by_hand():
    optimal, policies = np.float64([[1, 0.5, 0]]), np.int64([[1, 1, 2]])
    assert tabular.ensemble_regret(optimal, policies).numpy() == pytest.approx([2])
    pair, single = np.exp(-1 / 4) + 2 * np.exp(-1), 0.5 * np.exp(-1 / 8) + np.exp(-1 / 2)
    assert tabular.regret_bound(optimal, policies).numpy() == pytest.approx([pair + single])
