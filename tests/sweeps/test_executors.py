"""Processes that share a machine or a cluster."""

import dataclasses
import os
import re
import signal
import subprocess
import sys
import types

import psutil
import pytest

import pe_agents
from pe_agents import sweeps
from pe_agents.config.request import Request
from pe_agents.runtime import devices
from pe_agents.sweeps import executors, needs
from pe_agents.sweeps.job import Job
from pe_agents.sweeps.needs import Needs
from tests import helpers


@dataclasses.dataclass(frozen=True)
class Probe(Job):
    """Starts no process, and reports the share of the machine that its run would have."""

    need: Needs = dataclasses.field(default_factory=Needs)

    def start(self, worker):
        pass

    def needs(self, worker, check_signals):
        return self.need

    def train_on(self, worker, check_signals):
        return worker.share


def shares(workers, *needs):
    jobs = [
        Probe(Request.create("swarm/gym.gin", name=str(index)), None, need=need)
        for index, need in enumerate(needs)
    ]
    outcomes = dict(sweeps.Local(workers).train(jobs, lambda: None))
    return [outcomes[job] for job in jobs]


@pytest.fixture
def machine(monkeypatch):
    """Three cores, 8 GB and two GPUs."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 7})
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=8e9))
    monkeypatch.setenv(devices.VISIBLE_GPUS, "4,6")


@pytest.mark.parametrize(
    ("workers", "data_bytes", "cores"),
    [
        (None, 0, {(2,), (3,), (7,)}),
        (None, 2.5e9, {(2, 7), (3,)}),
        (None, 99e9, {(2, 3, 7)}),
        (2, 99e9, {(2, 7), (3,)}),
        (4, 0, {()}),
    ],
)
def test_local_runs_split_the_cores_among_as_many_as_fit(workers, data_bytes, cores, machine):
    found = shares(workers, Needs(), Needs(), Needs(), Needs(data_bytes))
    assert {tuple(share.cores) for share in found} == cores


def test_only_the_runs_that_use_a_gpu_see_one(machine):
    assert sorted(x.gpus for x in shares(4, *[Needs(gpu=True)] * 4)) == ["4", "4", "6", "6"]
    assert [x.gpus for x in shares(1, Needs(), Needs(gpu=True), Needs())] == ["", "4", ""]


@pytest.mark.parametrize(
    ("bindings", "gigabytes", "gpu"),
    [
        ([], 0, False),
        (["Experiment.device = 'GPU'"], 0, True),
        (["Experiment.environment = 'ALE/Pong-v5'"], 7.3, True),  # A frame has 84 × 84 bytes.
        (["Experiment.environment = 'ALE/Pong-v5'", "Experiment.device = 'cpu'"], 7.3, False),
    ],
)
def test_what_a_run_needs(bindings, gigabytes, gpu):
    large = ["Experiment.replay_capacity = 1_000_000", "Schedule.batch_size = 32"]
    need = needs.measure(Request.create(helpers.TINY_FILES, [*helpers.TINY, *large, *bindings]))
    assert (need.data_bytes / 1e9, need.gpu) == (pytest.approx(gigabytes, abs=0.1), gpu)


@pytest.mark.slow
def test_a_sweep_of_large_runs_trains_one_at_a_time(machine, monkeypatch, tmp_path):
    used = set()
    monkeypatch.setattr(Job, "train_on", lambda _, worker, __: used.add(worker))
    large = ["Sweep.configs = {'a': ['swarm/atari_cpu.gin']}", "Sweep.seeds = [0, 1]"]
    pe_agents.sweep([], [*large, "Experiment.replay_capacity = 800_000"], root_dir=tmp_path)
    assert len(used) == 1


def test_without_a_list_of_gpus_the_driver_is_asked(monkeypatch, tmp_path):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    tool.chmod(0o700)
    monkeypatch.delenv(devices.VISIBLE_GPUS, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert devices.gpu_ids() == ["GPU-a", "GPU-b"]


@pytest.mark.parametrize(("given", "seen"), [([], ""), ([3], "3")])
def test_a_ray_run_sees_only_the_gpus_that_it_was_given(given, seen, machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", types.SimpleNamespace(get_gpu_ids=lambda: given))
    job = Probe(Request.create("swarm/gym.gin"), None)
    assert executors._train_on_worker(job, 1, None).gpus == seen


def test_a_ray_that_would_let_other_users_in_is_refused(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ray", types.SimpleNamespace(__version__="2.58.0"))
    sweep = "Sweep.configs = {'a': ['swarm/gym.gin']}"
    with pytest.raises(pe_agents.ConfigError, match=r"install 2\.59 or later"):
        pe_agents.sweep([], sweep, root_dir=tmp_path, executor=sweeps.Ray())


@pytest.mark.parametrize(
    ("sent", "events"),
    [(signal.SIGTERM, ["checkpoint"]), (signal.SIGUSR1, ["checkpoint", "requeue"])],
)
def test_the_manuals_slurm_script_ends_only_after_the_checkpoint(sent, events, tmp_path):
    page = (helpers.ROOT / "docs/guides/sweeps.md").read_text()
    commands = {
        "job": re.search(r"#!/bin/bash\n#SBATCH.*?(?=```)", page, re.DOTALL)[0],
        "scontrol": "#!/bin/sh\necho $1 >> events\n",
        "python": "#!/bin/sh\ntrap 'sleep 0.2; echo checkpoint >> events; exit' TERM\n"
        ": > events\nfor _ in $(seq 100); do sleep 0.1; done\n",
    }
    for name, text in commands.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o700)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    job = subprocess.Popen(tmp_path / "job", cwd=tmp_path, env={"PATH": path})
    helpers.wait_until((tmp_path / "events").exists, job)
    job.send_signal(sent)
    job.wait()  # Slurm then kills whatever is left.
    assert (tmp_path / "events").read_text().split() == events


@pytest.mark.parametrize(("command", "flag"), [("train", "gin_file"), ("sweep", "config")])
def test_a_users_own_networks_module_is_named(command, flag, tmp_path):
    (tmp_path / "networks.py").touch()
    result = helpers.run(command, f"--{flag}=swarm/gym.gin", cwd=tmp_path, status=2)
    message = f"{tmp_path / 'networks.py'} hides pe-agents' package `networks`: rename it"
    assert result.stderr == f"error: {message}\n"
