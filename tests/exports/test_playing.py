"""What `load` refuses, and what is left of a run once its environment is gone."""

import shutil

import gymnasium
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from gymnasium import spaces

import pe_agents
from pe_agents import ConfigError
from tests import helpers
from tests.exports.test_agreement import STATES, play_onnx, play_tflite

STORED_TAXI = helpers.ROOT / "tests/fixtures/format2/masks"


class LateRule(gymnasium.Env):
    """Action 0 pays, but is forbidden from the 30th step on."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {"action_mask": [1, 1, 1]}

    def step(self, action):
        self.steps += 1
        info = {"action_mask": [self.steps < 30, 1, 1]}
        return self.steps % 5, float(action == 0), self.steps == 40, False, info


class Servers(gymnasium.Env):
    """A padded set, one action that belongs to no element, and a key like an output's name."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(
        servers=spaces.Box(0, 1, [3, 2]),
        servers_mask=spaces.MultiBinary(3),
        action=spaces.Discrete(4),
    )

    def reset(self, *, seed=None, options=None):
        seen = {"servers": np.eye(3, 2), "servers_mask": np.int8([1, 1, 0]), "action": 0}
        return seen, {"action_mask": [1, 0, 0, 1]}

    def step(self, action):
        seen, info = self.reset()
        return seen, 1.0, True, False, info


def train_and_forget(env, folder, *bindings):
    gymnasium.register("Passing-v0", env)
    common = [x for x in helpers.TINY if "multi_head" not in x]
    bindings = [*common, "Experiment.action_masks = True", *bindings]
    pe_agents.train("swarm/gym.gin", bindings, env="Passing-v0", steps=16, root_dir=folder)
    return folder, gymnasium.registry.pop("Passing-v0")


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    return train_and_forget(LateRule, tmp_path_factory.mktemp("late"))


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    bindings = ["Experiment.network = @set_network", "set_network.choose_from = 'servers'"]
    folder = tmp_path_factory.mktemp("servers")
    return train_and_forget(Servers, folder, *bindings, "set_network.units = 4")[0]


def test_a_masked_policy_needs_its_mask(late):
    with pytest.raises(ConfigError, match="trained with action masks, and needs the present one"):
        pe_agents.load(late[0])(0)
    with pytest.raises(TypeError, match="action_mask"):
        helpers.serve(late[0] / "policy", observation=np.int64([0]))


def test_onnx_obeys_a_mask_that_comes_only_late(late, tmp_path, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Passing-v0", late[1])
    pe_agents.export(late[0], tmp_path / "policy.onnx", format="onnx")
    states, masks = np.arange(15) % 5, ~np.eye(3, dtype=bool).repeat(5, axis=0)
    expected = pe_agents.load(late[0])(states, masks)
    assert masks[np.arange(15), expected].all()
    for path in tmp_path.iterdir():
        action, _ = play_onnx(path, {"observation": states, "action_mask": masks})
        assert action.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("state", "mask", "cause"),
    [
        (99, [1, 1, 1], r"observation 99, which is outside its space, Discrete\(5\)"),
        (2.9, [1, 1, 1], "observation 2.9, which is outside"),
        (np.nan, [1, 1, 1], "NaN"),
        ([[1], [1, 2]], [1, 1, 1], "inhomogeneous"),
        (1, [0, -np.inf, 0], "must be 3 zeros and ones"),
        (1, [0, 0, 0], "allows no action"),
        ([1, 2, 3], [[1, 1, 0]] * 2, "for each of 3 observations"),
    ],
)
def test_a_policy_refuses_what_training_would(late, state, mask, cause):
    with pytest.raises(ConfigError, match=cause):
        pe_agents.load(late[0])(state, mask)


def test_the_zoo_refuses_a_rescaled_frame_and_an_impossible_arm():
    pong, frame = pe_agents.load("pong"), np.full([84, 84, 4], 87)
    assert pong(frame) == pong(np.float32(frame))
    with pytest.raises(ConfigError, match=r"observation \[0.34.*outside its space"):
        pong(frame / 255)
    with pytest.raises(ConfigError, match="no finite values"):
        pe_agents.load("bandit")([[1, 5, 9], [1, 1, 9]])


def test_a_set_of_any_size_needs_counts_and_a_mask_of_that_size(servers):
    policy, one = pe_agents.load(servers), {"servers": [[1, 0]], "servers_mask": [1], "action": 0}
    assert [policy(one, mask) for mask in ([1, 0], [0, 1])] == [0, 1]
    for change, mask, cause in [
        ({}, [1], "must be 2 zeros and ones"),
        ({}, [0, 0, 0, 1], "must be 2 zeros and ones"),
        ({"servers_mask": [1, 1]}, [1, 1], "servers has 1 elements, but servers_mask has 2"),
        ({"servers_mask": [2]}, [1, 1], "outside its space"),
        ({"servers_mask": [0]}, [1, 0], "allows only padding"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            policy(one | change, mask)


@pytest.mark.parametrize(("format", "play"), [("onnx", play_onnx), ("tflite", play_tflite)])
def test_a_padded_set_converts_without_its_environment(servers, format, play, tmp_path):
    pe_agents.export(servers, tmp_path / "policy", format=format, best=True)
    rng = np.random.default_rng(0)
    seen = {"servers": rng.random([STATES, 3, 2]), "servers_mask": np.tile([1, 1, 0], [STATES, 1])}
    seen["action"], masks = rng.integers(4, size=STATES), np.tile([0, 1, 1, 1], [STATES, 1])
    action, q_values = play(tmp_path / "policy", seen | {"action_mask": masks})
    assert set(action) <= {1, 3}
    expected = pe_agents.load(servers, best=True).q_values(seen, masks)
    np.testing.assert_allclose(q_values, expected, atol=1e-5)


def test_an_export_with_an_unmasked_signature_loads_and_exports_safely(tmp_path):
    stored = shutil.copytree(STORED_TAXI / "policy", tmp_path / "stored")
    states, masks = np.arange(6), np.eye(6, dtype=bool)
    pe_agents.export(STORED_TAXI, tmp_path / "again")
    for source in (STORED_TAXI, stored, tmp_path / "again"):
        assert pe_agents.load(source)(states, masks).tolist() == list(range(6))
        with pytest.raises(ConfigError, match="needs the present one"):
            pe_agents.load(source)(0)
    with pytest.raises(ConfigError, match="outside its space"):
        pe_agents.load(tmp_path / "again")(500, masks[0])
    signatures = tf.saved_model.load(str(tmp_path / "again")).signatures.values()
    assert all("action_mask" in x.structured_input_signature[1] for x in signatures)

    pe_agents.export(stored, tmp_path / "taxi.onnx", format="onnx")
    session = onnxruntime.InferenceSession(tmp_path / "taxi.onnx")
    (action,) = session.run(["action"], {"observation": states, "action_mask": masks})
    assert action.tolist() == list(range(6))
