import numpy as np
import pytest
from bsuite.environments import deep_sea

from pe_agents import ConfigError, envs
from pe_agents.runtime import seeds


@pytest.mark.parametrize(("size", "seed"), [(1, 0), (4, 1), (9, 2)])
def test_every_step_is_bsuites(size, seed):
    env, rng = envs.make(f"DeepSea-{size}", 3, seed), np.random.default_rng(seed)
    peers = [
        deep_sea.DeepSea(size, mapping_seed=seeds.derive(seed, "action map")) for _ in range(3)
    ]
    cells, treasures, episodes = env.restart(77).observation.numpy(), np.zeros(3), 6
    for _ in range(episodes):
        assert [peer.reset().observation.argmax() for peer in peers] == cells.tolist()
        for _ in range(size):
            # Always right, mostly right, and at random.
            actions = env.right_actions.ravel()[cells] ^ (rng.random(3) < [0, 0.15, 0.5])
            outcome, time_step, scores = env.advance(actions)
            for index, peer in enumerate(peers):
                step = peer.step(actions[index])
                cell = np.append(step.observation, 0.5).argmax()  # The last is all zeros.
                assert (outcome.observation[index], outcome.discount[index]) == (
                    cell,
                    step.discount,
                )
                assert outcome.is_last()[index] == step.last()
                assert outcome.reward[index].numpy() == pytest.approx(step.reward)
            cells, treasures = time_step.observation.numpy(), treasures + scores["treasure"]
    bad = [peer.bsuite_info()["total_bad_episodes"] for peer in peers]
    np.testing.assert_array_equal(episodes - treasures, bad)
    assert bad[0] == 0 < bad[2]


def test_the_seed_draws_the_map():
    first, again, other = (envs.DeepSea(8, seed=seed).right_actions for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()


def test_tf_agents_can_step_past_an_episodes_end():
    env = envs.DeepSea(2)
    env.reset()
    assert [int(env.step([0]).step_type[0]) for _ in range(4)] == [1, 2, 0, 1]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("DeepSea-0", "from 1 to 250"),
        ("DeepSea-100000", "from 1 to 250"),
        ("DeepSea", "did you mean DeepSea-10"),
        ("DeepSea-v0", "did you mean DeepSea-10"),
        ("MinAtar/Breakot-v1", "did you mean MinAtar/Breakout-v1"),
    ],
)
def test_bad_ids_are_refused(name, message):
    with pytest.raises(ConfigError, match=message):
        envs.make(name)
