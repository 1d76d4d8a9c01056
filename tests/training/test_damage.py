"""A damaged run folder is repaired from what is sound, or refused by the file's name."""

import json
import shutil

import numpy as np
import pytest

import pe_agents
from pe_agents.config.request import Request
from pe_agents.runs.folder import RunFolder
from pe_agents.training import session
from tests import helpers, toy_envs

TIMER = "Checkpoints.every_seconds = 0"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound") / "run"
    helpers.tiny(folder, TIMER, env="Counter-v0", steps=24)
    return folder


@pytest.fixture
def run(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "run")


def train(folder, steps=24):
    return helpers.tiny(folder, TIMER, env="Counter-v0", steps=steps)


def damage(path, rng):
    content = path.read_bytes()
    cut = int(rng.integers(len(content) // 4, 3 * len(content) // 4))
    match rng.integers(4):
        case 0:
            path.unlink()
        case 1:
            path.write_bytes(b"")
        case 2:
            path.write_bytes(content[:cut])
        case 3:
            path.write_bytes(content[:cut] + b"\xff" * 4 + content[cut + 4 :])


def test_each_file_in_turn(sound, tmp_path, capsys):
    """One agent is built for all of them, since building takes most of such a run's time."""
    rng, newest = np.random.default_rng(0), RunFolder(sound).complete_checkpoints()[-1]
    whole = [sound / name for name in ("config.gin", "summary.json", "metrics.csv", "episodes.csv")]
    folders = (sound / "policy", sound / "tensorboard", newest)
    whole += sorted(x for folder in folders for x in folder.rglob("*") if x.is_file())
    assert len(whole) > 15
    request = Request.create(
        helpers.TINY_FILES, [*helpers.TINY, TIMER], env="tests.toy_envs:Counter-v0", steps=32
    )
    cases = [shutil.copytree(sound, tmp_path / str(i)) for i in range(len(whole))]
    for path, case in zip(whole, cases, strict=True):
        damage(case / path.relative_to(sound), rng)
        try:
            pe_agents.export(case, case.with_suffix(".export"))
            exported = helpers.tensors(case.with_suffix(".export") / "variables/variables")
            assert exported == helpers.weights(sound)
        except pe_agents.ConfigError as error:
            assert path.name in str(error) or "no run" in str(error)
    with session.prepared(request) as trainer:
        for path, case in zip(whole, cases, strict=True):
            try:
                summary = session.train_in(RunFolder(case), request, trainer, quiet=False)
            except (pe_agents.ConfigError, pe_agents.RunError) as error:
                assert path.name in str(error)
                assert "\n" not in str(error)
                continue
            assert (summary["env_steps"], summary["updates"], summary["eval_return"]) == (32, 3, 3)
            steps = [int(row["env_steps"]) for row in helpers.rows(case)]
            is_named = path.name in capsys.readouterr().out
            assert steps == [0, 8, 16, 24, 32] or (is_named and steps == [32])
            helpers.serve(case / "policy", observation=np.float32([[1]]))


def test_a_truncated_checkpoint_gives_way_to_the_one_before(sound, run, capsys):
    (run / "checkpoints/000004/model.data-00000-of-00001").write_bytes(b"cut")
    assert train(run, 32)["finished"]
    assert "is damaged, so the run goes back to checkpoint 000003" in capsys.readouterr().out
    assert (run / "checkpoints/000004.damaged").is_dir()
    assert helpers.scalars(run)["train/epsilon"] == [0, 8, 16, 24, 32]


def test_a_checkpoint_of_the_first_release_does_too(tmp_path):
    run = shutil.copytree(helpers.ROOT / "tests/fixtures/format1/hosted_ring", tmp_path / "run")
    shutil.copytree(run / "checkpoints/000001", run / "checkpoints/000002")
    (run / "checkpoints/000002/progress.json").write_text('{"progress": {"env_')
    steps = int(helpers.rows(run)[-1]["env_steps"]) + 8
    assert pe_agents.train(run / "config.gin", steps=steps, root_dir=run)["env_steps"] == steps


def test_a_log_saved_by_a_spreadsheet_is_reported_but_never_added_to(run, tmp_path):
    text = (run / "metrics.csv").read_text()
    (run / "metrics.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert pe_agents.report(run, tmp_path / "report") == []
    before = (run / "metrics.csv").read_bytes()
    with pytest.raises(pe_agents.ConfigError, match=r"metrics\.csv is not as its run wrote it"):
        train(run, 32)
    assert (run / "metrics.csv").read_bytes() == before


def test_a_lost_export_is_written_again(sound, run, tmp_path):
    train(shorter := tmp_path / "shorter", 16)
    (run / "policy/saved_model.pb").write_bytes(b"")
    train(run)
    assert helpers.serve(run / "policy", observation=np.float32([[1]]))["action"].shape == (1,)
    assert (helpers.weights(run), helpers.rows(run)) == (
        helpers.weights(sound),
        helpers.rows(sound),
    )
    shutil.rmtree(run / "policy")
    shutil.rmtree(run / "checkpoints")
    shutil.copytree(shorter / "checkpoints", run / "checkpoints")
    with pytest.raises(
        pe_agents.ConfigError, match="policy is missing, and its checkpoint is gone"
    ):
        pe_agents.export(run, run.parent / "export")


def test_a_config_that_is_cut_short_gives_no_score(run):
    text = (run / "config.gin").read_text()
    (run / "config.gin").write_text(text[: text.index("# Parameters for Schedule")])
    with pytest.raises(pe_agents.ConfigError, match=r"config\.gin is not as its run wrote it"):
        pe_agents.evaluate(run)


def test_a_report_leaves_out_what_is_damaged(sound, tmp_path):
    for seed in range(3):
        run = shutil.copytree(sound, tmp_path / f"runs/{seed}")
        summary = json.loads((run / "summary.json").read_text()) | {"seed": seed}
        if seed == 1:
            text = (run / "metrics.csv").read_text()
            (run / "metrics.csv").write_text(text[: text.rindex(",")])
        if seed == 2:
            del summary["seed"]
        (run / "summary.json").write_text(json.dumps(summary))
    cut, seedless = pe_agents.report(tmp_path / "runs", tmp_path / "report")
    assert "1/metrics.csv is missing, cut short or damaged" in cut
    assert '2/summary.json is damaged: it has no proper "seed"' in seedless


@pytest.mark.parametrize("replay", ["@RingReplay", "None"])
def test_a_path_that_is_a_glob_pattern_resumes_and_loads(replay, tmp_path):
    run = tmp_path / "lr[0.1]*?"
    for steps in (16, 24):
        summary = helpers.tiny(run, f"Experiment.replay = {replay}", env="Counter-v0", steps=steps)
    assert summary["updates"] == 2
    assert pe_agents.evaluate(run)["agent"]["return"].tolist() == [3, 3]


def test_a_passing_fault_of_the_environment_costs_no_checkpoint(run, monkeypatch):
    def reset(env, *, seed=None, options=None, usual=toy_envs.Counter.reset):
        if (seed or 0) > 1:  # The first step is tried with the seeds 0 and 1.
            raise ConnectionError
        return usual(env, seed=seed)

    monkeypatch.setattr(toy_envs.Counter, "reset", reset)
    with pytest.raises(pe_agents.RunError, match="ConnectionError"):
        train(run, 32)
    assert [path.name for path in RunFolder(run).complete_checkpoints()] == ["000003", "000004"]
