import importlib.util
import shutil

import pytest

import pe_agents
from pe_agents.replay import reverb_replay
from pe_agents.runtime import stack
from tests import helpers

NAMES_REVERB = "Experiment.replay = @ReverbReplay"


@pytest.fixture
def without_reverb(monkeypatch):
    monkeypatch.setattr(reverb_replay, "AVAILABLE", False)


def test_a_missing_tf_agents_is_named_with_its_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"^[^\n]*: pip install --no-deps tf-agents==0.19.0$"):
        stack.prepare()


def test_the_ring_stands_in_for_reverb_and_stays_where_there_is_one(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(reverb_replay, "AVAILABLE", False)
    helpers.tiny(tmp_path, NAMES_REVERB)
    assert "Replay: RingReplay, since Reverb is not installed." in capsys.readouterr().out
    monkeypatch.setattr(reverb_replay, "AVAILABLE", True)
    assert helpers.tiny(tmp_path, NAMES_REVERB, steps=24)["env_steps"] == 24
    assert "Replay: RingReplay." in capsys.readouterr().out


def test_remote_actors_are_refused_by_name(without_reverb, tmp_path):
    where = "needs Reverb, which runs only on Python 3.10 or 3.11"
    with pytest.raises(
        pe_agents.ConfigError, match=rf"Experiment.remote_actors \(--port\) {where}"
    ):
        helpers.tiny(tmp_path, NAMES_REVERB, port=helpers.free_port())
    with pytest.raises(pe_agents.ConfigError, match=f"a remote actor {where}"):
        pe_agents.act(helpers.TINY_FILES, server=f"127.0.0.1:{helpers.free_port()}")


def test_a_run_on_reverb_is_scored_and_exported_but_resumed_elsewhere(without_reverb, tmp_path):
    run = shutil.copytree(helpers.ROOT / "tests/fixtures/format1/reverb", tmp_path / "run")
    before = helpers.rows(run), (run / "summary.json").read_text(), (run / "config.gin").read_text()
    assert len(pe_agents.evaluate(run, episodes=2)["agent"]["return"]) == 2
    pe_agents.export(run, tmp_path / "export")
    assert (tmp_path / "export/saved_model.pb").exists()
    with pytest.raises(pe_agents.ConfigError, match=r"^resuming .* only on Python 3.10 or 3.11"):
        pe_agents.train(run / "config.gin", steps=1_000, root_dir=run)
    after = helpers.rows(run), (run / "summary.json").read_text(), (run / "config.gin").read_text()
    assert after == before
