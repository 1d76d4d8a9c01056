"""Random actions: how long they last under εz-greedy, and which returns they cut."""

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import StepType, restart, time_step_spec

import pe_agents
from networks import keras
from pe_agents.agents import Exploration, QNetwork
from pe_agents.agents.collect_policy import ActorState, CollectPolicy, Repetition
from pe_agents.envs import Masked
from pe_agents.rules import greedy_actions

COPIES = 20_000
SPEC = Masked(tf.TensorSpec([3]), tf.TensorSpec([3], tf.bool))
ACTIONS = BoundedTensorSpec([], tf.int64, 0, 2)


def values_as_observed(spec, num_actions, num_heads):
    values = keras.Input([num_actions])
    return keras.Model(values, keras.layers.Reshape([1, num_actions])(values))


def act(epsilon, action=0, steps_left=0, playable=(True, True, True), step_type=StepType.MID):
    """One step of every copy, where action 0 is the greedy one."""
    network = QNetwork(SPEC, ACTIONS, values_as_observed, 1)
    exploration = Exploration(epsilon, epsilon, max_repeats=10)
    policy = CollectPolicy(
        time_step_spec(SPEC), ACTIONS, network, network, greedy_actions, exploration
    )
    observation = Masked(tf.constant([[1.0, 0, 0]] * COPIES), tf.constant([playable] * COPIES))
    time_step = restart(observation, COPIES)._replace(step_type=tf.fill([COPIES], step_type))
    head = tf.zeros(COPIES, tf.int64)
    step = policy.action(
        time_step, ActorState(head, (), Repetition(head + action, head + steps_left))
    )
    np.testing.assert_array_equal(step.state.repetition.action, step.action)
    return step.action.numpy(), step.state.repetition.steps_left.numpy()


@pytest.mark.parametrize("epsilon", [1, 0.3])
def test_a_random_action_lasts_at_least_n_steps_with_chance_1_in_n(epsilon):
    actions, steps_left = act(epsilon)
    assert np.mean(actions == 2) == pytest.approx(epsilon / 3, abs=0.01)
    shares = [np.mean(steps_left + 1 >= n) for n in (2, 3, 10)]
    assert shares == pytest.approx([epsilon / 2, epsilon / 3, epsilon / 10], abs=0.01)
    assert steps_left.max() == 9


@pytest.mark.parametrize(
    ("situation", "action", "steps_left"),
    [
        ({"epsilon": 0}, 2, 4),
        ({"epsilon": 1}, 2, 4),
        ({"epsilon": 0, "steps_left": 0}, 0, 0),
        ({"epsilon": 0, "playable": (True, True, False)}, 0, 0),
        ({"epsilon": 0, "step_type": StepType.FIRST}, 0, 0),
    ],
)
def test_it_goes_on_until_its_steps_a_mask_or_the_episode_end_it(situation, action, steps_left):
    actions, left = act(**{"action": 2, "steps_left": 5, **situation})
    assert (set(actions), set(left)) == ({action}, {steps_left})


@pytest.mark.parametrize("reward", [0.0, 2.0])
def test_a_random_action_or_a_new_reward_cuts_returns(reward):
    network = QNetwork(SPEC, ACTIONS, values_as_observed, 1)
    parts = (network, network, greedy_actions, Exploration(0.5, 0.5))
    policy = CollectPolicy(time_step_spec(SPEC), ACTIONS, *parts, cut_returns=True)
    time_step = restart(Masked(tf.constant([[1.0, 1, 0]] * 50), tf.fill([50, 3], True)), 50)
    state = policy.action(time_step, policy.get_initial_state(50)).state
    time_step = time_step._replace(
        step_type=tf.fill([50], StepType.MID), reward=tf.fill([50], reward)
    )
    for is_new in (reward != 0, False):
        action, state, info = policy.action(time_step, state)
        assert set(action.numpy()) == {0, 1, 2}
        np.testing.assert_array_equal(info.cuts, (action == 2) | is_new)


def test_an_algorithm_that_would_ignore_it_refuses_it():
    with pytest.raises(pe_agents.ConfigError, match="max_repeats is for ensemble_dqn"):
        pe_agents.dry_run("q_lambda/gym.gin", "Exploration.max_repeats = 5")
