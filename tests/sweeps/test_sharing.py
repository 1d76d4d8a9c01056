"""Runs that share a process."""

import os
import signal

import pytest

import pe_agents
from pe_agents.config.request import Request
from pe_agents.runtime import programs, signals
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


def test_a_sweeps_echo_never_aborts_a_checkpoint_however_late_it_is_handled(monkeypatch):
    monkeypatch.setenv(signals.PARENT_VARIABLE, str(os.getppid()))
    monkeypatch.setattr(signals, "_ECHO_SECONDS", -1)
    with signals.deferred() as check, pytest.raises(pe_agents.Interrupted, match="SIGINT"):
        signals._RECEIVED.append(signal.SIGINT)
        signal.raise_signal(signal.SIGTERM)
        check()
