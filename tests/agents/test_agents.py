import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.agents.dqn.dqn_agent import DdqnAgent, DqnAgent
from tf_agents.specs import BoundedTensorSpec
from tf_agents.train import triggers
from tf_agents.trajectories import PolicyStep, StepType, TimeStep, Transition, time_step_spec
from tf_agents.utils import common

from networks import individual_network, keras, multi_head_network
from pe_agents.agents import (
    EnsembleAgent,
    EvaluationPolicy,
    Exploration,
    QNetwork,
    Rules,
    SampledBackup,
    Setup,
)
from pe_agents.agents.collect_policy import ActorState
from pe_agents.agents.optimization import fused_step
from pe_agents.agents.stock_dqn import StockDQN
from pe_agents.bandits import BernoulliBandit
from pe_agents.replay import Layout, RingReplay
from pe_agents.rules import greedy_actions, swarm_actions
from pe_agents.rules.selection import mean_best_value

SPECS = (time_step_spec(tf.TensorSpec([2])), BoundedTensorSpec([], tf.int64, 0, 2))
SQUARED = SampledBackup(gamma=0.5, td_loss=common.element_wise_squared_loss)
# Q-values [state, head, action]. In state 1, head 0 prefers action 0 and head 1 action 1,
# but head 0 also accepts action 1, which its target network prefers.
ONLINE = np.float32([[[1, 0, 0], [2, 0, 0]], [[5, 4, 0], [0, 7, 6]]])
TARGET = np.float32([[[0, 0, 0], [0, 0, 0]], [[2, 8, 0], [0, 4, 3]]])


def table(observation_spec, num_actions, num_heads):
    """A network that looks Q-values up by a one-hot state."""
    x = keras.Input(observation_spec.shape)
    values = keras.layers.Dense(num_heads * num_actions, use_bias=False)(x)
    return keras.Model(x, keras.layers.Reshape([num_heads, num_actions])(values))


def load_tables(policy):
    heads = policy.q_network.num_heads
    for network, values in ((policy.q_network, ONLINE), (policy.target_network, TARGET)):
        network.set_weights([values[:, :heads].reshape(2, -1)])


def make_agent(num_heads=2, factory=table, period=100, **options):
    keras.utils.set_random_seed(0)
    q_network = QNetwork(SPECS[0].observation, SPECS[1], factory, num_heads)
    agent = EnsembleAgent(
        *SPECS, q_network, keras.optimizers.SGD(0.1), target_update_period=period, **options
    )
    if factory is table:
        load_tables(agent.collect_policy)
    return agent


def make_setup(**changes):
    def make_replay(**fields):
        return RingReplay(Layout(SPECS[0].observation, capacity=4, batch_size=2, **fields))

    setup = Setup(
        *SPECS,
        num_envs=1,
        network=table,
        optimizer=keras.optimizers.SGD(0.1),
        exploration=Exploration(),
        batch_size=2,
        update_every_steps=1,
        target_period_steps=100,
        seed=0,
        backup=SQUARED,
        prioritization=None,
        make_replay=make_replay,
        uses_xla=lambda _: False,
        prefetch=False,
    )
    return dataclasses.replace(setup, **changes)


def time_step(state, batch, step_type=StepType.MID, reward=0.0, discount=1.0):
    fields = (step_type, reward, discount, np.eye(2, dtype=np.float32)[state])
    return TimeStep(
        *(
            tf.constant(np.array([x] * batch), s.dtype)
            for x, s in zip(fields, SPECS[0], strict=True)
        )
    )


def batch(masks, discount=1.0):
    """From state 0, action 0 pays 1 and leads to state 1."""
    size = len(masks)
    step = PolicyStep(tf.zeros([size], tf.int64), (), tf.cast(masks, tf.bool))
    return Transition(time_step(0, size), step, time_step(1, size, reward=1.0, discount=discount))


@pytest.mark.parametrize(
    ("rule", "masks", "discount", "expected"),
    [
        (greedy_actions, [[1, 1]], 1.0, (1 + 0.5 * 2 - 1) ** 2 + (1 + 0.5 * 4 - 2) ** 2),
        (swarm_actions, [[1, 1]], 1.0, (1 + 0.5 * 8 - 1) ** 2 + (1 + 0.5 * 4 - 2) ** 2),
        (swarm_actions, [[1, 0], [0, 1]], 1.0, (16 + 1) / 2),
        (swarm_actions, [[1, 1]], 0.0, (1 - 1) ** 2 + (1 - 2) ** 2),
        (swarm_actions, [[1]], 1.0, (1 + 0.5 * 2 - 1) ** 2),  # One head: Double DQN.
    ],
)
def test_losses_by_hand(rule, masks, discount, expected):
    agent = make_agent(len(masks[0]), rules=Rules(target=rule), backup=SQUARED)
    assert agent.loss(batch(masks, discount)).loss == expected


def test_the_thesis_clips_errors_and_sums_the_batch():
    agent = make_agent(backup=SampledBackup(gamma=0.5, sum_over_batch=True))
    loss, extra = agent.train(batch([[1, 1]] * 3))
    assert loss == 3 * ((4 - 0.5) + 0.5)
    assert [extra[x] for x in ("head_disagreement", "cover_size", "cover_override_rate")] == [
        0.5,
        1,
        0.5,
    ]
    # Errors of 4 and of 1 move their heads equally far.
    learned = agent.q_network.get_weights()[0].reshape(ONLINE.shape)
    np.testing.assert_allclose((learned - ONLINE)[0, :, 0], [0.3, 0.3], rtol=1e-5)


@pytest.mark.parametrize(
    ("double", "kind", "expected"), [(False, DqnAgent, 16), (True, DdqnAgent, 1)]
)
def test_the_papers_agent_is_tf_agents_own(double, kind, expected):
    algorithm = StockDQN(make_setup(), double=double)
    agent, policy = algorithm.agent, algorithm.collect_policy
    load_tables(policy)
    assert type(agent) is kind
    assert agent.train(batch([[1]])).loss == expected
    np.testing.assert_array_equal(policy.target_network.get_weights()[0], TARGET[:, 0])


def test_a_masked_out_head_gets_no_gradient():
    agent = make_agent(3, multi_head_network)
    before = agent.q_network.get_weights()
    assert np.isfinite(agent.train(batch([[1, 0, 1]] * 4)).loss)
    changes = [new - old for old, new in zip(before, agent.q_network.get_weights(), strict=True)]
    *_, hidden, _, output, _ = changes
    assert all(np.isfinite(change).all() for change in changes)
    assert hidden.reshape(128, 3, 128).any(axis=(0, 2)).tolist() == [True, False, True]
    assert output.any(axis=(1, 2)).tolist() == [True, False, True]


def test_the_target_changes_only_at_its_period():
    agent = make_agent(2, multi_head_network, period=3)
    start = agent.target_network.get_weights()
    np.testing.assert_equal(agent.q_network.get_weights(), start)
    for _ in range(2):
        agent.train(batch([[1, 1]]))
        np.testing.assert_equal(agent.target_network.get_weights(), start)
        assert (agent.q_network.get_weights()[0] != start[0]).any()
    agent.train(batch([[1, 1]]))
    np.testing.assert_equal(agent.target_network.get_weights(), agent.q_network.get_weights())


@pytest.mark.parametrize(("rule", "by_head"), [(greedy_actions, [0, 1]), (swarm_actions, [1, 1])])
def test_one_head_acts_throughout_an_episode(rule, by_head):
    policy = make_agent(rules=Rules(acting=rule), exploration=Exploration(0, 0)).collect_policy
    step = policy.action(time_step(1, 400, StepType.FIRST), policy.get_initial_state(400))
    heads = step.state.head.numpy()
    assert 160 < heads.sum() < 240
    for _ in range(3):
        step = policy.action(time_step(1, 400), step.state)
        np.testing.assert_array_equal(step.state.head, heads)
        np.testing.assert_array_equal(step.action, np.take(by_head, heads))
    assert (
        160
        < np.sum(policy.action(time_step(1, 400, StepType.FIRST), step.state).state.head != heads)
        < 240
    )


def test_masks_are_bernoulli_and_include_the_acting_head():
    policy = make_agent(exploration=Exploration(mask_probability=0.3)).collect_policy
    mask = policy.action(time_step(1, 2000), ActorState(tf.ones([2000], tf.int64))).info.numpy()
    assert mask[:, 1].all()
    assert mask[:, 0].mean() == pytest.approx(0.3, abs=0.04)


def test_epsilon_falls_with_environment_steps():
    policy = make_agent(exploration=Exploration(0.9, 0.3, 6000)).collect_policy
    for epsilon in (0.9, 0.6, 0.3, 0.3):
        assert policy.epsilon().numpy() == pytest.approx(epsilon)
        actions = policy.action(time_step(1, 3000), policy.get_initial_state(3000)).action
        assert np.mean(actions != 1) == pytest.approx(epsilon * 2 / 3, abs=0.04)


@pytest.mark.parametrize(("values", "epsilon"), [([3, 3, 1], 0), ([3, 1, -3e38], 1)])
def test_ties_and_exploration_are_uniform_over_playable_actions(values, epsilon):
    policy = make_agent(1, exploration=Exploration(epsilon, epsilon)).collect_policy
    policy.q_network.set_weights([np.float32([values] * 2)])
    both_states = time_step(0, 1000)._replace(observation=tf.ones([1000, 2]))  # -6e38 is -inf.
    actions = policy.action(both_states, policy.get_initial_state(1000)).action
    np.testing.assert_allclose(np.bincount(actions, minlength=3), [500, 500, 0], rtol=0.12)


def test_an_export_serves_a_subclasss_own_decision():
    class Contrary(EvaluationPolicy):
        def decide(self, observation):
            _, q_values = super().decide(observation)
            return tf.argmin(q_values[:, 0], axis=-1), q_values

    serve = Contrary(*SPECS, make_agent().q_network).signatures(0)["serving_default"]
    assert serve(observation=tf.constant([[0.0, 1]]))["action"].numpy().tolist() == [2]


def test_a_legacy_optimiser_trains_and_tf_agents_trigger_saves(tmp_path):
    env = BernoulliBandit(batch_size=2, num_arms=3, horizon=5)
    specs = env.time_step_spec(), env.action_spec()
    q_network = QNetwork(specs[0].observation, specs[1], individual_network, num_heads=2)
    agent = EnsembleAgent(*specs, q_network, keras.optimizers.legacy.Adam(), target_update_period=9)
    before, time_step = q_network.model.get_weights()[0], env.reset()
    step = agent.collect_policy.action(time_step, agent.collect_policy.get_initial_state(2))
    agent.train(Transition(time_step, step._replace(state=()), env.step(step.action)))
    assert (q_network.model.get_weights()[0] != before).any()

    triggers.PolicySavedModelTrigger(str(tmp_path), agent, agent.train_step_counter, interval=1)
    saved = tf.saved_model.load(str(tmp_path / "greedy_policy"))
    seen = env.current_time_step()
    np.testing.assert_array_equal(
        saved.action(seen).action, agent.policy.decide(seen.observation)[0]
    )


def test_a_step_gives_its_gradients_norm_before_clipping():
    weights = [tf.Variable([1.5]), tf.Variable([[2.0]])]
    step = fused_step(keras.optimizers.SGD(1.0, global_clipnorm=1), weights)
    with tf.GradientTape() as tape:
        loss = sum(tf.reduce_sum(x**2) for x in weights)
    assert step(loss, tape) == 5
    assert weights[0].numpy() == pytest.approx(1.5 - 3 / 5)


def test_the_logged_q_value_is_the_mean_of_each_heads_best():
    assert mean_best_value(tf.constant([[[1, -np.inf, 3], [7, -np.inf, 2]]])) == 5
