import numpy as np
import pytest
import tensorflow as tf
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.trajectories import PolicyStep

import networks
import pe_agents
from networks import keras
from pe_agents import envs
from pe_agents.agents import Exploration, QLambdaAgent, QNetwork
from pe_agents.agents.q_lambda import QLambda
from pe_agents.bandits import BernoulliBandit
from pe_agents.drivers import make_driver
from tests import helpers, toy_envs  # noqa: F401 - registers its environments.
from tests.agents.test_agents import make_setup

GYM = "q_lambda/gym.gin"
SMALL = ["Experiment.num_envs = 2", "Schedule.update_every_steps = 16", "Schedule.batch_size = 8"]


def ten_times_the_count(observation_spec, num_actions, num_heads):
    x = keras.Input(observation_spec.shape)
    initializer = keras.initializers.Constant([[10, 0]])
    values = keras.layers.Dense(2, use_bias=False, kernel_initializer=initializer)(x)
    return keras.Model(x, keras.layers.Reshape([1, 2])(values))


@pytest.mark.parametrize(
    ("length", "restart_at", "returns"),
    [
        # Counts 0, 1, 2, 0. The limit comes at 3, whose value is 30: 1 + 0.5 × 30 = 16.
        (None, None, [1 + 0.5 * (10 + 10) / 2, 1 + 0.5 * (20 + 16) / 2, 16, 1 + 0.5 * 10]),
        (3, None, [1 + 0.5 * (10 + 6.25) / 2, 1 + 0.5 * (20 + 1) / 2, 1, 1 + 0.5 * 10]),
        # A resumed run cuts its episode off after one step.
        (None, 1, [1 + 0.5 * 10, 1 + 0.5 * (10 + 10) / 2, 1 + 0.5 * (20 + 16) / 2, 16]),
    ],
    ids=["time limit", "termination", "restart"],
)
def test_a_real_rollouts_returns_by_hand(length, restart_at, returns):
    env, seen = envs.Gymnasium("Counter-v0", kwargs={"length": length}), []

    def recording_loss(targets, predictions):
        seen.append(targets)
        return (targets - predictions) ** 2

    setup = make_setup(
        time_step_spec=env.time_step_spec(),
        action_spec=env.action_spec(),
        network=ten_times_the_count,
        update_every_steps=4,
        batch_size=4,
        backup=None,
    )
    algorithm = QLambda(setup, epochs=1, gamma=0.5, lambda_=0.5, td_loss=recording_loss)
    time_step, second_action = env.restart(0), np.array([1])
    for tick in range(-3, 4):  # The first episode falls out of the rollout.
        time_step = env.restart(0) if tick == restart_at else time_step
        step = env.advance(second_action)
        algorithm.observe(time_step, PolicyStep(second_action), step.outcome)
        time_step = step.time_step
    algorithm.agent.loss(algorithm._rollout.transitions())
    assert seen[0].numpy().tolist() == returns
    assert float(algorithm.update()["loss"]) == pytest.approx(np.mean(np.square(returns)))


def test_each_epoch_takes_every_step_once():
    env = BernoulliBandit(4, horizon=5)
    agent = make_agent(env, networks.individual_network, batch_size=4, epochs=3)
    epochs = agent._minibatches(tf.constant(12)).numpy().reshape(3, 12)
    assert np.sort(epochs).tolist() == [list(range(12))] * 3
    assert len({tuple(epoch) for epoch in epochs}) == 3


def make_agent(env, network, **options):
    q_network = QNetwork(env.observation_spec(), env.action_spec(), network, num_heads=1)
    specs = (env.time_step_spec(), env.action_spec())
    return QLambdaAgent(
        *specs, q_network, keras.optimizers.SGD(0.01), exploration=Exploration(), **options
    )


def test_it_learns_in_a_plain_tf_agents_loop_and_skips_the_steps_between_episodes():
    env = BernoulliBandit(4, horizon=2)
    agent = make_agent(env, networks.vanilla_network, batch_size=8, gamma=0)
    agent.q_network.set_weights([0 * weight for weight in agent.q_network.get_weights()])
    buffer = TFUniformReplayBuffer(agent.collect_data_spec, env.batch_size, max_length=20)
    DynamicStepDriver(env, agent.collect_policy, [buffer.add_batch], num_steps=20).run()
    steps = buffer.gather_all()
    assert steps.step_type[0].numpy().tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert float(agent.loss(steps).loss) == pytest.approx(4 / 6)  # Rewards are ±1.
    agent.train(steps)
    assert float(agent.loss(steps).loss) < 4 / 6
    assert (agent.train_step_counter, agent.optimizer.iterations) == (1, 2 * 3)


@pytest.mark.parametrize("name", ["pooling", "attention", "posterior"])
def test_padded_arms_are_never_played_or_backed_up(name):
    def network(*shapes):
        padding = {} if name == "posterior" else {"padding_value": -1}
        return getattr(networks, f"{name}_network")(*shapes, layer_norm=True, **padding)

    env = BernoulliBandit(8, num_arms=[2, 5], horizon=6)
    setup = make_setup(
        time_step_spec=env.time_step_spec(),
        action_spec=env.action_spec(),
        num_envs=8,
        network=network,
        optimizer=keras.optimizers.Adam(),
        update_every_steps=64,
        batch_size=16,
        backup=None,
        exploration=Exploration(0.5, 0.5),
    )
    algorithm = QLambda(setup)
    chunk = make_driver(env, algorithm.collect_policy, algorithm).advance(np.array([0] * 7 + [1]))
    assert 0 < chunk.learning["loss"][-1] < 100
    assert all(np.isfinite(weight).all() for weight in algorithm.network.get_weights())
    time_step, policy_step, _ = algorithm._rollout.transitions()
    times_played = time_step.observation[..., 0]
    assert np.min(times_played) == -1
    assert np.min(tf.gather(times_played, policy_step.action, batch_dims=2)) == 0


@pytest.mark.parametrize(
    ("env", "bindings"),
    [
        ("DeepSea-4", ["Experiment.network = @lookup_network", "lookup_network.layer_norm = True"]),
        ("ALE/Pong-v5", ["Atari.max_episode_frames = 120", "multi_head_network.head_units = [8]"]),
    ],
)
def test_it_trains_on_tables_and_on_frames(env, bindings, tmp_path):
    bindings = [*SMALL, "Evaluation.episodes = 1", *bindings]
    assert pe_agents.train(GYM, bindings, env=env, steps=32, root_dir=tmp_path)["updates"] == 2
    stored = tf.train.load_checkpoint(str(tmp_path / "checkpoints/000001/model"))
    # Adam's first variable after its count of steps follows the first layer's gradient.
    assert stored.get_tensor("algorithm/optimizer/_variables/1/.ATTRIBUTES/VARIABLE_VALUE").any()


def test_it_learns_a_dict_observation_and_resumes_in_mid_rollout(tmp_path, capsys):
    bindings = ["Schedule.update_every_steps = 128", "Schedule.batch_size = 32"]
    for steps in (64, 2048):
        pe_agents.train(
            GYM, bindings, env="tests.toy_envs:DictMatch-v0", steps=steps, root_dir=tmp_path
        )
    assert pe_agents.evaluate(tmp_path)["agent"]["return"].mean() == 1
    assert capsys.readouterr().out.count("before its first update") == 1


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("Experiment.num_envs = 5", r"\(1024\), which must be a multiple of Experiment.num_envs"),
        ("Schedule.batch_size = 2048", "multiple of Schedule.batch_size"),
        ("q_lambda.lambda_ = 1.5", "lambda_ must be a number from 0 to 1"),
        ("SampledBackup.gamma = 0.9", "nothing in this run reads SampledBackup.gamma"),
        ("Experiment.backup = @SampledBackup", "backup of its own"),
        ("Experiment.replay = @RingReplay", "has no replay"),
        ("Experiment.prioritization = @Prioritization", "cannot use Experiment.prioritization"),
    ],
)
def test_what_would_have_no_effect_is_refused(binding, message):
    with pytest.raises(pe_agents.ConfigError, match=message):
        pe_agents.dry_run(GYM, binding)


def test_a_dry_run_describes_it_and_actors_are_refused():
    assert "# Replay:      none\n" in pe_agents.dry_run(GYM, SMALL)
    with pytest.raises(pe_agents.ConfigError, match="actors write to a replay"):
        pe_agents.dry_run(GYM, SMALL, port=8008)
