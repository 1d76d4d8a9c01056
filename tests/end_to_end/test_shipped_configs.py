"""Every shipped config trains and exports."""

import gin
import numpy as np
import pytest
import tensorflow as tf

import pe_agents
from pe_agents.agents import Rules
from pe_agents.config import gin_text, loading
from pe_agents.config.gin_text import SHIPPED
from pe_agents.config.request import Request
from pe_agents.rules import StatefulRule
from pe_agents.runs.folder import RunFolder
from pe_agents.runtime import seeds
from pe_agents.training import session
from tests import helpers
from tests.helpers import RING, SMALL_ATARI, SMALL_GYM

BANDIT = np.zeros([2, 10, 3], np.float32)
FRAMES = np.zeros([2, 84, 84, 4], np.uint8)
VECTOR = np.zeros([2, 4], np.float32)
FEW_GAMES = ["Evaluation.episodes = 2"]
SMALL_TUNED = [*FEW_GAMES, "Schedule.warmup_steps = 0"]
SMALL_RING = [*SMALL_ATARI, "Experiment.replay_capacity = 100"]
SHORT_ROLLOUTS = [*FEW_GAMES, "Schedule.update_every_steps = 64", "Schedule.batch_size = 32"]
A_SET = [*SMALL_GYM, "Experiment.environment = 'tests.toy_envs:PickLargest-v0'"]
A_GRID = "Experiment.environment = 'MinAtar/Breakout-v1'"
GRIDS = np.zeros([2, 10, 10, 4], np.uint8)
STRONG = ["ensemble_dqn.prior_scale = 1", "ensemble_dqn.separate_networks = True"]
# gin files, bindings, a batch of observations, and the shape of their Q-values.
RUNS = [
    (["bandit/pe_pooling.gin", "bandit/generalization.gin"], FEW_GAMES, BANDIT, (2, 1, 10)),
    (["bandit/pe_individual.gin"], FEW_GAMES, BANDIT, (2, 1, 10)),
    (["bandit/pe_attention.gin"], FEW_GAMES, BANDIT[:, :3], (2, 1, 3)),
    (["bandit/vanilla.gin"], FEW_GAMES, BANDIT, (2, 1, 10)),
    (["bandit/tuned.gin", "bandit/demo.gin", "bandit/swarm.gin"], SMALL_TUNED, BANDIT, (2, 5, 10)),
    (["swarm/atari.gin", "agents/double.gin"], SMALL_ATARI, FRAMES, (2, 1, 4)),
    (["swarm/atari.gin", "agents/swarm.gin"], SMALL_ATARI, FRAMES, (2, 5, 4)),
    (["swarm/atari_cpu.gin", "agents/bootstrapped.gin"], SMALL_RING, FRAMES, (2, 5, 6)),
    (["swarm/atari_100k.gin"], SMALL_RING, np.zeros([2, 80, 80, 4], np.uint8), (2, 5, 6)),
    (["swarm/atari_cpu.gin", "agents/voting.gin"], SMALL_RING, FRAMES, (2, 5, 6)),
    (["default.gin"], [*SMALL_GYM, "Experiment.environment = 'CartPole-v1'"], VECTOR, (2, 1, 2)),
    (["swarm/gym.gin", "agents/prioritized.gin"], SMALL_GYM, VECTOR, (2, 5, 2)),
    (["q_lambda/gym.gin"], SHORT_ROLLOUTS, VECTOR, (2, 1, 2)),
    (["sets/swarm.gin"], A_SET, np.ones([2, 7, 2], np.float32), (2, 3, 4)),
    (["sets/highway.gin"], A_SET, np.ones([2, 7, 2], np.float32), (2, 1, 4)),
    (["sets/highway.gin", "sets/mlp.gin"], A_SET, np.ones([2, 4, 2], np.float32), (2, 1, 4)),
    (["swarm/deep_sea.gin"], [], np.int64([0, 11]), (2, 10, 2)),
    (["swarm/gym.gin", "agents/rainbow.gin"], SMALL_GYM, VECTOR, (2, 1, 2)),
    (["explore/gym.gin", "agents/bloc.gin"], [*SMALL_GYM, A_GRID], GRIDS, (2, 10, 3)),
    (["swarm/minatar.gin"], [*SMALL_GYM, *STRONG], GRIDS, (2, 5, 3)),
]
CONFIGS = sorted(x for x in SHIPPED.rglob("*.gin") if "sweeps" not in x.parts)
ACTING_RULES = {
    "sntv": {0, 1, 3},
    "bloc": {1, 2},
    "chamberlin_courant": {0, 1, 3},
    "borda": {1, 2},
    "optimistic": {3},
    "ucb": {3},
}


@pytest.mark.parametrize("name", ACTING_RULES)
def test_an_overlay_acts_by_its_rule(name):
    q_values = tf.constant([[[4.0, 3, 2, 1], [1, 4, 3, 2], [1, 4, 3, 2], [1, 2, 3, 9]]] * 100)
    with loading.loaded([f"agents/{name}.gin"], []):
        rule = Rules().acting
        actions = rule(q_values, q_values)
        if isinstance(rule, StatefulRule):
            actions, _ = rule.act(q_values, q_values, tf.zeros([100, 4]), seeds.generator(0))
    assert set(actions[:, 0].numpy()) == ACTING_RULES[name]


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: str(path.relative_to(SHIPPED)))
def test_each_binding_names_a_setting_and_fits_it(path):
    # Some name an environment whose package is optional.
    with loading.loaded([path], ["Experiment.environment = 'CartPole-v1'"]):
        assert gin_text.values_in(gin.config_str()).keys() >= gin_text.bound_values([path]).keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "bindings", "observation", "shape"), RUNS, ids=["+".join(run[0]) for run in RUNS]
)
def test_it_trains_and_exports(files, bindings, observation, shape, tmp_path):
    request = Request.create(files, bindings, steps=64)
    with session.prepared(request) as trainer:
        weights = trainer.algorithm.network.trainable_weights
        untrained = [x.numpy() for x in weights]
        session.train_in(RunFolder(tmp_path), request, trainer, quiet=True)
    # Its last layer has learned, whatever the ReLUs before it let through.
    assert any((x.numpy() != y).any() for x, y in zip(weights[-2:], untrained[-2:], strict=True))
    assert {x.numpy().tobytes() for x in weights} <= set(helpers.weights(tmp_path).values())
    outputs = helpers.serve(tmp_path / "policy", observation=observation)
    assert outputs["action"].shape == (2,)
    assert outputs["q_values"].shape == shape


CUES = np.array([-1, 0, 1])
DICT = {
    "Cue": CUES,
    "noise": np.zeros([3, 2], np.float32),
    "image": np.zeros([3, 6, 6, 1], np.uint8),
}
SET_NETWORK = ["Experiment.network = @pooling_network"]
SEVEN_ITEMS = np.float32([[[0.2, 0.5]] * 5 + [[0.9, 0.5], [0.4, 0.5]]])


@pytest.mark.parametrize(
    ("env", "bindings", "inputs", "actions"),
    [
        ("Match-v0", [RING], {"observation": CUES}, CUES),
        ("DictMatch-v0", [], DICT, CUES),
        ("PickLargest-v0", [RING, *SET_NETWORK], {"observation": SEVEN_ITEMS}, [5]),
    ],
)
def test_an_own_environment_is_learned_and_exported(env, bindings, inputs, actions, tmp_path):
    bindings = [*SMALL_GYM, "Experiment.num_envs = 8", *bindings]
    env = f"tests.toy_envs:{env}"
    pe_agents.train("swarm/gym.gin", bindings, env=env, steps=1600, root_dir=tmp_path)
    np.testing.assert_array_equal(helpers.serve(tmp_path / "policy", **inputs)["action"], actions)
