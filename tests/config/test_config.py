from pathlib import Path

import pytest

import pe_agents
from pe_agents import ConfigError
from pe_agents.config.gin_text import SHIPPED
from pe_agents.config.request import Request
from tests import helpers

BANDIT, GYM = "bandit/pe_pooling.gin", "swarm/gym.gin"


@pytest.mark.parametrize(
    ("gin_file", "binding", "message"),
    [
        (BANDIT, "Shedule.batch_size = 2", "Shedule.*did you mean Schedule"),
        (BANDIT, "Schedule.batchsize = 2", "batchsize"),
        (BANDIT, "Experiment.network = @poling_network", "did you mean pooling_network"),
        (BANDIT, "Experiment.network = pooling", "cannot parse"),
        (BANDIT, "Schedule.batch_size = %UNSET", "UNSET"),
        (BANDIT, "evl/Schedule.batch_size = 2", "reads evl/Schedule.batch_size: check the scope"),
        (BANDIT, "Atari.max_noops = 3", "nothing in this run reads Atari.max_noops"),
        (BANDIT, "steps = 100", "nothing in this run reads steps"),
        (BANDIT, "Experiment.steps = 1e6", "Experiment.steps must be a whole number"),
        (BANDIT, "Experiment.optimizer = @Adam()", "without parentheses"),
        (BANDIT, "Experiment.device = 'GPU:7'", "no device GPU:7"),
        pytest.param(
            BANDIT,
            "Experiment.replay = @ReverbReplay",
            "needs @RingReplay",
            marks=helpers.needs_reverb,
        ),
        (
            BANDIT,
            ["Experiment.replay_capacity = 1_000_000_000", "BernoulliBandit.num_arms = 9_999"],
            "needs .* GB",
        ),
        (BANDIT, "Experiment.environment = 'CartPole-v1'", "one row for each action"),
        (BANDIT, "Schedule.update_every_steps = 7", "must be a multiple"),
        (BANDIT, "SampledBackup.gamma = 99", "gamma must be a number from 0 to 1"),
        (BANDIT, "Adam.lr = 0.1", "'Adam' doesn't include kwarg 'lr' in its allowlist"),
        (BANDIT, "Adam.learning_rate = -1", "learning_rate must be"),
        (GYM, "mlp_torso.units = 64", "mlp_torso.units must be a list"),
        (["agents/double.gin", GYM], [], "override all of agents/double.gin: put overlays last"),
        (["agents/rainbow.gin", GYM], [], "after agents/rainbow.gin undoes part of it"),
        (GYM, "Experiment.backup = @SampledBackup()", "backup needs @SampledBackup, without par"),
        (GYM, "ensemble_dqn.augmentation = @Augmentation()", "needs @Augmentation, without par"),
        (GYM, "Experiment.replay_capacity = 10", r"replay_capacity \(10\) is below.*warmup"),
        (GYM, "Experiment.environment = 'Pendulum-v1'", "continuous actions"),
        (GYM, "Experiment.environment = 'tests.toy_envs:OldApi-v0'", "OldApi-v0 fails"),
        (GYM, "Gymnasium.kwargs = {'colour': 1}", "colour"),
        ("agents/swarm.gin", "Experiment.steps = 5", "no environment is set"),
        ("agents/swarm.gin", "Experiment.environment = 'CartPole-v1'", "put a full config"),
        ("swarm/gim.gin", "Experiment.steps = 5", "did you mean gin_configs/swarm/gym.gin"),
    ],
)
def test_bad_configs_are_refused_in_one_line_and_write_nothing(
    gin_file, binding, message, tmp_path
):
    with pytest.raises(ConfigError, match=message) as error:
        pe_agents.train(gin_file, binding, root_dir=tmp_path / "run")
    assert "\n" not in str(error.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"include 'bandit/vanilla.gin'\n\nSchedule.size = 1", r"mine\.gin.*size.*line 3"),
        (b"include 'bandit/vanilla.gin'\nAtari.max_noops = 1", "reads Atari.max_noops"),
        (b"include 'missing.gin'", "no gin file missing.gin"),
        (b"include 'mine.gin'", "includes itself"),
        (b"Schedule.batch_size = [1,", r"mine\.gin"),
        (b"\x80\x81", "not UTF-8"),
    ],
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "mine.gin").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        pe_agents.dry_run(tmp_path / "mine.gin")


def test_the_working_folder_comes_first_and_later_files_override(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gin_configs/bandit").mkdir(parents=True)
    (tmp_path / "gin_configs/bandit/generalization.gin").write_bytes(
        "BernoulliBandit.horizon = 7\r\nBernoulliBandit.num_arms = 3\r\n".encode("utf-8-sig")
    )
    files = ["gin_configs/bandit/pe_individual.gin", "gin_configs/bandit/generalization.gin"]
    text = pe_agents.dry_run(files, "BernoulliBandit.num_arms = 4")
    assert "BernoulliBandit.horizon = 7" in text
    assert "BernoulliBandit.num_arms = 4" in text
    assert not (tmp_path / "runs").exists()


def test_a_dry_run_estimates_memory_and_finds_a_nan():
    text = pe_agents.dry_run(GYM, "Experiment.replay = @RingReplay", env="CartPole-v1")
    # Two frames of 16 bytes, 24 bytes of numbers and 5 of mask, 100,000 times.
    assert "the full replay takes 6 MB" in text
    with pytest.raises(ConfigError, match="NaN or infinite reward at step"):
        pe_agents.dry_run(
            GYM, "Gymnasium.kwargs = {'nan_after': 50}", env="tests.toy_envs:Counter-v0"
        )


def test_the_default_folder_follows_what_is_learned():
    def folder(*bindings):
        return Request.create(BANDIT, bindings, env="ale_py:ALE/Pong-v5", seed=3).default_folder()

    assert (
        folder() == folder("Checkpoints.keep=3") == Path("runs/bandit-pe_pooling-ALE-Pong-v5-seed3")
    )
    assert folder() != folder("Adam.beta_1=0.5") == folder("Adam.beta_1 = .5", "Experiment.steps=9")


def test_shipped_configs_have_different_names():
    files = [str(path.relative_to(SHIPPED)) for path in SHIPPED.glob("*/*.gin")]
    whole = [name for name in files if not name.startswith(("agents/", "sweeps/"))]
    labels = {Request.create(name).label: name for name in whole}
    assert len(labels) == len(whole)
    assert (labels["swarm-gym"], labels["q_lambda-gym"]) == (GYM, "q_lambda/gym.gin")
