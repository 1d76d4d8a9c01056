import gymnasium
import numpy as np
import pytest
from tf_agents.trajectories import StepType

from pe_agents import ConfigError, envs
from tests import toy_envs  # noqa: F401 - registers its environments.


@pytest.mark.parametrize(("length", "discount"), [(None, 1), (3, 0)])
@pytest.mark.parametrize("env_id", ["Counter-v0", "InPlace-v0"])
def test_a_time_limit_bootstraps_and_a_termination_does_not(env_id, length, discount):
    env = envs.Gymnasium(env_id, kwargs={"length": length}, max_episode_steps=3)
    env.restart(0)
    *_, (outcome, time_step, _) = (env.advance([0]) for _ in range(3))
    assert (outcome.step_type, outcome.observation, outcome.discount) == (
        StepType.LAST,
        3,
        discount,
    )
    assert (time_step.step_type, time_step.observation) == (StepType.FIRST, 0)


def test_an_environment_without_a_time_limit_gets_one():
    assert envs.make("Endless-v0")._envs.envs[0].spec.max_episode_steps == 10_000


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("Pendulum-v1", "continuous actions"),
        ("ALE/Brekout-v5", "did you mean ALE/Breakout-v5"),
        ("cartpole", "did you mean CartPole-v"),
        ("no_such_module:Env-v0", "cannot import no_such_module"),
        ("tests.toy_envs:Talkative-v0", r"Text in the entry 'mission'.*drop_entries=\['mission'\]"),
    ],
)
def test_unusable_environments_are_refused_with_the_cause(env_id, message):
    with pytest.raises(ConfigError, match=message):
        envs.make(env_id)


@pytest.mark.parametrize("key", ["self", "class", "my key", 3])
def test_a_key_that_cannot_be_exported_is_refused(key):
    space = gymnasium.spaces.Dict({key: gymnasium.spaces.Discrete(2)})
    with pytest.raises(ConfigError, match="cannot name an export's input"):
        envs.spaces.observation_spec(space, "Env-v0")


def test_100_atari_steps_are_400_frames():
    env = envs.make("ALE/Pong-v5")
    first = env.restart(np.int64(1)).observation
    assert first.shape == (1, 84, 84, 4)
    assert first.any(axis=(0, 1, 2)).tolist() == [False, False, False, True]

    def frames_after_a_step():
        return env._emulators._copies[0].step(np.zeros(1, int))[-1]["episode_frame_number"][0]

    assert (start := frames_after_a_step()) <= 30 + 4  # No-ops come first.
    for _ in range(99):
        env.advance([0])
    assert frames_after_a_step() - start == 400


def test_an_action_out_of_range_is_refused_before_it_hangs_ale():
    env = envs.make("ALE/Pong-v5")
    env.restart(0)
    with pytest.raises(ValueError, match="from 0 to 5"):
        env.advance([6])


def test_a_smaller_screen_shows_the_same_picture():
    large, small = (envs.Atari("ALE/MsPacman-v5", screen_size=x).restart(0) for x in (84, 42))
    blocks = large.observation[0].reshape(42, 2, 42, 2, 4).mean(axis=(1, 3))
    np.testing.assert_allclose(small.observation[0], blocks, atol=1)


@pytest.mark.parametrize("terminal_on_life_loss", [False, True])
def test_a_game_is_one_episode_with_its_raw_score(terminal_on_life_loss):
    # Ms. Pac-Man has three lives, and pays 10 for a dot and 50 for a pill.
    env = envs.Atari("ALE/MsPacman-v5", terminal_on_life_loss=terminal_on_life_loss)
    env.restart(0)
    rng, steps = np.random.default_rng(0), []
    while not steps or steps[-1].outcome.step_type != StepType.LAST:
        steps.append(env.advance(rng.integers(0, 9, 1)))
    raw = np.concatenate([step.scores["return"] for step in steps])
    seen = np.concatenate([step.outcome.reward for step in steps])
    assert raw.max() >= 10
    np.testing.assert_array_equal(seen, raw > 0)
    assert sum(step.outcome.discount == 0 for step in steps) == (3 if terminal_on_life_loss else 1)
