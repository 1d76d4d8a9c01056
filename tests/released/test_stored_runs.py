"""Runs stored by earlier releases open in this one. Never rewrite these fixtures.

Each format's `next_rows.json` has the row that its own release logged 40 steps later,
for the runs that repeat exactly.
"""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import pe_agents
from pe_agents.agents import dqn
from pe_agents.replay import reverb_replay
from pe_agents.runs.folder import FORMAT_VERSION
from tests import helpers

FIXTURES = sorted(path.parent for path in helpers.ROOT.glob("tests/fixtures/*/*/summary.json"))
# Their next rows come from statistics that never settled. To show that all is restored, so do ours.
LOGGED_WITH_EVEN_WEIGHTS = {("format3", "default"), ("format3", "default_on_tf_2_22")}


def test_there_are_fixtures_for_the_current_format():
    assert f"format{FORMAT_VERSION}" in {path.parent.name for path in FIXTURES}


def signature(export):
    """The one with a mask, if there is one: up to format 2, the main one played without."""
    model = tf.saved_model.load(str(export))
    return model, model.signatures.get("with_action_mask", model.signatures["serving_default"])


def some_inputs(specs):
    inputs = {}
    for name, spec in specs.items():
        shape = [size or 3 for size in spec.shape]
        counts = np.arange(np.prod(shape), 0, -1).reshape(shape)
        inputs[name] = tf.cast(counts * {"trials": 3, "remaining": 50}.get(name, 1), spec.dtype)
    return inputs


def resume(run, steps):
    config = run / "config.gin"
    if "remote_actors = True" not in config.read_text():
        return pe_agents.train(config, steps=steps, root_dir=run)
    port = helpers.free_port()
    actor = helpers.start("actor", f"--gin_file={config}", f"--server=127.0.0.1:{port}")
    try:
        return pe_agents.train(config, steps=steps, root_dir=run, port=port)
    finally:
        actor.kill()
        actor.communicate()


@pytest.mark.slow
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_exports_reports_and_resumes(fixture, tmp_path, monkeypatch):
    run = shutil.copytree(fixture, tmp_path / "run")
    stored_rows = helpers.rows(run)

    (run / "policy").rename(tmp_path / "stored")  # So that the export is built anew.
    pe_agents.export(run, tmp_path / "export")
    models = [signature(tmp_path / name) for name in ("stored", "export")]
    inputs = some_inputs(models[0][1].structured_input_signature[1])
    then, now = (serve(**inputs) for _, serve in models)
    for name, values in then.items():
        assert np.isfinite(values).all()
        np.testing.assert_allclose(now[name], values, rtol=1e-5)
    assert pe_agents.report(run, tmp_path / "report") == []

    if any(fixture.glob("checkpoints/*/replay/DONE")) and not reverb_replay.AVAILABLE:
        pytest.skip("it resumes only with Reverb")
    if (fixture.parent.name, fixture.name) in LOGGED_WITH_EVEN_WEIGHTS:
        monkeypatch.setattr(dqn, "statistics_weight", lambda _: 1.0)
    steps = int(stored_rows[-1]["env_steps"]) + 40
    summary = resume(run, steps)
    assert summary["env_steps"] == steps
    assert summary["updates"] > int(stored_rows[-1]["updates"])
    *rows, last = helpers.rows(run)
    assert rows == stored_rows
    expected = json.loads((fixture.parent / "next_rows.json").read_text()).get(fixture.name, {})
    if fixture.name == "rollout_agent" and not tf.__version__.startswith("2.15"):
        expected = {"updates": expected["updates"]}  # Its environment draws other tests there.
    assert {name: float(last[name]) for name in expected} == pytest.approx(expected, rel=1e-3)


def test_a_run_that_was_evaluated_by_the_cover_resumes_with_what_that_meant(tmp_path):
    run = shutil.copytree(helpers.ROOT / "tests/fixtures/format1/hosted_ring", tmp_path / "run")
    config = run / "config.gin"
    config.write_text(config.read_text() + "\nRules.evaluation = @swarm_actions\n")
    assert resume(run, int(helpers.rows(run)[-1]["env_steps"]) + 8)["finished"]
    assert "Rules.evaluation = @greedy_actions" in config.read_text()
