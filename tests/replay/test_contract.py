"""What both replays must do, whether they sample uniformly or by priority."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import PolicyStep

from pe_agents import envs
from pe_agents.replay import Layout, Prioritization, ReverbReplay, RingReplay
from pe_agents.replay.interface import Horizon, Marked
from tests import toy_envs  # noqa: F401 - registers its environments.
from tests.helpers import needs_reverb

HEAD_MASK = tf.TensorSpec([2], tf.bool)
BY_ROOTS = Prioritization(priority_exponent=0.5)
only_prioritized = pytest.mark.parametrize("prioritization", [BY_ROOTS], ids=["prioritized"])


@pytest.fixture(params=[None, BY_ROOTS], ids=["uniform", "prioritized"])
def prioritization(request):
    return request.param


@pytest.fixture(params=[RingReplay, pytest.param(ReverbReplay, marks=needs_reverb)])
def open_replay(request, prioritization, tmp_path):
    def make(env, saved=None, capacity=1000, batch_size=500, **options):
        spec = env.time_step_spec().observation
        options = {"info_spec": HEAD_MASK, "prioritization": prioritization} | options
        options["shortest_episode"] = env.shortest_episode
        layout = Layout(spec, capacity, batch_size, env.batch_size, env.frame_stack, **options)
        replay = stack.enter_context(contextlib.closing(request.param(layout)))
        replay.open(tmp_path / f"workspace{id(replay)}", saved)
        return replay

    with contextlib.ExitStack() as stack:
        yield make


def fill(replay, env, ticks, time_step=None):
    """Plays at random. Head 1 learns from odd actions. Returns the steps taken."""
    rng, steps = np.random.default_rng(ticks), []
    time_step = time_step or env.restart(0)
    for _ in range(ticks):
        action = rng.integers(0, env.action_spec().maximum + 1, env.batch_size)
        policy_step = PolicyStep(action, (), np.stack([action >= 0, action % 2 == 1], axis=1))
        step = env.advance(action)
        replay.add(time_step, policy_step, step.outcome)
        steps.append((time_step, action, step))
        time_step = step.time_step
    return steps


def counter_transitions(replay):
    """The distinct (from, reward, discount, to) in a batch."""
    time_step, _, outcome = replay.sample()
    columns = [
        time_step.observation[:, 0],
        outcome.reward,
        outcome.discount,
        outcome.observation[:, 0],
    ]
    return set(map(tuple, np.transpose(columns).tolist()))


def test_ten_three_step_episodes_are_30_transitions_that_bootstrap_at_the_limit(open_replay):
    env = envs.make("Counter-v0", 2)
    replay = open_replay(env)
    fill(replay, env, 15)
    assert replay.size() == 30
    assert counter_transitions(replay) == {(0, 1, 1, 1), (1, 1, 1, 2), (2, 1, 1, 3)}


def test_n_step_returns_stop_at_a_time_limit_and_bootstrap(open_replay):
    env = envs.Gymnasium("Counter-v0", max_episode_steps=2)
    replay = open_replay(env, n_step=3, gamma=0.5)
    fill(replay, env, 20)
    assert replay.size() == 20
    # The agent applies one more γ: 1.5 + 0.25 × V(final observation).
    assert counter_transitions(replay) == {(0, 1.5, 0.5, 2), (1, 1, 1, 2)}


def test_n_step_returns_stop_at_a_termination(open_replay):
    env = envs.Gymnasium("Endless-v0", kwargs={"length": 4})
    replay = open_replay(env, capacity=8, n_step=3, gamma=0.5)
    fill(replay, env, 40)
    expected = {(0, 1.75, 0.25, 3), (1, 1.75, 0, 4), (2, 1.5, 0, 4), (3, 1, 0, 4)}
    assert counter_transitions(replay) == expected


def test_returns_follow_a_horizon_that_changes(open_replay):
    env, n_step = envs.Gymnasium("Endless-v0", kwargs={"length": 4}), tf.Variable(2, dtype=tf.int64)
    replay = open_replay(env, n_step=3, gamma=0.5, horizon=lambda: Horizon(n_step, 0.25))
    fill(replay, env, 40)
    # With the agent's γ of 0.5, the first two are discounted by 0.25².
    expected = {(0, 1.25, 0.125, 2), (1, 1.25, 0.125, 3), (2, 1.25, 0, 4), (3, 1, 0, 4)}
    assert counter_transitions(replay) == expected
    n_step.assign(1)
    for _ in range(10):  # Reverb has some on their way.
        replay.sample()
    expected = {(0, 1, 0.5, 1), (1, 1, 0.5, 2), (2, 1, 0.5, 3), (3, 1, 0, 4)}
    assert counter_transitions(replay) == expected


@pytest.mark.parametrize("copies", [1, 2])
def test_n_step_returns_stop_before_a_marked_step_but_may_start_there(open_replay, copies):
    env = envs.Gymnasium("Endless-v0", copies, kwargs={"length": 5})
    replay = open_replay(env, n_step=3, gamma=1, info_spec=Marked((), tf.TensorSpec([], tf.bool)))
    time_step, action = env.restart(0), np.zeros(copies, np.int64)
    for tick in range(5):
        step = env.advance(action)
        replay.add(time_step, PolicyStep(action, (), Marked((), action + tick == 2)), step.outcome)
        time_step = step.time_step
    expected = {(0, 2, 1, 2), (1, 1, 1, 2), (2, 3, 0, 5), (3, 2, 0, 5), (4, 1, 0, 5)}
    assert counter_transitions(replay) == expected


def test_the_oldest_steps_go_first_and_the_rest_are_sampled_uniformly(open_replay):
    env = envs.make("Endless-v0")
    replay = open_replay(env, capacity=10, batch_size=2000, n_step=2, gamma=1)
    fill(replay, env, 25)
    assert replay.size() == 10
    starts, counts = np.unique(replay.sample().time_step.observation, return_counts=True)
    assert starts.tolist() == list(range(15, 25))
    assert counts.min() > 120
    assert counter_transitions(replay) == {(i, 2, 1, i + 2) for i in range(15, 24)} | {
        (24, 1, 1, 25)
    }


@pytest.mark.parametrize("n_step", [1, 3])
def test_frame_stacks_are_the_bytes_that_the_actor_saw(open_replay, n_step):
    env = envs.Atari("ALE/Pong-v5", 2, max_episode_frames=90, max_noops=20)
    replay = open_replay(env, n_step=n_step)
    steps = fill(replay, env, 25)
    replay.size()  # This flush may cut windows short, but must not tear the frames after it.
    steps += fill(replay, env, 16, steps[-1][-1].time_step)
    assert any(step.time_step.is_first().any() for *_, step in steps)

    def transitions(cut):
        for start, (time_step, action, _) in enumerate(steps):
            end = min(start + n_step, cut) if start < cut else start + n_step
            outcomes = [step.outcome for *_, step in steps[start:end]]
            for i in range(2):
                last = next((x for x in outcomes if x.is_last()[i]), outcomes[-1])
                yield time_step.observation[i].tobytes(), action[i], last.observation[i].tobytes()

    sampled = set()
    for time_step, policy_step, outcome in (replay.sample() for _ in range(4)):
        np.testing.assert_array_equal(policy_step.info[:, 1], policy_step.action % 2 == 1)
        columns = map(np.asarray, (time_step.observation, policy_step.action, outcome.observation))
        sampled |= {(a.tobytes(), b, c.tobytes()) for a, b, c in zip(*columns, strict=True)}
    assert sampled in (set(transitions(cut=0)), set(transitions(cut=25)))


def test_the_oldest_stack_keeps_its_history_when_the_replay_is_full(open_replay):
    env = envs.Atari("ALE/MsPacman-v5")
    replay = open_replay(env, capacity=5, batch_size=200)
    steps = fill(replay, env, 120)
    sampled = {stack.tobytes() for stack in replay.sample().time_step.observation.numpy()}
    assert len(sampled) == 5
    assert sampled == {time_step.observation.tobytes() for time_step, *_ in steps[-5:]}


def test_dict_observations_keep_their_names_and_types(open_replay):
    env = envs.make("DictMatch-v0", 2)
    replay = open_replay(env)
    fill(replay, env, 20)
    sample = replay.sample()
    specs = replay.layout.transition_spec(500)
    assert all(
        tf.nest.flatten(tf.nest.map_structure(tf.TensorSpec.is_compatible_with, specs, sample))
    )
    matched = sample.time_step.observation["Cue"] == sample.action_step.action - 1
    np.testing.assert_array_equal(sample.next_time_step.reward, matched)


def test_a_saved_replay_holds_every_step_and_goes_on(open_replay, tmp_path):
    env = envs.make("Endless-v0")
    replay = open_replay(env, n_step=2, gamma=1)
    steps = fill(replay, env, 3)
    replay.save(tmp_path / "first")
    fill(replay, env, 5, steps[-1][-1].time_step)
    replay.save(tmp_path / "second")

    restored = open_replay(env, tmp_path / "first", n_step=2, gamma=1)
    assert restored.size() == 3
    fill(restored, env, 1)  # A new episode, which the cut-off one must not run into.
    expected = {(0, 2, 1, 2), (1, 2, 1, 3), (2, 1, 1, 3), (0, 1, 1, 1)}
    assert counter_transitions(restored) == expected


def test_any_info_comes_back(open_replay):
    env = envs.make("Endless-v0", 2)
    spec = {"head": tf.TensorSpec([], tf.int64), "values": tf.TensorSpec([2, 3])}
    info = {"head": np.array([7, 7]), "values": np.full([2, 2, 3], 0.1, np.float32)}
    for info_spec, given in [(spec, info), ((), ())]:
        replay, action = open_replay(env, batch_size=2, info_spec=info_spec), np.array([0, 1])
        replay.add(env.restart(0), PolicyStep(action, (), given), env.advance(action).outcome)
        np.testing.assert_equal(tf.nest.map_structure(np.array, replay.sample()[1].info), given)


def keys_by_count(replay):
    transitions, keys, _ = replay.sample_with_keys()
    counts = transitions.time_step.observation[:, 0].numpy()
    return tf.gather(keys, np.unique(counts, return_index=True)[1])


def assert_chances(replay, weights, first=0):
    for _ in range(8):  # Reverb has drawn the earlier ones ahead of time.
        transitions, _, probabilities = replay.sample_with_keys()
    counts = transitions.time_step.observation[:, 0].numpy().astype(int) - first
    expected = np.divide(weights, sum(weights))
    np.testing.assert_allclose(probabilities, expected[counts], rtol=1e-5)
    np.testing.assert_allclose(np.bincount(counts) / len(counts), expected, atol=0.06)


@only_prioritized
def test_frequencies_follow_priorities_and_a_new_step_gets_the_highest(open_replay, tmp_path):
    env = envs.make("Endless-v0")
    replay = open_replay(env, capacity=4, batch_size=2000)
    steps = fill(replay, env, 3)
    keys = keys_by_count(replay)
    replay.update_priorities(keys, tf.constant([1.0, 36, 9]))
    replay.update_priorities(keys[1:2], tf.constant([4.0]))
    assert_chances(replay, [1, 2, 3])

    replay.save(tmp_path / "saved")
    assert_chances(open_replay(env, tmp_path / "saved", capacity=4, batch_size=2000), [1, 2, 3])

    fill(replay, env, 2, steps[-1][-1].time_step)
    assert replay.size() == 4
    replay.update_priorities(keys[:1], tf.constant([1.0]))  # Its step has been dropped.
    assert_chances(replay, [2, 3, 6, 6], first=1)
