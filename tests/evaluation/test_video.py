import numpy as np
import pytest
from PIL import Image

import pe_agents
from pe_agents import envs
from tests import helpers


def test_ataris_camera_shows_the_game_that_is_played():
    env = envs.Atari("ALE/Breakout-v5", sticky_action_probability=0.25)
    env.restart(3)
    camera = env.camera(3)
    for action in np.random.default_rng(0).integers(0, 4, [80, 1]):
        picture, seen = camera.follow(action), env.advance(action).time_step.observation
        # The paddle's row, without the walls.
        shown, played = picture[190, 10:150].any(axis=-1), seen[0, 76, 5:79, -1] > 50
        assert np.argmax(shown) + 10 == pytest.approx((np.argmax(played) + 5) * 160 / 84, abs=3)
    camera.close()


def test_a_video_shows_one_episode_and_replaces_nothing(tmp_path):
    bindings = [*helpers.SMALL_GYM, helpers.RING, "Gymnasium.max_episode_steps = 9"]
    run, gif = tmp_path / "run", tmp_path / "play.gif"
    env = "tests.toy_envs:Counter-v0"
    pe_agents.train("swarm/gym.gin", bindings, env=env, steps=2, root_dir=run)
    pe_agents.evaluate(run, video=gif)
    with Image.open(gif) as video:
        video.seek(video.n_frames - 1)
        assert (video.n_frames, video.convert("L").getpixel((0, 0))) == (8, 8)
    for policy, path, cause in [
        (run, gif, "exists already"),
        (run, tmp_path / "play.mp4", r"\.gif"),
        (run, tmp_path / "missing/play.gif", "no folder"),
        ("vanilla", tmp_path / "new.gif", "no pictures"),
    ]:
        with pytest.raises(pe_agents.ConfigError, match=cause):
            pe_agents.evaluate(policy, video=path)


def test_minatars_small_pictures_of_floats_become_large_enough_to_watch(tmp_path):
    bindings = [*helpers.TINY, "Experiment.mixed_precision = False"]
    env, gif = "MinAtar/Breakout-v1", tmp_path / "play.gif"
    pe_agents.train(helpers.TINY_FILES, bindings, env=env, steps=2, root_dir=tmp_path / "run")
    pe_agents.evaluate(tmp_path / "run", video=gif)
    with Image.open(gif) as video:
        assert video.size == (200, 200)
        assert video.convert("L").getextrema() >= (0, 100)
