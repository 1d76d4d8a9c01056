"""What a run folder holds, and what happens when a command meets one."""

import json
import shutil
import sys

import gin
import numpy as np
import pytest
import tensorflow as tf

import pe_agents
from pe_agents import ConfigError, RunError
from tests import helpers
from tests.helpers import RING, SMALL_GYM

# Every source of randomness is in play: heads, masks, sampling, arm counts and horizons.
SWARM_FILES = ["bandit/pe_individual.gin", "bandit/generalization.gin", "agents/swarm.gin"]
SWARM_PARAMS = [
    "BernoulliBandit.num_arms = [2, 4]",
    "BernoulliBandit.horizon = [5, 9]",
    "Experiment.num_envs = 4",
    "Experiment.planned_steps = 400",
    "Experiment.replay_capacity = 100",
    "ensemble_dqn.num_heads = 3",
    "Schedule.batch_size = 8",
    "Schedule.target_period_steps = 70",
    "Logging.every_steps = 100",
    "Evaluation.every_steps = 200",
    "Evaluation.episodes = 10",
    "Evaluation.yardsticks = {'oracle': @Oracle}",
]


def train(folder, *bindings, steps=400, **options):
    params = [*SWARM_PARAMS, *bindings]
    return pe_agents.train(SWARM_FILES, params, root_dir=folder, steps=steps, quiet=True, **options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train(folder, "Checkpoints.every_seconds = 0")
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_skipping_the_first_evaluation_changes_no_later_one(finished, tmp_path):
    train(tmp_path, "Evaluation.at_start = False")
    usual, scores = ([row["eval_return"] for row in helpers.rows(x)] for x in (finished, tmp_path))
    assert scores == ["", *usual[1:]]


def test_a_run_that_is_killed_in_its_last_evaluation_loses_no_training(finished, copy):
    before, after = sorted((copy / "checkpoints").iterdir())
    progress = json.loads((before / "progress.json").read_text())["progress"]
    assert (progress["env_steps"], progress["last_row_steps"]) == (400, 300)
    summary = json.loads((copy / "summary.json").read_text())
    (copy / "summary.json").write_text(json.dumps(summary | {"finished": False}))
    shutil.rmtree(after)
    assert train(copy)["eval_return"] == summary["eval_return"]
    assert helpers.weights(copy) == helpers.weights(finished)
    assert len(helpers.rows(copy)) == len(helpers.rows(finished))


def test_the_run_folder(finished):
    summary = json.loads((finished / "summary.json").read_text())
    expected = {"format_version": 3, "seed": 0, "env_steps": 400, "updates": 400, "finished": True}
    assert summary.items() >= expected.items()
    assert summary["steps_per_second"] > 0
    assert summary["environment_settings"]["BernoulliBandit.horizon"] == "[5, 9]"
    assert summary["versions"]["tensorflow"] == tf.__version__
    assert "Schedule.batch_size = 8" in (finished / "config.gin").read_text()
    assert sorted(path.name for path in (finished / "checkpoints").iterdir()) == [
        "000004",
        "000005",
    ]

    rows, episodes = helpers.rows(finished), helpers.rows(finished, "episodes.csv")
    assert [int(row["env_steps"]) for row in rows] == [0, 100, 200, 300, 400]
    assert [bool(row["eval_return"]) for row in rows] == [True, False, True, False, True]
    assert float(rows[-1]["eval_return"]) == pytest.approx(summary["eval_return"])
    assert len(episodes) == summary["episodes"]
    assert {episode["length"] for episode in episodes} == {"5", "9"}
    last = [float(episode["return"]) for episode in episodes if int(episode["env_steps"]) > 300]
    assert float(rows[-1]["train_return"]) == pytest.approx(np.mean(last))

    scalars = helpers.scalars(finished)
    assert scalars["eval/return"] == [0, 200, 400]
    ensemble = ["head_disagreement", "cover_size", "cover_override_rate"]
    for name in [
        "return",
        "loss",
        "epsilon",
        "steps_per_second",
        "mean_q",
        "gradient_norm",
        *ensemble,
    ]:
        assert scalars[f"train/{name}"][-1] == 400


@pytest.mark.usefixtures("shared_programs")
def test_stopping_halfway_changes_nothing_and_the_seed_does(finished, tmp_path):
    train(tmp_path / "halves", steps=200)
    halfway = helpers.weights(tmp_path / "halves")
    train(tmp_path / "halves")
    assert helpers.weights(tmp_path / "halves") == helpers.weights(finished) != halfway
    for log in ("metrics.csv", "episodes.csv"):
        assert helpers.rows(tmp_path / "halves", log) == helpers.rows(finished, log)
    train(tmp_path / "other", seed=1)
    assert helpers.weights(tmp_path / "other") != helpers.weights(finished)


def test_a_finished_run_is_left_alone_even_when_given_its_own_config(finished):
    before = helpers.snapshot(finished)
    assert train(finished)["finished"]
    assert pe_agents.train(finished / "config.gin", root_dir=finished)["finished"]
    assert helpers.snapshot(finished) == before
    assert gin.config_str() == ""


@pytest.mark.parametrize(
    ("bindings", "options", "message"),
    [
        (["Adam.learning_rate = 0.1"], {}, "Adam.learning_rate is 3e-05 there and 0.1 here"),
        (["Rules.evaluation = @greedy_actions"], {}, "Rules.evaluation is @vote_actions there"),
        ([], {"seed": 3}, "Experiment.seed is 0 there and 3 here"),
        ([], {"steps": 100}, "at step 400, past the 100"),
    ],
)
def test_another_run_cannot_take_the_folder(finished, bindings, options, message):
    before = helpers.snapshot(finished)
    with pytest.raises(ConfigError, match=message):
        train(finished, *bindings, **options)
    assert helpers.snapshot(finished) == before


def test_a_folder_of_other_things_is_not_touched(tmp_path):
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(ConfigError, match="not empty and not a run"):
        train(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_without_checkpoints_a_run_evaluates_but_does_not_restart(copy):
    shutil.rmtree(copy / "checkpoints")
    with pytest.raises(ConfigError, match="checkpoints are gone"):
        train(copy, steps=500)
    scores = pe_agents.evaluate(copy, "BernoulliBandit.num_arms = 30", episodes=7, untrained=True)
    assert scores["untrained"]["regret"].sum() > 0
    assert scores["oracle"]["regret"].tolist() == [0] * 7
    np.testing.assert_array_equal(scores["agent"]["length"], scores["oracle"]["length"])
    assert scores["agent"]["regret"].sum() > 0
    with pytest.raises(ConfigError, match="affects only training"):
        pe_agents.evaluate(copy / "policy", "Exploration.final_epsilon = 1")


def test_an_unfinished_run_exports_its_checkpoint(finished, copy, tmp_path):
    shutil.rmtree(copy / "policy")
    pe_agents.export(copy, tmp_path / "new/export")
    assert helpers.tensors(tmp_path / "new/export/variables/variables") == helpers.weights(finished)
    with pytest.raises(ConfigError, match="exists already"):
        pe_agents.export(copy, tmp_path / "new")


def test_a_newer_format_is_refused(copy):
    (copy / "summary.json").write_text('{"format_version": 99}')
    with pytest.raises(ConfigError, match=r"format 99.*upgrade"):
        pe_agents.evaluate(copy)


def test_a_nan_reward_stops_the_run_and_spares_the_checkpoint(tmp_path):
    bindings = [*SMALL_GYM, "Gymnasium.kwargs = {'nan_after': 50}", "Checkpoints.every_seconds = 0"]
    # Each of two environments has taken one step as a check before the run.
    with pytest.raises(RunError, match="the reward is NaN or infinite at step 100"):
        pe_agents.train(
            "swarm/gym.gin", bindings, env="tests.toy_envs:Counter-v0", root_dir=tmp_path
        )
    latest = max((tmp_path / "checkpoints").iterdir())
    assert json.loads((latest / "progress.json").read_text())["progress"]["env_steps"] == 80
    assert pe_agents.evaluate(tmp_path)["agent"]["return"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("raises", "message"),
    [(True, r"fails with FileNotFoundError: level 2 \(in toy_envs.py:\d+"), (False, "gives a NaN")],
)
def test_a_faulty_environment_is_named(raises, message, tmp_path):
    bindings = [*SMALL_GYM, RING, f"Gymnasium.kwargs = {{'raises': {raises}}}"]
    with pytest.raises(RunError, match=f"at step 0, Breaks-v0 {message}"):
        pe_agents.train(
            "swarm/gym.gin", bindings, env="tests.toy_envs:Breaks-v0", root_dir=tmp_path
        )


def test_a_nan_loss_stops_a_compiled_run(tmp_path):
    with pytest.raises(RunError, match=r"the loss is NaN or infinite at step 2$"):
        pe_agents.train("bandit/pe_individual.gin", "Adam.learning_rate = 1e30", root_dir=tmp_path)


def test_tensors_leave_no_memory_behind():
    """On Python 3.11 each left a block, and a run makes several at every step."""
    before = sys.getallocatedblocks()
    for _ in range(5_000):
        tf.constant(np.zeros(2))
    assert sys.getallocatedblocks() < before + 1_000
