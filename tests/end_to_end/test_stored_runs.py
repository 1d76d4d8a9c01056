"""Runs stored by earlier releases open in this one. Never rewrite these fixtures."""

import shutil

import numpy as np
import pytest

import pe_agents
from pe_agents.replay import reverb_replay
from pe_agents.training.run_folder import FORMAT_VERSION
from tests import helpers

FIXTURES = sorted((helpers.ROOT / "tests/fixtures").glob("format*/*"))


def test_there_are_fixtures_for_the_current_format():
    assert f"format{FORMAT_VERSION}" in {path.parent.name for path in FIXTURES}


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_exports_reports_and_resumes(fixture, tmp_path):
    if "ReverbReplay" in (fixture / "config.gin").read_text() and not reverb_replay.AVAILABLE:
        pytest.skip("Reverb has no wheel here")
    run = shutil.copytree(fixture, tmp_path / "run")
    stored_rows = helpers.rows(run)

    (run / "policy").rename(tmp_path / "stored")  # So that the export is built anew.
    pe_agents.export(run, tmp_path / "export")
    observation = np.ones([1, 10, 3] if fixture.name == "bandit" else [1, 4], np.float32)
    then, now = (
        helpers.serve(p, observation=observation)
        for p in (tmp_path / "stored", tmp_path / "export")
    )
    np.testing.assert_allclose(now["q_values"], then["q_values"], rtol=1e-5)
    assert pe_agents.report(run, tmp_path / "report") == []

    steps = int(stored_rows[-1]["env_steps"]) + 40
    summary = pe_agents.train(run / "config.gin", steps=steps, root_dir=run)
    assert summary["env_steps"] == steps
    assert summary["updates"] > int(stored_rows[-1]["updates"])
    assert helpers.rows(run)[: len(stored_rows)] == stored_rows
