import numpy as np
import pytest
import tensorflow as tf

from pe_agents import rules
from pe_agents.rules import Committee, committees
from pe_agents.runtime import seeds, xla

HEADS, ACTIONS = 6, 5


def satisfaction(name, ranking, members):
    """One head's, as the paper defines it. `ranking` lists the playable actions, best first."""
    points = [1 - ranking.index(action) / len(ranking) for action in members]
    return {
        "sntv": ranking[0] in members,
        "bloc": len(set(ranking[: len(members)]) & set(members)),
        "borda": sum(points),
        "chamberlin_courant": max(points),
    }[name]


def by_brute_force(name, threshold, q_values, precedence):
    playable = [a for a in range(ACTIONS) if q_values[0, a] > -np.inf]
    rankings = [sorted(playable, key=lambda a: (-q[a], -precedence[a])) for q in q_values]

    def score(members):
        return round(np.mean([satisfaction(name, x, members) for x in rankings]), 9)

    members = []
    while not members or (score(members) < threshold and len(members) < len(playable)):
        others = set(playable) - set(members)
        members.append(max(others, key=lambda a: (score([*members, a]), precedence[a])))
    return sorted(members)


def masked_values(size):
    """Whole numbers, so that there are ties."""
    rng = np.random.default_rng(0)
    playable = (rng.random([size, 1, ACTIONS]) < 0.7) | (np.arange(ACTIONS) == 2)
    values = np.where(playable, rng.integers(4, size=[size, HEADS, ACTIONS]), -np.inf)
    return np.float32(values), rng.random([size, ACTIONS], np.float32)


@pytest.mark.parametrize("name", ["sntv", "bloc", "borda", "chamberlin_courant"])
@pytest.mark.parametrize(("threshold", "way"), [(0, "pairs"), (0.8, "unrolled"), (1, "sorted")])
def test_each_election_matches_brute_force(name, threshold, way, monkeypatch):
    monkeypatch.setattr(xla, "branches_wait", lambda: way == "unrolled")
    if way == "sorted":
        monkeypatch.setattr(committees, "_FEW_ACTIONS", 0)
    q_values, precedence = masked_values(200)
    committee = Committee(getattr(committees, name), threshold)
    elected = tf.function(committee.elect, jit_compile=True, autograph=False)(q_values, precedence)
    for members, *inputs in zip(elected.numpy(), q_values, precedence, strict=True):
        assert np.flatnonzero(members).tolist() == by_brute_force(name, threshold, *inputs)


@pytest.mark.parametrize("rule", [Committee(), rules.swarm_actions], ids=["committee", "swarm"])
def test_no_tensor_of_a_rule_is_much_larger_than_its_10000_actions(rule):
    spec = tf.TensorSpec([8, 10, 10_000])
    graph = tf.function(lambda q: rule(q, q), autograph=False).get_concrete_function(spec).graph
    sizes = [x.shape.num_elements() or 0 for op in graph.get_operations() for x in op.outputs]
    assert max(sizes) == spec.shape.num_elements()


def test_members_are_played_equally_often_however_many_heads_want_them():
    q_values = tf.constant([[[1.0, 0, 0], [1, 0, 0], [1, 0, 0], [0, 0, 1]]] * 2000)
    state = tf.zeros([2000, 3])
    actions, _ = Committee().act(q_values, q_values, state, seeds.generator(0))
    assert np.bincount(actions[:, 0]) / 2000 == pytest.approx([0.5, 0, 0.5], abs=0.04)
    assert set(Committee()(q_values, q_values).numpy().ravel()) == {0}


@pytest.mark.parametrize(
    ("rule", "action"),
    [
        (rules.average_actions, 0),
        (rules.upper_bound_actions, 1),
        (rules.optimistic_actions, 2),
        (lambda *q: rules.upper_bound_actions(*q, scale=0), 0),
    ],
)
def test_rules_that_pool_the_heads(rule, action):
    # Means of 3, 2.5 and 0; deviations of 0, 1.5 and 2.9; and a masked action.
    columns = [[3, 3, 3, 3], [1, 4, 1, 4], [5, -2, -2, -1], [-np.inf] * 4]
    q_values = np.float32(columns).T[None]
    compiled = tf.function(rule, jit_compile=True, autograph=False)
    assert compiled(q_values, q_values).numpy().tolist() == [[action] * 4]


@pytest.mark.parametrize(
    ("name", "threshold"), [("sntv", 1), ("bloc", 1), ("borda", 0.97), ("chamberlin_courant", 0.97)]
)
def test_with_two_actions_and_ten_heads_each_overlay_elects_every_favourite(name, threshold):
    votes = np.arange(10) < np.arange(11)[:, None]  # For action 1, from none to all.
    committee = Committee(getattr(committees, name), threshold)
    members = committee.elect(tf.one_hot(votes.astype(int), 2), tf.zeros([11, 2]))
    assert members.numpy().tolist() == [[True, False], *[[True, True]] * 9, [False, True]]
