"""What every environment must do."""

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import StepType

from pe_agents import envs
from pe_agents.ab_tests.learning.environment import AbTest
from pe_agents.bandits import BernoulliBandit
from pe_agents.envs import minatar
from pe_agents.packing.environment import BinPacking

minatar.register()
ENVIRONMENTS = {
    "bandit": lambda: BernoulliBandit(3, num_arms=[2, 5], horizon=[3, 7]),
    "ab test": lambda: AbTest(3, num_arms=[2, 5], num_batches=[3, 7]),
    "bin packing": lambda: BinPacking(3, num_items=[3, 7]),
    "deep sea": lambda: envs.make("DeepSea-4", 3),
    "gymnasium": lambda: envs.make("CartPole-v1", 3),
    "processes": lambda: envs.Gymnasium("CartPole-v1", 3, asynchronous=True),
    "dict": lambda: envs.make("tests.toy_envs:DictMatch-v0", 3),
    "atari": lambda: envs.Atari("ALE/Breakout-v5", 3, max_episode_frames=100),
    **{
        game: lambda game=game: envs.Gymnasium(f"MinAtar/{game}-v1", 3, max_episode_steps=25)
        for game in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
    },
}


@pytest.fixture(params=ENVIRONMENTS)
def env(request):
    env = ENVIRONMENTS[request.param]()
    if isinstance(env, envs.TensorEnvironment):
        env.advance = tf.function(env.advance, autograph=False)
    yield env
    env.close()


def play(env, seed):
    actions = np.random.default_rng(0).integers(0, 2, [30, 3, *env.action_spec().shape])
    return tf.nest.map_structure(np.asarray, [env.restart(seed), *map(env.advance, actions)])


def test_steps_match_the_specs_and_episodes_restart_at_once(env):
    first, *steps = play(env, 0)
    assert (first.step_type == StepType.FIRST).all()
    assert sum((step.outcome.step_type == StepType.LAST).sum() for step in steps) >= 2
    specs = tf.nest.flatten(env.time_step_spec())
    for outcome, time_step, scores in steps:
        for step in (first, outcome, time_step):
            for value, spec in zip(tf.nest.flatten(step), specs, strict=True):
                assert (value.shape, value.dtype) == ((3, *spec.shape), spec.dtype.as_numpy_dtype)
        assert {name: x.shape for name, x in scores.items()} == dict.fromkeys(env.score_names, (3,))
        ended = outcome.step_type == StepType.LAST
        np.testing.assert_array_equal(time_step.step_type == StepType.FIRST, ended)
        for seen, acted_on in zip(*map(tf.nest.flatten, (outcome[-1], time_step[-1])), strict=True):
            np.testing.assert_array_equal(seen[~ended], acted_on[~ended])


def test_a_seed_fixes_the_episodes(env):
    def flat(seed):
        return b"".join(x.tobytes() for x in tf.nest.flatten(play(env, seed)))

    assert flat(1) == flat(1)
    is_random = not env.name.startswith(("DeepSea", "MinAtar/SpaceInvaders"))
    assert flat(1) != flat(100) or not is_random
