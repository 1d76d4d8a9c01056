"""Real processes, stopped by real signals."""

import json
import os
import resource
import signal
import time

import psutil
import pytest

import pe_agents
from pe_agents.config.request import Request
from pe_agents.runs.folder import RunFolder
from pe_agents.training import checkpoints, session
from tests import helpers


def checkpointed_steps(folder):
    saved = RunFolder(folder).complete_checkpoints()
    return json.loads((saved[-1] / "progress.json").read_text())["progress"]["env_steps"]


def is_writing_a_checkpoint(folder):
    return any((folder / "checkpoints").glob("0?????.partial"))


def kill_in_mid_checkpoint(process, folder, after_steps):
    while True:
        helpers.wait_until(lambda: logged_steps(folder) > after_steps, process)
        helpers.wait_until(lambda: is_writing_a_checkpoint(folder), process)
        process.send_signal(signal.SIGSTOP)
        if is_writing_a_checkpoint(folder) and RunFolder(folder).complete_checkpoints():
            break
        process.send_signal(signal.SIGCONT)
    process.kill()
    assert helpers.finish(process).returncode == -signal.SIGKILL


def logged_steps(folder):
    rows = helpers.rows(folder)
    return int(rows[-1]["env_steps"] or 0) if rows else 0


@pytest.mark.slow
@pytest.mark.usefixtures("shared_programs")
def test_a_bandit_run_stopped_five_times_ends_like_an_unbroken_one(tmp_path):
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    config = ("bandit/pe_pooling.gin", ["Evaluation.every_steps = 10_000"])
    arguments = [f"--gin_file={config[0]}", *helpers.flags(config[1]), "--steps=200000"]

    def start(seconds_between_checkpoints, steps_to_wait_for, **options):
        timer = f"--gin_param=Checkpoints.every_seconds={seconds_between_checkpoints}"
        process = helpers.start("train", *arguments, timer, f"--root_dir={broken}", **options)
        helpers.wait_until(lambda: logged_steps(broken) >= steps_to_wait_for, process)
        return process

    process = start(1000, 10_000)
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(pe_agents.ConfigError, match=f"in use by process {process.pid} on"):
        pe_agents.train(*config, root_dir=broken)
    process.terminate()
    process.send_signal(signal.SIGCONT)
    assert helpers.finish(process).returncode == 128 + signal.SIGTERM
    assert checkpointed_steps(broken) >= logged_steps(broken) >= 10_000

    process = start(1000, logged_steps(broken) + 10_000)
    process.kill()  # Its logs are now ahead of the checkpoint.
    helpers.finish(process)
    assert checkpointed_steps(broken) < logged_steps(broken)

    kill_in_mid_checkpoint(start(0, 0), broken, logged_steps(broken))

    process = start(1000, logged_steps(broken) + 10_000)
    process.send_signal(signal.SIGINT)
    result = helpers.finish(process)
    assert result.returncode == 128 + signal.SIGINT
    assert result.stderr.endswith("the same command resumes\n")

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    before = checkpointed_steps(broken)
    result = helpers.finish(start(0, 0, preexec_fn=fill_the_disk))
    assert (result.returncode, checkpointed_steps(broken)) == (1, before)
    assert "File too large" in result.stderr
    assert "Traceback" not in result.stderr

    for folder in (broken, unbroken):
        pe_agents.train(*config, steps=200_000, root_dir=folder)
    assert helpers.weights(broken) == helpers.weights(unbroken)
    assert helpers.rows(broken) == helpers.rows(unbroken)
    assert helpers.rows(broken, "episodes.csv") == helpers.rows(unbroken, "episodes.csv")
    assert helpers.scalars(broken)["eval/return"] == list(range(0, 200_001, 10_000))
    assert not list(broken.rglob("*.partial"))


@pytest.mark.slow
@pytest.mark.usefixtures("shared_programs")
def test_q_lambda_on_the_bandit_killed_and_resumed_ends_like_an_unbroken_run(tmp_path):
    bindings = [
        "Experiment.environment = @BernoulliBandit",
        "BernoulliBandit.horizon = 50",
        "Experiment.network = @individual_network",
        "individual_network.layer_norm = True",
        "Experiment.steps = 200_000",
        "Logging.every_steps = 3_000",  # So that checkpoints fall within rollouts.
    ]
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    flags = helpers.flags([*bindings, "Checkpoints.every_seconds = 0"])
    process = helpers.start("train", "--gin_file=q_lambda/gym.gin", *flags, f"--root_dir={broken}")
    kill_in_mid_checkpoint(process, broken, after_steps=5_000)
    assert 0 < checkpointed_steps(broken) < 200_000

    for folder in (broken, unbroken):
        summary = pe_agents.train("q_lambda/gym.gin", bindings, root_dir=folder)
    assert helpers.weights(broken) == helpers.weights(unbroken)
    assert helpers.rows(broken) == helpers.rows(unbroken)
    assert summary["eval_regret"] < 15  # Random play has 20.


@pytest.mark.slow
@helpers.needs_reverb
def test_an_atari_run_killed_in_mid_checkpoint_resumes_with_its_replay(tmp_path):
    bindings = [
        *helpers.SMALL_ATARI,
        "multi_head_network.head_units = [32]",
        "Logging.every_steps = 20",
        "Checkpoints.every_seconds = 0",
    ]
    arguments = ["--gin_file=swarm/atari.gin", *helpers.flags(bindings), f"--root_dir={tmp_path}"]
    kill_in_mid_checkpoint(helpers.start("train", *arguments), tmp_path, after_steps=80)
    steps = checkpointed_steps(tmp_path)
    assert 80 <= steps < logged_steps(tmp_path)

    with session.prepared(Request.create("swarm/atari.gin", bindings)) as trainer:
        progress, _ = checkpoints.start(RunFolder(tmp_path), trainer)
        agent = trainer.algorithm.agent
        assert trainer.replay.size() == progress.env_steps == steps
        assert agent.optimizer.iterations == progress.updates == (steps - 40) // 4
        assert all(slot.numpy().any() for slot in agent.optimizer.variables)
        assert agent.collect_policy.epsilon().numpy() == pytest.approx(1 - 0.99 * steps / 200_000)

    summary = pe_agents.train("swarm/atari.gin", bindings, steps=steps + 40, root_dir=tmp_path)
    assert summary["updates"] == steps // 4
    logged = [int(row["env_steps"]) for row in helpers.rows(tmp_path)]
    assert logged == list(range(0, steps + 41, 20))


def start_tiny(folder, *bindings, steps=10**9, **options):
    files = [f"--gin_file={name}" for name in helpers.TINY_FILES]
    flags = helpers.flags([*helpers.TINY, *bindings])
    return helpers.start(
        "train", *files, *flags, f"--steps={steps}", f"--root_dir={folder}", **options
    )


def test_a_lost_terminal_costs_no_work_and_spares_an_environments_workers(tmp_path):
    def without_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    options = {"start_new_session": True, "preexec_fn": without_nohup}
    process = start_tiny(tmp_path, "Gymnasium.asynchronous = True", **options)
    process.stdout.close()
    process.stderr.close()
    helpers.wait_until(lambda: logged_steps(tmp_path) >= 80, process)
    os.killpg(process.pid, signal.SIGHUP)
    assert process.wait(100) == 128 + signal.SIGHUP
    assert checkpointed_steps(tmp_path) >= 80


def test_a_second_signal_ends_a_hung_run_and_its_workers(tmp_path):
    kwargs = {"what": "hang", "note": str(tmp_path / "hung")}
    bindings = [
        "Experiment.environment = 'tests.toy_envs:Mishap-v0'",
        f"Gymnasium.kwargs = {kwargs}",
    ]
    process = start_tiny(tmp_path / "run", *bindings, "Gymnasium.asynchronous = True")
    helpers.wait_until((tmp_path / "hung").exists, process)
    workers = psutil.Process(process.pid).children()
    try:
        process.terminate()
        time.sleep(2.5)  # Sooner, it would be taken for the first one's echo.
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
        assert len(workers) == 4
        assert not any(worker.is_running() for worker in workers)
    finally:
        for leftover in [process, *filter(psutil.Process.is_running, workers)]:
            leftover.kill()


def test_a_finished_run_that_is_killed_while_it_trains_further_is_still_finished(tmp_path):
    helpers.tiny(tmp_path, steps=15)
    before = helpers.weights(tmp_path), helpers.rows(tmp_path)
    process = start_tiny(tmp_path)
    helpers.wait_until(lambda: logged_steps(tmp_path) > 16, process)
    process.kill()
    helpers.finish(process)
    assert helpers.tiny(tmp_path, steps=15)["finished"]
    assert (helpers.weights(tmp_path), helpers.rows(tmp_path)) == before


def test_a_sweeps_run_that_exits_with_0_before_its_end_has_failed(tmp_path):
    bindings = [*helpers.TINY, "Gymnasium.kwargs = {'what': 'vanish'}"]
    bindings += [f"Sweep.configs = {{'A': {helpers.TINY_FILES}}}"]
    bindings += ["Sweep.envs = ['tests.toy_envs:Mishap-v0']"]
    outcomes = pe_agents.sweep((), bindings, root_dir=tmp_path)
    assert list(outcomes.values()) == ["it exited before its last step"]
