import signal

import pandas as pd
import psutil
import pytest

from pe_agents.runs.folder import RunFolder
from tests import helpers

SWEEP = [
    "--config=Bootstrapped=swarm/gym.gin,agents/bootstrapped.gin",
    "--config=Double=swarm/gym.gin,agents/double.gin",
    "--env=CartPole-v1",
    *helpers.flags(helpers.TINY),
    "--root_dir=runs",
]
OWN_ENVIRONMENT = "--env=tests.toy_envs:Counter-v0"


def is_training(root):
    return any(helpers.rows(path.parent) for path in root.glob("runs/*/*/*/summary.json"))


def all_stop(processes):
    psutil.wait_procs(processes, timeout=60)
    return not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("executor", "seeds", "stop"),
    [("--workers=2", 2, signal.SIGKILL), ("--ray=local", 1, signal.SIGTERM)],
)
def test_an_interrupted_sweep_resumes_and_gives_a_full_report(executor, seeds, stop, tmp_path):
    sweep = [*SWEEP, executor, f"--seeds=0-{seeds - 1}", *[OWN_ENVIRONMENT] * (seeds - 1)]
    gpus = {"CUDA_VISIBLE_DEVICES": "7"} if "workers" in executor else {}
    process = helpers.start("sweep", *sweep, "--steps=1000000", cwd=tmp_path, env=gpus)
    helpers.wait_until(lambda: is_training(tmp_path), process)
    children = psutil.Process(process.pid).children(recursive=True)
    workers = [child for child in children if "launch.sweep_worker" in child.cmdline()]
    assert {worker.environ()["CUDA_VISIBLE_DEVICES"] for worker in workers} == {""}
    addresses = [
        connection.laddr.ip
        for child in children
        for connection in child.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
    ]
    assert bool(addresses) == ("ray" in executor)
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    process.send_signal(stop)
    assert helpers.finish(process).returncode in (128 + stop, -stop)
    assert all_stop(children)
    saved = [RunFolder(path.parents[1]) for path in tmp_path.glob("runs/*/*/*/checkpoints/000001")]
    assert saved

    steps = max(folder.read_summary()["env_steps"] for folder in saved) + 80
    sweep.append(f"--steps={steps}")
    helpers.run("sweep", *sweep, cwd=tmp_path)
    before = helpers.snapshot(tmp_path)
    assert "0 to train" in helpers.run("sweep", *sweep, cwd=tmp_path).stdout
    assert helpers.snapshot(tmp_path) == before

    report = helpers.run("report", "runs", "--output=report", cwd=tmp_path)
    assert all("Few seeds" in line for line in report.stderr.splitlines())
    runs = pd.read_csv(tmp_path / "report/runs.csv")
    assert runs["env_steps"].tolist() == [steps] * 2 * seeds**2
    assert set(runs["agent"]) == {"Bootstrapped", "Double"}
    assert len(list((tmp_path / "report").glob("*.png"))) == 2 + seeds


@pytest.mark.slow
def test_a_failed_run_stops_no_other(tmp_path):
    sweep = ["--config=bandit/pe_individual.gin", "--vary=Schedule.batch_size=[0, 2]", "--steps=9"]
    sweep.append("--seeds=0-1")
    result = helpers.run("sweep", *sweep, "--workers=1", status=1, cwd=tmp_path)
    assert "FAILED: Schedule.batch_size must be" in result.stdout
    assert result.stderr == "error: 2 of 4 run(s) failed\n"
    # The third run failed in the process that had trained the second, and left its log alone.
    logs = sorted(path.read_text().splitlines()[-1][:6] for path in tmp_path.rglob("*.log"))
    assert logs == ["Export", "Export", "error:", "error:"]
    assert "1 finished already" in helpers.run("sweep", *sweep, "--index=1", cwd=tmp_path).stdout
    # With another config, the folder no longer counts as finished.
    sweep += ["--gin_param=Adam.beta_1=0.5", "--index=1", "--dry_run"]
    changed = helpers.run("sweep", *sweep, cwd=tmp_path)
    assert changed.stdout.endswith("36 environment steps; 0 finished.\n")
