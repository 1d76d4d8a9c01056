"""Runs that share a process, and processes that share a machine."""

import dataclasses
import os
import signal
import sys
import types

import pytest

import pe_agents
from pe_agents import sweeps
from pe_agents.config.request import Request
from pe_agents.runtime import devices, programs, signals
from pe_agents.sweeps import executors
from pe_agents.sweeps.job import Job
from pe_agents.training import program_reuse
from tests import helpers


@pytest.mark.parametrize(
    ("gin_file", "bindings"),
    [
        ("swarm/deep_sea.gin", ["ensemble_dqn.num_heads = 2"]),
        ("bandit/pe_individual.gin", ["Evaluation.episodes = 2"]),
        ("swarm/gym.gin", [*helpers.SMALL_GYM, helpers.RING, "ensemble_dqn.num_heads = 2"]),
    ],
)
def test_a_seed_on_borrowed_programs_is_the_run_that_it_is_alone(
    gin_file, bindings, tmp_path, monkeypatch
):
    def train(name, seed):
        pe_agents.train(gin_file, bindings, seed=seed, steps=80, root_dir=tmp_path / name)
        return helpers.weights(tmp_path / name), helpers.rows(tmp_path / name)

    alone = train("alone", 1)
    with program_reuse.enabled():
        assert train("first", 0) != alone
        monkeypatch.delattr(programs.Program, "_own")  # Nothing more can be traced.
        assert train("second", 1) == alone
    assert len({(tmp_path / name / "config.gin").read_text() for name in ("alone", "second")}) == 1


@pytest.mark.parametrize(
    ("binding", "imports"),
    [
        ("Experiment.environment = 'ALE/Pong-v5'", False),
        ("Gymnasium.kwargs = {'is_slippery': False}", False),
        ("Evaluation.environment = 'mine:Mine-v0'", True),
        ("Gymnasium.wrappers = ['mine.Wrapper']", True),
        ("import mine", True),
    ],
)
def test_a_users_code_is_told_from_ours(binding, imports):
    assert Request.create("swarm/gym.gin", binding).imports_modules() == imports


@dataclasses.dataclass(frozen=True)
class Probe(Job):
    """Reports the GPUs that its run would see."""

    def train(self, threads, check_signals):
        return os.environ[devices.VISIBLE_GPUS]

    def train_on(self, worker, check_signals):
        return worker.variables.get(devices.VISIBLE_GPUS)


@pytest.mark.parametrize(("visible", "seen"), [("4,6", ["4", "4", "6", "6"]), ("", [None] * 4)])
def test_local_runs_are_spread_over_the_gpus(visible, seen, monkeypatch, tmp_path):
    monkeypatch.setenv(devices.VISIBLE_GPUS, visible)
    jobs = [Probe(Request.create("swarm/gym.gin"), tmp_path)] * 4
    outcomes = sweeps.Local(4).train(jobs, lambda: None)
    assert sorted((gpu for _, gpu in outcomes), key=str) == seen


class CoreProbe(Job):
    def train_on(self, worker, check_signals):
        return list(worker.cores)


@pytest.mark.parametrize(
    ("workers", "shares"), [(1, [[2, 3, 7]]), (2, [[2, 7], [3]]), (4, [[]] * 4)]
)
def test_local_runs_split_the_cores_that_the_sweep_may_use(workers, shares, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 7})
    jobs = [CoreProbe(Request.create("swarm/gym.gin"), tmp_path)] * workers
    outcomes = sweeps.Local(workers).train(jobs, lambda: None)
    assert sorted(cores for _, cores in outcomes) == shares


def test_without_a_list_of_gpus_the_driver_is_asked(monkeypatch, tmp_path):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    tool.chmod(0o700)
    monkeypatch.delenv(devices.VISIBLE_GPUS, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert devices.gpu_ids() == ["GPU-a", "GPU-b"]


@pytest.mark.parametrize(("given", "seen"), [([], ""), ([3], "3")])
def test_a_ray_run_sees_only_the_gpus_that_it_was_given(given, seen, monkeypatch, tmp_path):
    monkeypatch.setenv(devices.VISIBLE_GPUS, "2,3")
    monkeypatch.setitem(sys.modules, "ray", types.SimpleNamespace(get_gpu_ids=lambda: given))
    job = Probe(Request.create("swarm/gym.gin"), tmp_path)
    assert executors._train_on_worker(job, 1, None) == seen


def test_a_sweeps_echo_never_aborts_a_checkpoint_however_late_it_is_handled(monkeypatch):
    monkeypatch.setenv(signals.PARENT_VARIABLE, str(os.getppid()))
    monkeypatch.setattr(signals, "_ECHO_SECONDS", -1)
    with signals.deferred() as check, pytest.raises(pe_agents.Interrupted, match="SIGINT"):
        signals._RECEIVED.append(signal.SIGINT)
        signal.raise_signal(signal.SIGTERM)
        check()
