"""What a run chooses unasked, keeps when it resumes, and says of itself at its end."""

import json
import math
import shlex
import shutil

import gymnasium
import pytest
import tensorflow as tf

import pe_agents
from pe_agents.config.request import Request
from pe_agents.replay import reverb_replay
from pe_agents.runtime import devices
from pe_agents.training import loop, session
from tests import helpers


class Dollars(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 0, [1])
    action_space = gymnasium.spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        return [0.0], {}

    def step(self, action):
        return [0.0], 1e6, True, False, {}


gymnasium.register("Dollars-v0", Dollars)


def test_a_small_task_opens_no_server_and_repeats_by_seed(tmp_path, capsys):
    for name in "ab":
        bindings = [x for x in helpers.TINY if x != helpers.RING]
        pe_agents.train(helpers.TINY_FILES, bindings, steps=40, root_dir=tmp_path / name)
    assert "Replay: RingReplay." in capsys.readouterr().out
    assert helpers.weights(tmp_path / "a") == helpers.weights(tmp_path / "b")


@helpers.needs_reverb
def test_the_thesis_stays_on_reverb():
    request = Request.create(["swarm/atari.gin", "agents/double.gin"], helpers.SMALL_ATARI)
    with session.prepared(request) as trainer:
        assert type(trainer.replay) is reverb_replay.ReverbReplay


def test_a_resumed_run_keeps_its_precision_on_another_machine(tmp_path, monkeypatch):
    image = "Gymnasium.kwargs = {'space': 'Box(0, 255, [8, 8, 1], uint8)', 'values': [None]}"
    for steps, has_bfloat16 in ((2, False), (4, True)):
        monkeypatch.setattr(devices, "has_bfloat16", lambda _, has=has_bfloat16: has)
        summary = helpers.tiny(tmp_path, image, env="Scripted-v0", steps=steps)
        assert (summary["env_steps"], summary["mixed_precision"]) == (steps, False)


def test_a_summary_names_the_processor(tmp_path, monkeypatch):
    facts = tmp_path / "cpuinfo"
    facts.write_text(
        "cpu family\t: 26\nmodel\t\t: 2\nmodel name\t: AMD EPYC\npower management:\n\n"
    )
    monkeypatch.setattr(devices, "_CPU_FACTS", facts)
    assert helpers.tiny(tmp_path / "run")["processor"] == "AMD EPYC (family 26 model 2)"


def test_a_huge_loss_and_a_single_action_are_reported(tmp_path, capsys):
    bindings = ["SGD.learning_rate = 1e-9"]
    symptoms = helpers.tiny(tmp_path, *bindings, env=f"{__name__}:Dollars-v0")["symptoms"]
    assert len(symptoms) == 2
    assert symptoms[0].startswith("the loss reached 1e+12")
    assert symptoms[1] in [f"the policy played action {x} in every evaluated state" for x in (5, 6)]
    said = capsys.readouterr().out
    assert all(symptom in said for symptom in symptoms)


def test_a_callback_may_stop_a_run_with_a_tensor(tmp_path):
    callbacks = [lambda _: 1, lambda row: tf.constant(row["env_steps"] == 8)]
    summary = helpers.tiny(tmp_path, steps=40, callbacks=callbacks)
    assert (summary["ended_by"], summary["env_steps"]) == ("callback", 8)
    assert "before its first update" in summary["symptoms"][0]


def test_a_run_that_can_go_on_has_no_symptoms_yet(tmp_path):
    with pytest.raises(pe_agents.RunError, match="ZeroDivisionError"):
        helpers.tiny(tmp_path, steps=40, callbacks=[lambda row: 1 / (row["env_steps"] - 8)])
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["env_steps"], summary["updates"], summary["symptoms"]) == (8, 0, [])


@pytest.mark.parametrize(("patience", "says_so"), [(0, True), (math.inf, False)])
def test_a_long_evaluation_is_announced(tmp_path, capsys, monkeypatch, patience, says_so):
    monkeypatch.setattr(loop, "_UNANNOUNCED_SECONDS", patience)
    helpers.tiny(tmp_path)
    assert ("Evaluating" in capsys.readouterr().err) == says_so


def test_where_a_shipped_file_has_changed_the_refusal_gives_the_command_that_resumes(tmp_path):
    stored = helpers.ROOT / "tests/fixtures/format2/observation_statistics"
    run = shutil.copytree(stored, tmp_path / "my run")
    with pytest.raises(pe_agents.ConfigError, match="holds a different run") as refusal:
        helpers.tiny(run, steps=88)
    flags = shlex.split(str(refusal.value).partition("python -m launch.train")[2])
    named = dict(flag.removeprefix("--").split("=") for flag in flags)
    assert pe_agents.train(named["gin_file"], root_dir=named["root_dir"], steps=88)["finished"]
    assert "CosineDecay.decay_steps = 12500" in (run / "config.gin").read_text()


@pytest.mark.parametrize(
    ("gin_file", "binding"),
    [
        ("q_lambda/gym.gin", "Schedule.target_period_steps = 64"),
        ("q_lambda/gym.gin", "Experiment.replay_capacity = 64"),
        ("swarm/deep_sea.gin", ["Exploration.decay_steps = 9", "Exploration.decay_share = 1"]),
    ],
)
def test_a_setting_with_no_effect_is_refused(gin_file, binding):
    with pytest.raises(pe_agents.ConfigError, match="would have no effect on this run"):
        pe_agents.dry_run(gin_file, binding)
