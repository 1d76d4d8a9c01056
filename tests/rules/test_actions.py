import itertools

import numpy as np
import pytest
import tensorflow as tf

from pe_agents.rules import greedy_actions, swarm_actions, td_targets, vote_actions
from pe_agents.rules.actions import agreement_statistics
from pe_agents.rules.cover import can_be_exact

SIZES = [(1, 4), (3, 6), (4, 3), (5, 4), (5, 18), (7, 9), (10, 18), (12, 6), (20, 2), (4, 30)]


def random_q(heads, actions, ties, batch=48):
    """Online and target values, whose rows range from close agreement to none."""
    rng = np.random.default_rng([heads, actions])
    online = rng.normal(size=[batch, heads, actions])
    target = online + rng.normal(size=online.shape) * rng.uniform(0, 1.5, [batch, 1, 1])
    return [np.float32(np.round(q) if ties else q) for q in (online, target)]


def accepted(online, target):
    return online >= np.take_along_axis(online, target.argmax(-1)[..., None], -1)


def smallest_covers(accepts):
    for size in itertools.count(1):
        options = np.array(list(itertools.combinations(range(accepts.shape[1]), size)))
        covers = options[accepts[:, options].any(-1).all(0)]
        if len(covers):
            return covers
    raise AssertionError


def from_sets(sets, num_actions):
    """Q-values under which head k accepts exactly `sets[k]`."""
    q_values = np.float32([[[a in accepts for a in range(num_actions)] for accepts in sets]])
    return q_values, q_values


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("heads", "actions"), SIZES)
def test_the_cover_is_smallest_and_has_the_largest_group(heads, actions, ties):
    online, target = random_q(heads, actions, ties)
    chosen = swarm_actions(online, target).numpy()
    for accepts, row in zip(accepted(online, target), chosen, strict=True):
        covers = smallest_covers(accepts)
        assert accepts[np.arange(heads), row].all()
        assert len(set(row)) == covers.shape[1]
        assert np.bincount(row).max() == accepts.sum(0)[covers].max()


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(("heads", "actions"), [(5, 4), (10, 18), (16, 6)])
def test_a_row_depends_on_neither_its_batch_nor_the_order_of_actions(heads, actions, exact):
    rule = tf.function(lambda *q: swarm_actions(*q, exact=exact), autograph=False)
    online, target = random_q(heads, actions, ties=False, batch=200)
    chosen = rule(online, target).numpy()
    order = np.random.default_rng(0).permutation(actions)
    np.testing.assert_array_equal(order[rule(online[..., order], target[..., order])], chosen)
    assert np.take_along_axis(accepted(online, target), chosen[..., None], -1).all()

    online, target = random_q(heads, actions, ties=True, batch=20)
    alone = [rule(online[i : i + 1], target[i : i + 1])[0] for i in range(20)]
    np.testing.assert_array_equal(alone, rule(online, target))


def test_greedy_on_request_can_need_more_actions():
    # Action 2 serves four heads, but then the other two need one action each.
    q_values = from_sets([{0}, {0, 2}, {0, 2}, {1, 2}, {1, 2}, {1}], 3)
    assert swarm_actions(*q_values).numpy().tolist() == [[0, 0, 0, 1, 1, 1]]
    assert swarm_actions(*q_values, exact=False).numpy().tolist() == [[0, 2, 2, 2, 2, 1]]


def test_the_stated_limits_of_exactness():
    limits = {5: 776, 10: 19, 12: 11}
    assert all(can_be_exact(k, a) and not can_be_exact(k, a + 1) for k, a in limits.items())
    assert not can_be_exact(13, 3)
    online, target = random_q(10, 50, ties=False)
    np.testing.assert_array_equal(
        swarm_actions(online, target), swarm_actions(online, target, exact=False)
    )


def test_ties_go_to_higher_values_not_lower_indices():
    online = np.float32([[[1, 2, 3], [1, 3, 2.5]]])
    target = np.float32([[[1, 0, 0], [1, 0, 0]]])
    assert swarm_actions(online, target).numpy().tolist() == [[2, 2]]


@pytest.mark.parametrize("ties", [False, True])
def test_one_head_is_double_dqn(ties):
    online, target = random_q(1, 6, ties)
    np.testing.assert_array_equal(swarm_actions(online, target), online.argmax(-1))


def test_right_after_a_target_copy_it_is_bootstrapped_dqn():
    online, _ = random_q(10, 6, ties=False)
    np.testing.assert_array_equal(swarm_actions(online, online), online.argmax(-1))


@pytest.mark.parametrize("rule", [greedy_actions, vote_actions, swarm_actions])
def test_rules_compile_take_any_size_and_skip_masked_actions(rule):
    online, target = random_q(5, 6, ties=False)
    padded = [
        np.pad(q, [(0, 0), (0, 0), (2, 1)], constant_values=-np.inf) for q in (online, target)
    ]
    signature = [tf.TensorSpec([None, 5, None])] * 2
    compiled = tf.function(rule, input_signature=signature, jit_compile=True, autograph=False)
    np.testing.assert_array_equal(compiled(*padded), rule(online, target) + 2)


def test_nan_values_end_the_search():
    q_values = np.full([2, 5, 4], np.nan, np.float32)
    assert swarm_actions(q_values, q_values).shape == (2, 5)


def test_voting():
    majority = [[0, 1, 0], [0, 1, 0], [99, 0, 0]]
    tied = [[2, 0, 1.9], [0, 2, 1.9], [0, 0, 2]]
    q_values = np.float32([majority, tied])
    assert vote_actions(q_values, q_values).numpy().tolist() == [[1, 1, 1], [2, 2, 2]]


def test_agreement_statistics_by_hand():
    q_values = tf.constant([[[2.0, 1, 0], [2, 1, 0], [1, 2, 0], [0, 1, 2]]])
    statistics = agreement_statistics(q_values, tf.constant([[0, 0, 0, 2]], tf.int64))
    assert statistics == {"head_disagreement": 0.5, "cover_size": 2, "cover_override_rate": 0.25}


def test_td_targets_by_hand():
    next_q = tf.constant([[[10.0, 20], [30, 40]], [[-np.inf] * 2] * 2])
    targets = td_targets(
        tf.constant([1.0, 2]), tf.constant([0.5, 0]), next_q, tf.constant([[1, 0]] * 2)
    )
    assert targets.numpy().tolist() == [[11, 16], [2, 2]]
