import numpy as np
import pytest
import tensorflow as tf

from pe_agents import ConfigError
from pe_agents.envs.random_play import random_actions
from pe_agents.packing.environment import BinPacking, Packing
from pe_agents.packing.observation import View
from pe_agents.packing.sizes import distribution


@pytest.mark.parametrize(
    ("item", "action", "left", "bins", "lost"),
    [
        (3, 1, 9, {7: 1, 4: 2}, 0),  # It joins the other bin with room 4.
        (3, 2, 9, {7: 2}, 1),  # No item fits a room of 1.
        (4, 0, 9, {7: 2, 6: 1}, 4),  # There is no free slot, so the fullest bin closes.
        (2, 2, 9, {7: 2, 2: 1}, 0),
        (5, 2, 9, {7: 2, 5: 1}, 4),  # It does not fit, and gets a new bin.
        (4, 2, 1, {7: 2}, 14),  # At the end, all room is lost.
    ],
)
def test_a_step_by_hand(item, action, left, bins, lost):
    env = BinPacking(capacity=10, sizes=[2, 5], slots=3)
    fields = ([10, 7, 4], [1, 2, 1], item, left, 3, 0)
    state = Packing(*(tf.constant([x], tf.float32) for x in fields))
    state, effect = env.transition(state, tf.constant([action], tf.int64))
    pairs = zip(state.rooms[0].numpy(), state.counts[0].numpy(), strict=True)
    assert {room: count for room, count in pairs if count} == {10: 1, **bins}
    assert (effect.reward.numpy(), effect.terminated) == (pytest.approx([-lost / 10]), left == 1)


def test_the_return_is_minus_the_unused_room():
    env, rng = BinPacking(20, num_items=30, slots=5), np.random.default_rng(0)
    env.use_action_masks()
    time_step, totals = env.restart(0), np.zeros([4, 20])
    for _ in range(30):
        item = env.state.item / 150
        outcome, time_step, scores = env.advance(random_actions(env, time_step, rng))
        totals += [item, scores["return"], scores["bins"], scores["excess"]]
    assert outcome.is_last().numpy().all()
    np.testing.assert_allclose(totals[1], totals[0] - totals[2], atol=1e-4)
    excess = 100 * (totals[2] / np.ceil(totals[0] - 1e-4) - 1)
    np.testing.assert_allclose(totals[3], excess, atol=1e-4)


def test_a_bin_shows_how_many_share_its_room_before_and_after_the_item():
    rooms, counts = tf.constant([[10.0, 7, 4, 0]]) / 10, tf.constant([[1.0, 3, 1, 0]])
    turn = (tf.constant([0.3]), tf.constant([5.0]))
    seen = View(countdown=10, shows_counts=True).observe(rooms, counts, *turn)
    np.testing.assert_allclose(seen["bins"][0, :3, 3:], [[0, 0.75], [0.75, 0.5], [0.5, 0]])
    assert seen["item"][0, 1] == 0.5


def test_a_countdown_of_one_hides_the_end():
    rooms, left = tf.ones([3, 1]), tf.constant([1.0, 2, 500])
    seen = View(countdown=1, shows_counts=False).observe(rooms, rooms, tf.fill([3], 0.3), left)
    assert len(np.unique(seen["item"], axis=0)) == 1


@pytest.mark.parametrize(
    ("sizes", "draw"),
    [
        ("or", lambda rng, n: rng.integers(20, 101, n)),
        ("weibull", lambda rng, n: np.clip(np.floor(45 * rng.weibull(3, n)), 1, 100)),
        ([9, 3, 3], lambda rng, n: rng.choice([3, 3, 9], n)),
    ],
)
def test_sizes_follow_their_distribution(sizes, draw):
    rng, wanted = np.random.default_rng(0), distribution(sizes, 150)
    ours = BinPacking(50_000, sizes=sizes, slots=2).state.item.numpy()

    def distance(sample):
        return abs((sample[:, None] <= wanted.values).mean(0) - wanted.cumulative).max()

    for sample in (draw(rng, 50_000), wanted.draw(rng, 50_000), ours):
        assert distance(sample) < 0.007 < distance(sample + 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sizes": "OR3"}, "'or', 'weibull' or a list"), ({"capacity": 99}, "go up to 100")],
)
def test_bad_sizes_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        BinPacking(**options)


@pytest.mark.parametrize(("sizes", "room"), [("or", 20), ("weibull", 9), ([1] + [6] * 200, 6)])
def test_a_bin_stays_open_while_one_item_in_a_hundred_fits(sizes, room):
    assert distribution(sizes, 150).least_useful_room() == room
