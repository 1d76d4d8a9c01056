import errno
import math
import os
import re
import shutil
import signal

import optuna
import psutil
import pytest

import pe_agents
from pe_agents import ConfigError, RunError
from pe_agents.config.request import Request
from pe_agents.runs.folder import RunFolder
from pe_agents.sweeps import planning
from pe_agents.sweeps.search_space import Tune
from tests import helpers

SEARCH = [
    "Tune.config = ['bandit/pe_individual.gin']",
    "Tune.ranges = {'Adam.learning_rate': [1e-2, 1e-3, 1e-4]}",
    "Tune.trials = 3",
    "Tune.test_seeds = [0, 1]",
    "Tune.score = '-regret'",
]
STORED = helpers.ROOT / "tests/fixtures/searches/format2"


class Formula:
    """An executor whose runs score by their rate. `mishap` may fail one, given its batch."""

    def __init__(self, mishap=lambda batch, bound: None):
        self.mishap, self.batches = mishap, 0

    def train(self, jobs, check_signals):
        self.batches += 1
        for job in jobs:
            bound = job.request.bound_values()
            failure = self.mishap(self.batches, bound)
            job.folder.mkdir(parents=True, exist_ok=True)
            summary = {"name": "", "environment": "", "seed": 0, "steps": 1, "env_steps": 1}
            regret = abs(math.log10(bound["Adam.learning_rate"]) + 3) + bound["Experiment.seed"]
            summary |= {"finished": not failure, "eval_regret": regret}
            RunFolder(job.folder).write_summary(summary)
            yield job, failure


class InThisProcess:
    def train(self, jobs, check_signals):
        for job in jobs:
            request = job.request
            files, bindings = request.gin_files, request.bindings
            pe_agents.train(files, bindings, name=request.label, root_dir=job.folder, quiet=True)
            yield job, None


@pytest.fixture
def search(tmp_path, monkeypatch, capsys):
    """Returns each trial's bindings and verdict, as the search tells them."""
    monkeypatch.setattr(planning, "check", lambda _: None)

    def tune(*bindings, **executor):
        pe_agents.tune([], [*SEARCH, *bindings], root_dir=tmp_path, executor=Formula(**executor))
        return re.findall(r"Trial \d+ \((.*?)\): (.*)", capsys.readouterr().out)

    return tune


def test_a_search_prunes_resumes_and_scores_its_winner_on_new_seeds(tmp_path, capsys):
    def mishap(batch, bound):
        if batch == 4:
            raise KeyboardInterrupt
        return "it diverged" if bound["Schedule.batch_size"] == 3 else None

    ranges = "{'Adam.learning_rate': (1e-6, 1.0, 'log'), 'Schedule.batch_size': [2, 3]}"
    search, executor = [*SEARCH, f"Tune.ranges = {ranges}", "Tune.trials = 30"], Formula(mishap)
    with pytest.raises(ConfigError, match="no score regert"):
        pe_agents.tune([], [*search, "Tune.score = '-regert'"], root_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        pe_agents.tune([], search, root_dir=tmp_path, executor=executor)
    result = pe_agents.tune([], search, root_dir=tmp_path, executor=executor)
    said = capsys.readouterr().out
    assert sorted(map(int, re.findall(r"Trial (\d+)", said))) == list(range(30))
    assert all(words in said for words in ("FAILED: it diverged", "pruned at"))
    winner = Request.create(result["gin_file"]).bound_values()
    assert winner["Evaluation.best_by"] == "-regret"
    rate = winner["Adam.learning_rate"]
    assert 5e-4 < rate < 2e-3
    assert result["scores"] == pytest.approx([abs(math.log10(rate) + 3) + x for x in (0, 1)])
    for change in ("Tune.seeds = [8]", "Adam.beta_1 = 0.5"):
        with pytest.raises(ConfigError, match="holds a different search"):
            pe_agents.tune([], [*search, change], root_dir=tmp_path)


def test_a_narrow_range_is_searched_within_its_bounds():
    plan = Tune(["swarm/gym.gin"], {"SampledBackup.gamma": (0.999, 0.9999)})
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    gammas = {float(plan.suggest(study.ask())[0].split()[-1]) for _ in range(20)}
    assert len(gammas) > 15
    assert 0.999 <= min(gammas) < max(gammas) <= 0.9999


@pytest.mark.parametrize(
    ("more", "trials", "tried"), [("", 3, 3), (", 'Schedule.batch_size': (1, 5)", 99, 15)]
)
def test_no_bindings_are_tried_twice(more, trials, tried, search):
    ranges = f"Tune.ranges = {{'Adam.learning_rate': [1e-2, 1e-3, 1e-4]{more}}}"
    said = search(ranges, f"Tune.trials = {trials}")
    assert len(said) == len(dict(said)) == tried


def test_a_killed_run_is_tried_again_but_not_for_ever(search):
    def mishap(batch, bound):
        return "killed by SIGKILL" if batch == 1 or bound["Adam.learning_rate"] == 1e-2 else None

    failed = [bindings for bindings, verdict in search(mishap=mishap) if "FAILED" in verdict]
    assert failed == ["Adam.learning_rate = 0.01"]


def test_a_second_search_in_the_folder_is_refused(search, tmp_path):
    def start_another(batch, bound):
        with pytest.raises(ConfigError, match=f"{tmp_path} is in use by process {os.getpid()}"):
            search()

    assert len(search(mishap=start_another)) == 3


@pytest.mark.parametrize("place", ["checkpoint", "journal"])
def test_a_full_disk_costs_no_trial(place, search, tmp_path, monkeypatch):
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def write_half_a_line(*_):
        with (tmp_path / "study.log").open("a") as journal:
            journal.write('{"op_code":')
        raise full

    def fill_the_disk(batch, bound):
        if place == "checkpoint":
            return f"cannot write the checkpoint 000001: {full}"
        return patch.setattr(
            optuna.storages.journal.JournalFileBackend, "append_logs", write_half_a_line
        )

    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        search(mishap=fill_the_disk)
    said = search()
    assert len(said) == 3
    assert "FAILED" not in str(said)


def test_a_trial_in_stages_follows_the_schedules_of_an_unbroken_run(tmp_path, shared_programs):
    search = [f"Tune.config = {helpers.TINY_FILES}", "Tune.ranges = {'Schedule.batch_size': [4]}"]
    search += [x for x in helpers.TINY if not re.search("batch_size|optimizer", x)]
    search += ["Tune.seeds = [100]", "Tune.test_seeds = [0]", "Experiment.steps = 160"]
    pe_agents.tune([], search, root_dir=tmp_path, executor=InThisProcess())
    staged, unbroken = (
        [(float(row["epsilon"]), float(row["learning_rate"])) for row in helpers.rows(folder)]
        for folder in (tmp_path / "trial0/seed100", tmp_path / "winner/seed0")
    )
    assert staged == unbroken
    assert len(set(staged)) > 15


@pytest.mark.slow
def test_a_search_stored_by_the_release_goes_on_as_it_began(tmp_path):
    root = shutil.copytree(STORED, tmp_path / "search", symlinks=True)
    search = (STORED.with_suffix(".gin"), "Tune.trials = 3")
    with pytest.raises(ConfigError, match="add --as_stored"):  # swarm/gym.gin has changed since.
        pe_agents.tune(*search, root_dir=root)
    result = pe_agents.tune(*search, root_dir=root, executor=InThisProcess(), as_stored=True)
    *rows, last = helpers.rows(root / "trial1/seed100")
    assert rows[:4] == helpers.rows(STORED / "trial1/seed100")
    released = {"env_steps": 48, "epsilon": 0.99772, "loss": 1.002559, "eval_return": 15}
    assert {name: float(last[name]) for name in released} == pytest.approx(released, rel=1e-3)
    assert float(helpers.rows(root / "trial2/seed100")[3]["epsilon"]) == pytest.approx(0.99886)
    assert (root / "winner/seed0").resolve() == result["runs"][0]
    assert Request.create(result["gin_file"]).bound_values()["Exploration.decay_steps"] == 20_000


@pytest.mark.slow
def test_a_trial_outlives_its_worker(tmp_path):
    search = [f"Tune.config = {helpers.TINY_FILES}", "Tune.ranges = {'SGD.momentum': [0.0]}"]
    search += ["Tune.seeds = [100]", "Tune.test_seeds = [0]", "Tune.stages = 1", "Tune.trials = 1"]
    flags = helpers.flags([*search, *helpers.TINY, "Experiment.steps = 16"])
    process = helpers.start("tune", *flags, cwd=tmp_path)
    helpers.wait_until(lambda: any(tmp_path.glob("runs/tune/trial0/*/summary.json")), process)
    (worker,) = psutil.Process(process.pid).children()
    worker.send_signal(signal.SIGKILL)
    result = helpers.finish(process)
    assert (result.returncode, result.stderr) == (0, "")
