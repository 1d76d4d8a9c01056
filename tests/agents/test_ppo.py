import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, StepType, TimeStep

import pe_agents
from networks import keras
from pe_agents import envs
from pe_agents.agents.advantages import Groups
from pe_agents.agents.categorical import Categoricals
from pe_agents.agents.ppo import PPO
from pe_agents.bandits import BernoulliBandit
from pe_agents.runtime import seeds
from pe_agents.runtime.actions import ActionLayout
from pe_agents.runtime.clock import Clock
from tests import helpers, toy_envs
from tests.agents.test_agents import make_setup
from tests.agents.test_q_lambda import ten_times_the_count

SMALL = {
    "Experiment.num_envs": 8,
    "Schedule.update_every_steps": 64,
    "Schedule.batch_size": 32,
    "Evaluation.episodes": 2,
    "Logging.every_steps": 64,
}
NO = -np.inf


def test_choices_of_several_sizes_by_hand():
    chances = [0.25, 0.75, 0.5, 0, 0.5, 0.9, 0.1]
    logits = tf.math.log(tf.constant([chances] * 20_000))
    choices = Categoricals(logits, None, ActionLayout([2, 3, 2]))
    assert choices.mode()[0].numpy().tolist() == [1, 0, 0]
    found = choices.log_probability(tf.constant([[0, 2, 1]] * 20_000, tf.int64))[0]
    assert np.exp(found) == pytest.approx([0.25, 0.5, 0.1])
    assert choices.entropy()[0].numpy() == pytest.approx([0.5623, 0.6931, 0.3251], abs=1e-4)
    for uniformly, expected in [(False, chances), (True, [0.5, 0.5, 0.5, 0, 0.5, 0.5, 0.5])]:
        drawn = choices.sample(seeds.generator(0), uniformly).numpy()
        shares = np.bincount((drawn + np.array([0, 2, 5])).ravel()) / 20_000
        assert shares == pytest.approx(expected, abs=0.01) and shares[3] == 0


def test_padding_takes_its_first_playable_option_and_teaches_nothing():
    logits, mask = tf.constant([[NO, NO, NO, 1, 2, NO]]), tf.constant([[0, 1, 1, 1, 1, 0]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        choices = Categoricals(logits, mask, ActionLayout([3, 3]))
        total = choices.entropy() + choices.log_probability(options := choices.mode())
    assert options.numpy().tolist() == [[1, 1]] and total[0, 0] == 0
    assert (tape.gradient(total, logits)[0] != 0).numpy().tolist() == [0, 0, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("length", "returns"),
    [
        # The critic's value is five times the count: 0, 5, 10, and 15 at the time limit.
        (None, [1 + 0.5 * (5 + 5.625) / 2, 1 + 0.5 * (10 + 8.5) / 2, 8.5, 1 + 0.5 * 5]),
        (3, [1 + 0.5 * (5 + 3.75) / 2, 1 + 0.5 * (10 + 1) / 2, 1, 1 + 0.5 * 5]),
    ],
    ids=["time limit", "termination"],
)
def test_a_real_rollouts_returns_and_first_loss_by_hand(length, returns):
    env = envs.Gymnasium("Counter-v0", kwargs={"length": length})
    specs = {"time_step_spec": env.time_step_spec(), "action_spec": env.action_spec()}
    sizes = {"update_every_steps": 4, "batch_size": 4, "optimizer": keras.optimizers.SGD(0.0)}
    setup = make_setup(**specs, **sizes, network=ten_times_the_count, backup=None)
    with Clock(100).running():
        algorithm = PPO(setup, epochs=2, gamma=0.5, lambda_=0.5, entropy_weight=0.5)
    time_step = env.restart(0)
    for _ in range(4):
        action, _, info = algorithm.collect_policy.action(time_step)
        step = env.advance(action)
        algorithm.observe(time_step, PolicyStep(action, (), info), step.outcome)
        time_step = step.time_step
    assert algorithm._examples().estimates.returns.numpy() == pytest.approx(returns)
    found = {name: float(x) for name, x in algorithm.update().items()}
    value_loss, entropy = np.mean((np.array([0, 5, 10, 0]) - returns) ** 2), np.log(2) / 2
    assert found["value_loss"] == pytest.approx(value_loss)
    assert found["entropy"] == pytest.approx(entropy, abs=1e-3)
    # With a ratio of 1, standardised advantages cancel.
    assert found["loss"] == pytest.approx(value_loss - 0.5 * entropy, abs=1e-3)
    assert found["approximate_kl"] == pytest.approx(0, abs=1e-6)


def test_a_group_is_learned_from_once_when_its_last_episode_ends():
    # Each step pays 1. The episodes are 0 and 2 on the first copy, and 1 and 3 on the second.
    kinds = ["F.lF.lF.", "F...lFl."]
    ends = np.array([[x == "l" for x in row] for row in kinds])
    groups, steps = Groups(2, num_envs=2, ticks=4), []
    for tick in range(8):
        first = np.where([row[tick] == "F" for row in kinds], StepType.FIRST, StepType.MID)
        steps.append(groups.note(*[TimeStep(first, np.ones(2), (), ())] * 2))
    episodes = tf.nest.map_structure(lambda *x: tf.stack(x, axis=1), *steps)
    assert episodes.number[0].numpy().tolist() == [0, 0, 0, 2, 2, 2, 4, 4]
    advantages, is_due = groups.advantages(episodes, tf.constant(ends))
    expected = [[-1, -1, -1, 1, 1, 1, 0, 0], [1, 1, 1, 1, 1, -1, -1, -1]]
    assert (advantages * tf.cast(is_due, tf.float32)).numpy().tolist() == expected
    _, is_due = Groups(2, num_envs=2, ticks=3).advantages(episodes, tf.constant(ends))
    assert np.array_equal(is_due, np.isin(episodes.number, [2, 3]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: envs.Gymnasium(toy_envs.Lottery, 6),
        lambda: envs.Gymnasium("Lottery-v0", 6, asynchronous=True),
        lambda: BernoulliBandit(6, num_arms=2, horizon=[1, 2, 5]),
    ],
    ids=["hosted", "processes", "compiled"],
)
def test_the_episodes_that_the_learner_groups_are_those_that_share_a_seed(make):
    env, groups, rng, starts = make(), Groups(3, 6, ticks=9), np.random.default_rng(0), {}
    is_hosted = isinstance(env, envs.Gymnasium)
    env.restart(0)
    if is_hosted:
        env.use_action_masks()
    env.play_in_groups(3)
    for tick in range(24):
        time_step = env.restart(tick) if tick in (0, 11) else time_step  # noqa: F821
        drawn = time_step.observation.observation if is_hosted else env.state.rates
        step = env.advance(rng.integers(2, size=6))
        numbers = groups.note(time_step, step.outcome).number.numpy()
        for copy in np.flatnonzero(np.equal(time_step.step_type, StepType.FIRST)):
            starts.setdefault(numbers[copy] // 3, []).append(float(drawn[copy, 0]))
            if is_hosted:
                assert time_step.observation.action_mask[copy, 0] == (drawn[copy, 0] < 0.8)
        time_step = step.time_step
    env.close()
    assert all(len(set(group)) == 1 for group in starts.values())
    assert len({group[0] for group in starts.values()}) == len(starts) > 12
    assert np.median([len(group) for group in starts.values()]) == 3


def test_groups_stop_where_they_could_not_learn():
    groups, first = Groups(2, num_envs=2, ticks=1), np.full(2, StepType.FIRST)
    for kinds in [(first, first + 1), (first + 1, first + 1), (first + 1, first + 2)]:
        groups.require_no_fault()
        groups.note(*(TimeStep(x, np.ones(2), (), ()) for x in kinds))
    with pytest.raises(pe_agents.RunError, match=r"took 3 steps.*to at least 6"):
        groups.require_no_fault()

    class Unseeded(toy_envs.Lottery):
        def reset(self, **_):
            return super().reset()

    (env := envs.Gymnasium(Unseeded, 2)).play_in_groups(2)
    with pytest.raises(pe_agents.ConfigError, match="begins differently from one seed"):
        env.restart(0)


@pytest.mark.slow
@pytest.mark.parametrize("groups", [1, 4])
def test_it_learns_the_bandit_compiled_and_resumes_exactly(groups, tmp_path, shared_programs):
    bindings = SMALL | {
        "Experiment.environment": "@BernoulliBandit",
        "BernoulliBandit.horizon": [3, 7],
        "Experiment.network": "@pooling_network",
        "Experiment.planned_steps": 400,
        "ppo.group_size": groups,
    }
    for folder, stops in {"whole": [400], "parts": [168, 400]}.items():
        for steps in stops:
            pe_agents.train("ppo/gym.gin", bindings, steps=steps, root_dir=tmp_path / folder)
    assert helpers.weights(tmp_path / "whole") == helpers.weights(tmp_path / "parts")
    assert float(helpers.rows(tmp_path / "whole")[-2]["gradient_norm"]) > 0


@pytest.mark.slow
def test_units_change_nothing_that_it_learns(tmp_path):
    logits = []
    for currency in (1e-4, 1e4):
        wrapper = ("benchmarks.units.in_other_units", {"currency": currency})
        options = {"bindings": SMALL | {"Gymnasium.wrappers": [wrapper]}, "steps": 192}
        run = pe_agents.learn(
            "CartPole-v1", pe_agents.PPO(), **options, root_dir=tmp_path / str(currency)
        )
        logits.append(run.policy.logits(np.zeros(4, np.float32)))
    np.testing.assert_allclose(*logits, atol=2e-3)


@pytest.mark.parametrize(
    ("bindings", "message"),
    [
        ({"ppo.group_size": 3}, r"num_envs \(8\) must be a multiple of ppo.group_size \(3\)"),
        ({"Schedule.batch_size": 48}, "ppo learns from rollouts"),
        ({"Experiment.backup": "@SampledBackup"}, "ppo has no backup"),
        ({"Exploration.final_epsilon": 0.1}, "would have no effect"),
        ({"ppo.group_size": 2, "ppo.gamma": 0.9}, "ppo.gamma would have no effect"),
    ],
)
def test_what_cannot_work_is_refused(bindings, message):
    with pytest.raises(pe_agents.ConfigError, match=message):
        pe_agents.dry_run("ppo/gym.gin", SMALL | bindings)
