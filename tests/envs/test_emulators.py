import functools

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode

from pe_agents.envs.emulators import Emulators

MAKE = functools.partial(
    AtariVectorEnv,
    "ms_pacman",
    autoreset_mode=AutoresetMode.SAME_STEP,
    max_num_frames_per_episode=400,
    repeat_action_probability=0.25,
)


def test_a_copy_plays_as_in_ales_batch_until_its_episodes_are_used_up():
    ours, batch = Emulators(MAKE, 2), MAKE(2)
    np.testing.assert_array_equal(ours.reset(seed=5)[0], batch.reset(seed=5)[0])
    ours.episodes_left[:] = [1, 2]
    ends = np.zeros(2, int)
    for actions in np.random.default_rng(0).integers(0, 9, [320, 2]):
        is_playing = ends < [1, 2]
        ours.send(actions)
        (*got, info), (*expected, true_info) = ours.recv(), batch.step(actions)
        for x, y in zip([*got, info["lives"]], [*expected, true_info["lives"]], strict=True):
            np.testing.assert_array_equal(x[is_playing], y[is_playing])
        for i, screen in info["final_obs"].items():
            np.testing.assert_array_equal(screen, true_info["final_obs"][i])
        assert not got[1][~is_playing].any()
        ends += got[2] | got[3]
    assert ends.tolist() == [1, 2]
