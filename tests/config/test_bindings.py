"""Bindings are checked against annotations, stored in full, and kept apart from a caller's."""

import gin
import numpy as np
import pytest
import tensorflow as tf

import pe_agents
from pe_agents import ConfigError, RunError
from pe_agents.agents import Exploration
from pe_agents.config import upgrade
from pe_agents.config.overlays import require_heads_for_ensembles
from tests import helpers

PARTS = "import tests.toy_parts"


@pytest.mark.parametrize(
    ("bindings", "message"),
    [
        (["multi_head_network.dueling = 'false'"], "dueling must be True or False, not 'false'"),
        (["OFF = 'no'", "multi_head_network.layer_norm = %OFF"], "layer_norm must be True or"),
        (["SGD.nesterov = 'false'"], "SGD.nesterov must be True or False"),
        (["mlp_torso.units = [8, 8, 8, '8', 8]"], "a list, with each item a whole number"),
        (["Schedule.batch_size = True"], "batch_size must be a whole number"),
        (["Gymnasium.asynchronous = 'no'"], "asynchronous must be True or False"),
        (["Rules.evaluation = @swarm_actions"], "a cover needs the target network"),
        (["Schedule.batch_size = 1_000_000_000"], "from 1 to 1,000,000, not"),
        (["Experiment.num_envs = 100_000"], "from 1 to 65,536, not"),
        (["Experiment.num_envs = 10_000"], "from 1 to 4,096, not"),
        (["Experiment.replay_capacity = 10_000_000_000"], "from 1 to 1,000,000,000, not"),
        (["mlp_torso.units = [1_000_000_000]"], "over 250,000,000 weights"),
        ([PARTS, "Rules.target = @broken_rule"], r"IndexError.*\(in toy_parts.py:\d+\)$"),
        (
            [PARTS, "Experiment.network = @network_with", "network_with.layer = 'python'"],
            "cannot be exported: an export cannot call Python",
        ),
    ],
)
def test_refusals_come_before_any_training(bindings, message, tmp_path):
    base = [x for x in helpers.TINY if "@network_with" not in str(bindings) or "multi_" not in x]
    with pytest.raises(ConfigError, match=message):
        pe_agents.train(helpers.TINY_FILES, base + bindings, steps=16, root_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_caller_in_python_gets_the_same_check():
    assert Exploration(np.float32(0.5), decay_steps=np.int64(3)).decay_steps == 3
    with pytest.raises(
        ConfigError, match=r"Exploration\.final_epsilon must be a number from 0 to 1"
    ):
        Exploration(1, 5)


def test_an_overlay_for_several_heads_does_not_get_one():
    files = ["bandit/tuned.gin", "agents/swarm.gin"]
    with pytest.raises(ConfigError, match=r"swarm\.gin is for several heads.*num_heads"):
        pe_agents.dry_run(files)
    require_heads_for_ensembles(files, ["ensemble_dqn.num_heads = 3"])
    require_heads_for_ensembles(["bandit/tuned.gin", "bandit/swarm.gin"], [])
    require_heads_for_ensembles(["swarm/gym.gin"], ["ensemble_dqn.num_heads = 1"])


def test_configs_of_one_name_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def folder(name, rate):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "mine.gin").write_text(f"SGD.learning_rate = {rate}")
        files = [*helpers.TINY_FILES, f"{name}/mine.gin"]
        return pe_agents.train(files, helpers.TINY, steps=2)["root_dir"]

    first, second = folder("a", 0.1), folder("b", 0.2)
    assert first != second == folder("b", 0.2)


def test_a_callers_gin_comes_back_and_defaults_that_are_functions_are_stored(tmp_path):
    marker = object()
    gin.bind_parameter("Exploration.decay_steps", marker)
    gin.finalize()
    helpers.tiny(tmp_path, steps=2)
    assert gin.query_parameter("Exploration.decay_steps") is marker
    assert gin.config_is_locked()
    stored = (tmp_path / "config.gin").read_text().splitlines()
    assert {"Rules.evaluation = @vote_actions", "Evaluation.epsilon = 0.0"} <= set(stored)


@pytest.mark.parametrize("use", ["acting", "target", "evaluation"])
def test_a_rule_that_picks_a_masked_action_is_named(use, tmp_path):
    bindings = [PARTS, f"Rules.{use} = @careless_ucb", "Experiment.action_masks = True"]
    with pytest.raises(RunError, match="the rule careless_ucb has picked a masked action"):
        helpers.tiny(tmp_path, *bindings, env="Forbidding-v0")


def test_a_network_with_dropout_repeats_in_one_process(tmp_path):
    bindings = [x for x in helpers.TINY if "multi_head" not in x]
    bindings += [PARTS, "Experiment.network = @network_with", "Experiment.jit_compile = True"]
    for name in "ab":
        pe_agents.train(helpers.TINY_FILES, bindings, steps=32, root_dir=tmp_path / name)
    assert helpers.weights(tmp_path / "a") == helpers.weights(tmp_path / "b")


def test_the_zoos_bandit_plays_the_games_of_its_prior():
    bindings = ["PRIOR = (1, 9)", "Evaluation.yardsticks = None", "BernoulliBandit.num_arms = 2"]
    bindings += ["BernoulliBandit.horizon = 10"]
    returns = pe_agents.evaluate("bandit", bindings, episodes=200)["agent"]["return"]
    assert returns.mean() < -6  # Uniform rates would give about 2.


def first_kernel(run):
    return tf.saved_model.load(str(run / "policy")).weights[0].shape


@pytest.mark.parametrize(
    ("shape", "former", "kernel", "former_kernel"),
    [
        ([12, 40, 44], "cnn_torso.leading_channels = 4", (8, 8, 12, 32), (3, 3, 44, 16)),
        ([6, 10, 10], "cnn_torso.square_images = False", (3, 3, 6, 16), (3, 3, 10, 16)),
    ],
)
def test_a_first_axis_is_channels_unless_a_stored_run_took_it_for_rows(
    shape, former, kernel, former_kernel, tmp_path
):
    image = f"Gymnasium.kwargs = {{'space': 'Box(0, 255, {shape}, uint8)', 'values': [None]}}"
    bindings = [image, "Experiment.mixed_precision = False"]
    helpers.tiny(tmp_path / "new", *bindings, env="Scripted-v0", steps=2)
    assert first_kernel(tmp_path / "new") == kernel

    old = tmp_path / "old"  # As an earlier format built and stored it.
    helpers.tiny(old, *bindings, former, env="Scripted-v0", steps=2)
    stored = (old / "config.gin").read_text()
    (old / "config.gin").write_text(stored.replace(former, "").replace(upgrade.HEADER, ""))
    (old / "summary.json").write_text(
        (old / "summary.json").read_text().replace("config_check", "")
    )
    assert len(pe_agents.evaluate(old)["agent"]["return"]) == 2
    helpers.tiny(old, *bindings, env="Scripted-v0", steps=4)
    assert first_kernel(old) == former_kernel
