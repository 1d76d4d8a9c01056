"""What is learned does not depend on the units of rewards or observations."""

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from tf_agents.trajectories import PolicyStep, TimeStep, Transition

import networks
import pe_agents
from networks import standardization
from pe_agents import ConfigError
from pe_agents.agents.standardization import Standardization
from pe_agents.config.request import Request
from pe_agents.evaluation.trained import loaded
from pe_agents.exports import checking
from pe_agents.exports.loading import Export
from pe_agents.training import session
from tests import helpers

SMALL = {
    "Experiment.num_envs": 2,
    "Schedule.batch_size": 16,
    "Evaluation.episodes": 2,
    "Evaluation.at_start": False,
}
DQN = SMALL | {
    "Schedule.warmup_steps": 32,
    "Schedule.target_period_steps": 16,
    "mlp_torso.units": [16],
}
ROLLOUTS = SMALL | {"Schedule.update_every_steps": 32}


class Shop(gymnasium.Env):
    """Sells one of up to three offers. `units` draws a factor and an offset for each feature."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(
        offers=spaces.Box(-np.inf, np.inf, [3, 2]),
        offers_mask=spaces.MultiBinary(3),
        stock=spaces.Box(-np.inf, np.inf, [2]),
        day=spaces.Discrete(2),
    )

    def __init__(self, units=None, currency=1):
        rng = np.random.default_rng(units)
        self.factor = 10 ** rng.uniform(-4, 4, [2, 2]) if units else np.ones([2, 2])
        self.offset = self.factor * rng.uniform(-30, 30, [2, 2]) * bool(units)
        self.currency = currency

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 4
        return self.observe(), {}

    def step(self, action):
        reward, self.stock = 5 + self.offers[action, 0], self.stock - 1
        return self.observe(), self.currency * reward, not self.stock, False, {}

    def observe(self):
        self.offers = self.np_random.normal(size=[3, 2])
        return {
            "offers": np.float32(self.offers * self.factor[0] + self.offset[0]),
            "offers_mask": np.int8([1, 1, self.np_random.random() < 0.5]),
            "stock": np.float32(
                [self.stock, 7] * self.factor[1] + self.offset[1]
            ),  # 7 is constant.
            "day": self.stock % 2,
        }


gymnasium.register("Shop-v0", Shop)


def trained(folder, files, bindings, steps=96, **units):
    bindings = bindings | {"Gymnasium.kwargs": units}
    pe_agents.train(files, bindings, env="Shop-v0", steps=steps, root_dir=folder, quiet=True)
    states = [Shop(**units).reset(seed=seed)[0] for seed in range(20)]
    return pe_agents.load(folder).q_values(tf.nest.map_structure(lambda *x: np.stack(x), *states))


@pytest.mark.parametrize(
    ("files", "bindings", "currency"),
    [
        (["default.gin"], DQN, 1e4),
        (["sets/gym.gin"], ROLLOUTS | {"set_network.choose_from": "offers"}, 1e-4),
        pytest.param(["q_lambda/gym.gin"], ROLLOUTS, 1e4, marks=pytest.mark.slow),
        pytest.param(
            ["default.gin", "agents/rainbow.gin"],
            DQN | {"ensemble_dqn.num_heads": 2, "ensemble_dqn.prior_scale": 1},
            1e-4,
            marks=pytest.mark.slow,
        ),
    ],
    ids=["default", "sets", "q_lambda", "quantiles_and_priors"],
)
def test_the_first_updates_are_the_same_in_any_units(files, bindings, currency, tmp_path):
    bindings = bindings | {"Experiment.jit_compile": False}  # Compiling would take most time.
    plain = trained(tmp_path / "plain", files, bindings)
    other = trained(tmp_path / "other", files, bindings, units=1, currency=currency)
    assert plain[np.isfinite(plain)].std() > 0.05
    np.testing.assert_allclose(other / currency, plain, atol=0.005)
    ours, theirs = (helpers.rows(tmp_path / name)[-1] for name in ("plain", "other"))
    assert float(theirs["loss"]) == pytest.approx(float(ours["loss"]), rel=0.01)
    assert float(theirs["mean_q"]) == pytest.approx(currency * float(ours["mean_q"]), rel=0.01)


@pytest.mark.slow
def test_exported_values_are_the_true_ones_in_the_users_units(tmp_path):
    bindings = DQN | {"SampledBackup.gamma": 0.5, "SampledBackup.n_step": 1}
    bindings |= {"mlp_torso.units": [64], "Schedule.batch_size": 64}
    values = trained(tmp_path, ["default.gin"], bindings, steps=12_000, units=2, currency=1e3)
    env, best_of_three = Shop(), 0.846  # The mean of the highest of three normal draws.
    prices = np.array([env.reset(seed=seed)[0]["offers"][:, 0] for seed in range(20)])
    true = 1e3 * (5 + prices + (0.5 + 0.25 + 0.125) * (5 + best_of_three))
    assert np.abs(values.mean(axis=1) - true).mean() < 400


@pytest.mark.slow
def test_a_run_resumes_with_its_statistics_and_a_warm_start_takes_them(tmp_path):
    bindings = DQN | {"Schedule.warmup_steps": 16, "Experiment.planned_steps": 64}

    def train(name, steps, **options):
        options |= {"env": "DeepSea-4", "steps": steps, "root_dir": tmp_path / name}
        pe_agents.train("default.gin", bindings, **options)
        return helpers.weights(tmp_path / name)

    whole, half = train("whole", 64), train("parts", 32)
    assert any("value_statistics" in name for name in whole)
    assert half != whole == train("parts", 64)
    train("warm", 8, init_from=tmp_path / "whole")  # Still in its warm-up.
    warm, source = (pe_agents.load(tmp_path / name) for name in ("warm", "whole"))
    np.testing.assert_array_equal(warm.q_values(np.arange(16)), source.q_values(np.arange(16)))
    bindings["Experiment.standardize"] = False
    with pytest.raises(ConfigError, match=r"bind Experiment\.standardize=True"):
        train("unscaled", 8, init_from=tmp_path / "whole")


def test_a_warm_start_learns_in_the_new_tasks_currency_at_once(tmp_path):
    bindings = DQN | {"Experiment.jit_compile": False}
    dollars = trained(tmp_path / "source", ["default.gin"], bindings)
    bindings |= {"Experiment.init_from": str(tmp_path / "source")}
    millions = trained(tmp_path / "warm", ["default.gin"], bindings, currency=1e-6)
    assert 1e6 * millions.mean() == pytest.approx(dollars.mean(), rel=0.3)


def test_actors_are_sent_the_statistics_of_both_networks():
    with session.prepared(Request.create("default.gin", env="CartPole-v1")) as trainer:
        assert sum("count_mean_deviation" in x.name for x in trainer.algorithm.actor_state()) == 2


def test_a_backup_with_rewards_of_its_own_is_refused():
    with pytest.raises(ConfigError, match=r"Experiment\.standardize=False"):
        pe_agents.dry_run("bandit/tuned.gin", "Experiment.standardize = True")


def moments(network):
    return [x.numpy() for x in network.weights if "count_mean_deviation" in x.name]


class Jump(gymnasium.Env):
    """What it shows and pays rises by 100 at the step `when`."""

    action_space, observation_space = spaces.Discrete(2), spaces.Box(-np.inf, np.inf, [1])

    def __init__(self, when):
        self.steps_left = when

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps_left -= 1
        amount = self.np_random.normal(100 * (self.steps_left < 0))
        return np.float32([amount]), amount, False, False, {}


gymnasium.register("Jump-v0", Jump, max_episode_steps=1_000)


@pytest.mark.parametrize(("when", "expected"), [(100, 100), (900, 0)], ids=["early", "late"])
def test_statistics_follow_the_replay_only_while_the_network_can(
    when, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(standardization, "MEMORY", 100)
    bindings = DQN | {"Experiment.num_envs": 1, "Experiment.replay_capacity": 50}
    bindings |= {"Gymnasium.kwargs": {"when": when}, "Experiment.jit_compile": False}
    bindings |= {"SampledBackup.n_step": 1}
    pe_agents.train("default.gin", bindings, env="Jump-v0", steps=1_000, root_dir=tmp_path)
    with loaded(tmp_path, []) as agent:
        ((_, observation, _),) = moments(agent.algorithm.network)
        _, reward, *_ = agent.standardization.statistics.numpy()
    np.testing.assert_allclose([*observation, reward], expected, atol=10)


def test_a_sets_elements_share_statistics_that_leave_padding_out():
    rng = np.random.default_rng(0)
    rows = np.float32(rng.normal([1e6, 0, 0.1], [10, 1e-6, 0], [5, 8, 4, 3]))
    exists = rng.random([5, 8, 4]) < 0.6
    exists[0], exists[1, 0, 0] = False, False  # The first rows that it sees are padding.
    with standardization.standardizing():
        network = networks.set_network(tf.TensorSpec([4, 3]), 2, padding_value=-1)
    for batch in np.where(exists[..., None], rows, -1):
        standardization.adapt(network, batch)
    network(rows[0] + 5, training=True)  # Only `adapt` counts.
    ((count, mean, deviation),) = moments(network)
    assert (count == exists.sum()).all()
    np.testing.assert_allclose(mean, np.float64(rows[exists]).mean(0), rtol=1e-5)
    np.testing.assert_allclose(deviation, np.float64(rows[exists]).std(0), rtol=1e-2)
    assert deviation[2] == 0


@pytest.mark.parametrize("factory", [networks.pooling_network, networks.attention_network])
def test_the_papers_networks_are_standardised_too_and_keep_their_padding(factory):
    with standardization.standardizing():
        network = factory(tf.TensorSpec([3, 1]), 3, padding_value=-1)
    rows = np.float32([[[1_000], [1_002], [-1]]])
    standardization.adapt(network, rows)
    np.testing.assert_allclose(moments(network)[0][:, 0], [2, 1_001, 1])
    np.testing.assert_allclose(network(rows)[..., :2], network(rows[:, :2]), atol=1e-5)
    assert network(rows)[0, 0, 2] == -np.inf


def test_an_export_is_checked_on_states_near_those_of_training(tmp_path):
    trained(tmp_path, ["default.gin"], DQN | {"Experiment.jit_compile": False}, units=1)
    shop, drawn = Shop(units=1), next(checking.draws(Export(tmp_path), any_size=False))
    is_near = np.abs((drawn["offers"] - shop.offset[0]) / shop.factor[0]) < 5
    assert is_near.all(axis=(1, 2)).sum() >= 3


def test_a_constant_added_to_every_reward_changes_no_standardised_reward():
    def scaled(constant):
        reward = tf.constant(constant + np.float32([0, 0, 1] * 20))
        step = TimeStep((), reward, tf.ones(60), ())
        return Standardization()(Transition(step, PolicyStep(), step), 0.99, [])[2].reward

    np.testing.assert_allclose(scaled(1_000), scaled(0), atol=0.01)


def test_a_rare_reward_keeps_its_standardised_size_however_rare_it_is():
    def scaled(steps):
        step = TimeStep((), tf.one_hot(0, steps), tf.ones(steps), ())
        return Standardization()(Transition(step, PolicyStep(), step), 0.99, [])[2].reward[0]

    np.testing.assert_allclose(scaled(100_000), scaled(1_000), rtol=0.01)


@pytest.mark.parametrize(
    ("space", "features"),
    [
        (spaces.Box(0, 255, [3], np.uint8), [3]),
        (spaces.Box(0, 1, [2, 3]), [6]),
        (spaces.Box(0, 9, [8, 8, 2]), [2]),  # By channel.
        (spaces.Box(0, 255, [8, 8, 2], np.uint8), []),
        (spaces.MultiBinary(3), []),
        (spaces.MultiDiscrete([3, 4]), []),
        (spaces.Discrete(3), []),
    ],
    ids=str,
)
def test_only_amounts_are_standardised(space, features):
    spec = pe_agents.envs.spaces.observation_spec(space, "test")
    network = Standardization.network(networks.multi_head_network)(spec, 2, 1)
    assert [x.shape[1] for x in moments(network)] == features
    assert not moments(networks.multi_head_network(spec, 2, 1))


@pytest.mark.parametrize("gamma", [0.9, 1.0])
@pytest.mark.parametrize("mean, deviation", [(0, 0), (-1, 0), (500, 20)])
def test_standardised_targets_are_the_true_targets(gamma, mean, deviation):
    rng, units = np.random.default_rng(0), Standardization()
    reward, next_value = np.float32([rng.normal(mean, deviation, 50), rng.normal(size=50)])
    for discount in np.float32([np.ones(50), rng.random(50) < 0.8]):
        step = TimeStep((), tf.constant(reward), tf.constant(discount), ())
        scaled = units(Transition(step, PolicyStep(), step), gamma, []).next_time_step.reward
        np.testing.assert_allclose(
            units.in_users_units(scaled + gamma * discount * next_value),
            reward + gamma * discount * units.in_users_units(next_value),
            atol=1e-3 * max(abs(mean), 1),
        )


class Gamble(gymnasium.Env):
    """Playing (1) pays 1, but one time in 25 it costs 49. What is observed means nothing."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-1, 1, [1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32(self.np_random.uniform(-1, 1, 1)), {}

    def step(self, action):
        reward = -49 if self.np_random.random() < 0.04 else 1
        return np.zeros(1, np.float32), float(action * reward), True, False, {}


@pytest.mark.slow
def test_the_default_agent_weighs_a_rare_loss_in_full(tmp_path):
    """Huber's loss, or a few quantiles, would put the gamble's value above 0."""
    run = pe_agents.learn(Gamble, steps=20_000, root_dir=tmp_path, quiet=True)
    values = run.policy.q_values(np.float32(np.linspace(-1, 1, 50))[:, None])
    np.testing.assert_allclose(values.mean(axis=(0, 1)), [0, -1], atol=0.6)
