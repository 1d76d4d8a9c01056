"""The ring that holds each frame once must give what the one that holds it twice gives."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, StepType, TimeStep

from pe_agents import RunError, envs
from pe_agents.replay import Layout, Prioritization, RingReplay

TWICE = Layout(tf.TensorSpec([2, 3], tf.float32), 120, 400, num_envs=2, frame_stack=3, n_step=2)
ONCE = dataclasses.replace(TWICE, shortest_episode=4)


def play(rings, ticks, chance_of_ending=0.15):
    """Frames are random, and so is whether each step begins an episode."""
    rng, ones = np.random.default_rng(ticks), np.ones(2, np.float32)
    frames, is_first = rng.random([2, 2, 3], np.float32), np.array([True, True])
    for _ in range(ticks):
        kinds = np.where(is_first, StepType.FIRST, StepType.MID)
        before = TimeStep(kinds, ones, ones, frames)
        after = before._replace(observation=rng.random(frames.shape, np.float32))
        for ring in rings:
            ring.add(before, PolicyStep(np.zeros(2, np.int64), (), ()), after)
        is_first = rng.random(2) < chance_of_ending
        frames = np.where(is_first[:, None, None], frames[::-1] + 1, after.observation)


def assert_same_samples(rings):
    np.testing.assert_equal(*([x.numpy() for x in tf.nest.flatten(r.sample())] for r in rings))


def test_its_samples_are_the_same_before_and_after_it_is_full():
    rings = [RingReplay(ONCE), RingReplay(TWICE)]
    for ticks in (1, 20, 300):
        play(rings, ticks)
        assert_same_samples(rings)


@pytest.mark.parametrize(
    ("stored", "ticks", "prioritization"),
    [(ONCE, 100, None), (TWICE, 20, None), (TWICE, 100, Prioritization())],
)
def test_it_goes_on_from_a_checkpoint_of_either(stored, ticks, prioritization, tmp_path):
    rings = [
        RingReplay(dataclasses.replace(layout, prioritization=prioritization), seed)
        for seed, layout in enumerate([stored, ONCE])
    ]
    play(rings[:1], ticks)
    rings[0].save(tmp_path / "saved")
    rings[1].open(tmp_path / "workspace", tmp_path / "saved")
    assert_same_samples(rings)
    play(rings, 10)
    assert_same_samples(rings)


def test_lost_frames_are_never_saved(tmp_path):
    play([ring := RingReplay(ONCE)], 50, chance_of_ending=1)
    with pytest.raises(RunError, match="episodes last under 4 steps on average"):
        ring.save(tmp_path / "saved")


def test_an_atari_transition_takes_little_more_than_its_frame():
    env = envs.Atari("ALE/Pong-v5")
    spec = env.time_step_spec().observation
    layout = Layout(spec, 100_000, 32, 8, env.frame_stack, shortest_episode=env.shortest_episode)
    assert 1 < RingReplay.bytes_needed(layout) / 100_000 / 84**2 < 1.05
