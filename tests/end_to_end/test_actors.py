"""A learner and its actors, each in a process of its own."""

import json

import pytest

import pe_agents
from pe_agents.config.request import Request
from pe_agents.runs.folder import RunFolder
from pe_agents.training import checkpoints, session
from tests import helpers

pytestmark = helpers.needs_reverb
BINDINGS = ["Evaluation.episodes = 8", "Evaluation.every_steps = 2_000"]
CONFIG = ["--gin_file=swarm/gym.gin", *helpers.flags(BINDINGS)]


@pytest.fixture
def port():
    return helpers.free_port()


@pytest.fixture
def start(port, tmp_path):
    """Starts the learner or an actor, and kills it after the test."""
    processes = []

    def start(command, *flags):
        own = {
            "train": [f"--port={port}", f"--root_dir={tmp_path}"],
            "actor": [f"--server=127.0.0.1:{port}", "--wait_seconds=300"],
        }
        processes.append(helpers.start(command, *CONFIG, *own[command], *flags))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def begins_to_play(actor):
    return any(line.startswith("Playing") for line in actor.stdout)


def highest(folder, column):
    return max((float(row[column] or 0) for row in helpers.rows(folder)), default=0)


@pytest.mark.slow
def test_cartpole_is_learned_while_actors_and_the_learner_come_and_go(start, port, tmp_path):
    learner = start("train", "--steps=1000000")
    first, second = start("actor"), start("actor")
    assert all(map(begins_to_play, (first, second)))
    helpers.wait_until(lambda: highest(tmp_path, "env_steps") >= 2_000, learner)
    first.kill()
    restarted = start("actor")
    assert begins_to_play(restarted)
    second.kill()
    goal = highest(tmp_path, "env_steps") + 2_000
    helpers.wait_until(lambda: highest(tmp_path, "env_steps") >= goal, learner)
    # Random play lasts about 22 steps, so the actors have the learner's weights and its ε.
    helpers.wait_until(lambda: highest(tmp_path, "train_return") > 100, learner)

    server = f"127.0.0.1:{port}"
    with pytest.raises(pe_agents.ConfigError, match=r"Evaluation\.episodes is 8 .* and 16 here"):
        pe_agents.act("swarm/gym.gin", server=server)
    with pytest.raises(pe_agents.ConfigError, match=f"cannot listen on port {port}"):
        pe_agents.train("swarm/gym.gin", port=port, root_dir=tmp_path / "rival")

    learner.terminate()
    assert helpers.finish(learner).returncode == 143
    stopped_at = json.loads((tmp_path / "summary.json").read_text())["env_steps"]
    learner = start("train", f"--steps={stopped_at + 2_000}")
    # The old actor ends, whether it first runs out of patience or meets the new learner.
    result = helpers.finish(restarted)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: the learner at {server} is gone")
    assert pe_agents.act("swarm/gym.gin", BINDINGS, server=server, wait_seconds=300) > 500
    assert f"Resuming from step {stopped_at:,}" in helpers.finish(learner).stdout
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["finished"]
    assert summary["updates"] == (stopped_at + 2_000 - 1_000) // 8


def test_actors_give_new_steps_the_learners_highest_priority(port, tmp_path):
    files = ["swarm/gym.gin", "agents/prioritized.gin"]
    bindings = [*helpers.SMALL_GYM, "Schedule.push_every_steps = 40"]
    flags = [*(f"--gin_file={name}" for name in files), *helpers.flags(bindings)]
    learner = helpers.start(
        "train", *flags, f"--port={port}", f"--root_dir={tmp_path}", "--steps=600"
    )
    pe_agents.act(files, bindings, server=f"127.0.0.1:{port}", wait_seconds=300)
    assert helpers.finish(learner).returncode == 0

    with session.prepared(Request.create(files, bindings, port=port)) as trainer:
        checkpoints.start(RunFolder(tmp_path), trainer)
        highest_priority = float(trainer.replay.max_priority.numpy())
        client = trainer.replay.server.localhost_client()
        drawn = [item.info for item in client.sample("replay", 500, emit_timesteps=False)]
    assert highest_priority > 2
    assert max(info.priority for info in drawn if info.times_sampled == 1) > 2


def test_what_cannot_work_is_refused(port, tmp_path):
    with pytest.raises(pe_agents.RunError, match="no learner answers"):
        pe_agents.act("swarm/gym.gin", server=f"127.0.0.1:{port}", wait_seconds=0)
    with pytest.raises(pe_agents.ConfigError, match="host:port"):
        pe_agents.act("swarm/gym.gin", server="localhost")
    for gin_file, bindings, options, cause in [
        ("swarm/gym.gin", [], {"listen_everywhere": True}, "needs a port"),
        ("swarm/gym.gin", [helpers.RING], {"port": port}, "ReverbReplay"),
        ("bandit/vanilla.gin", [], {"port": port}, "without actors"),
    ]:
        with pytest.raises(pe_agents.ConfigError, match=cause):
            pe_agents.train(gin_file, bindings, root_dir=tmp_path, **options)
