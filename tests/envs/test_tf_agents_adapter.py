"""A Gymnasium environment under TF-Agents' conventions."""

import functools

import numpy as np
import pytest
from tf_agents.trajectories import StepType

from networks.torsos import is_categorical
from pe_agents import envs
from tests import toy_envs

FIRST, MID, LAST = StepType.FIRST, StepType.MID, StepType.LAST


@pytest.mark.parametrize(("length", "last_discount"), [(2, 0), (None, 1)])
def test_only_a_real_end_has_no_discount_and_the_next_step_begins_anew(length, last_discount):
    source = functools.partial(toy_envs.Counter, length)
    env = envs.GymnasiumTFEnvironment(source, 2, max_episode_steps=2)
    steps = [env.reset(), *(env.step(np.arange(2)) for _ in range(4))]
    kinds, rewards, discounts, seen = (
        np.array(x)[:, 1].ravel().tolist() for x in zip(*steps, strict=True)
    )
    assert kinds == [FIRST, MID, LAST, FIRST, MID]
    assert (rewards, seen) == ([0, 1, 1, 0, 1], [0, 1, 2, 0, 1])
    assert discounts == [1, 1, last_discount, 1, 1]


def test_masks_come_with_the_observation_and_a_seed_fixes_them():
    def masks(seed):
        env = envs.GymnasiumPyEnvironment("tests.toy_envs:Forbidding-v0", 3, seed)
        seen = [env.reset().observation.action_mask]
        for _ in range(8):  # The environment asserts that each action is allowed.
            seen.append(env.step(seen[-1].argmax(axis=1)).observation.action_mask)
        return np.array(seen)

    assert (masks(0) == masks(0)).all()
    assert (masks(0) != masks(1)).any()
    assert (masks(0)[:, 0] != masks(0)[:, 1]).any()


def test_a_network_can_tell_categories_from_amounts():
    env = envs.GymnasiumTFEnvironment(lambda: toy_envs.Scripted("MultiDiscrete([2, 3])", [[1, 2]]))
    assert is_categorical(env.observation_spec())
    assert env.reset().observation.numpy().tolist() == [[1, 2]]
