import contextlib
import os
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep

from pe_agents import RunError, envs
from pe_agents.replay import Layout, ReverbReplay, reverb_replay
from tests.helpers import needs_reverb
from tests.replay.test_contract import BY_ROOTS, HEAD_MASK, fill

pytestmark = needs_reverb


@pytest.fixture
def env():
    return envs.make("Counter-v0")


@pytest.fixture
def replay(env):
    spec = env.time_step_spec().observation
    layout = Layout(spec, 100, batch_size=4, info_spec=HEAD_MASK, prioritization=BY_ROOTS)
    with contextlib.closing(ReverbReplay(layout)) as replay:
        yield replay


@pytest.mark.parametrize(("everywhere", "device"), [(False, b"lo\0"), (True, b"")])
def test_a_server_for_actors_keeps_to_loopback_unless_told_and_leaves_nothing_behind(
    replay, everywhere, device, tmp_path
):
    def listeners():
        sockets = psutil.Process().net_connections("tcp")
        return [c for c in sockets if c.status == psutil.CONN_LISTEN and c.laddr.port == port]

    replay.serve(everywhere=everywhere)
    replay.open(tmp_path / "workspace")
    port = replay.server.port
    assert listeners()
    for listener in listeners():
        with socket.socket(fileno=os.dup(listener.fd)) as duplicate:
            assert duplicate.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == device
    replay.close()
    assert not listeners()
    assert not list(tmp_path.iterdir())


def test_a_server_that_cannot_be_kept_to_loopback_is_refused(replay, tmp_path, monkeypatch):
    def as_before_linux_5_7(own, level, option, value, setsockopt=socket.socket.setsockopt):
        if option == socket.SO_BINDTODEVICE:
            raise PermissionError
        setsockopt(own, level, option, value)

    monkeypatch.setattr(socket.socket, "setsockopt", as_before_linux_5_7)
    replay.serve()
    with pytest.raises(RunError, match="CAP_NET_RAW"):
        replay.open(tmp_path / "workspace")


def admits_another_process(port):
    connect = "import socket, sys; socket.create_connection(('127.0.0.1', int(sys.argv[1])), 10)"
    result = subprocess.run([sys.executable, "-Sc", connect, str(port)], capture_output=True)
    assert result.returncode == 0 or b"ConnectionRefusedError" in result.stderr
    return result.returncode == 0


def test_without_actors_no_other_process_can_connect(replay, env, tmp_path):
    for saved, size in [(None, 20), (tmp_path / "at20", 40)]:
        with contextlib.closing(ReverbReplay(replay.layout)) as own:
            own.open(tmp_path / "workspace", saved)
            assert not admits_another_process(own.server.port)
            fill(own, env, 20)
            own.update_priorities(own.sample_with_keys().keys, [2.0] * 4)
            own.save(tmp_path / f"at{size}")
            assert own.size() == size
            assert not admits_another_process(own.server.port)
    replay.serve()
    replay.open(tmp_path / "workspace")
    assert admits_another_process(replay.server.port)


def test_a_connection_that_slipped_in_at_the_start_stops_the_run(replay, tmp_path, monkeypatch):
    connect, visitors = replay.connect, []
    stay = "import socket, sys; s = socket.create_connection(('127.0.0.1', int(sys.argv[1])))"
    stay += "; s.recv(1); print(flush=True); sys.stdin.read()"

    def connect_after_a_visitor(address):
        command = [sys.executable, "-Sc", stay, str(replay.server.port)]
        visitors.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        visitors[0].stdout.readline()
        connect(address)

    monkeypatch.setattr(replay, "connect", connect_after_a_visitor)
    try:
        with pytest.raises(RunError, match="connected to the replay while it started"):
            replay.open(tmp_path / "workspace")
    finally:
        visitors[0].communicate()


@pytest.mark.parametrize("use", ["add", "sample", "prioritize"])
def test_a_dead_server_is_an_error_and_not_a_hang(replay, env, use, tmp_path, monkeypatch):
    monkeypatch.setattr(reverb_replay, "TIMEOUT_SECONDS", 2)
    replay.open(tmp_path)
    fill(replay, env, 20)
    keys = replay.sample_with_keys().keys
    replay.server.stop()
    with pytest.raises(RunError, match="Reverb server does not answer"):
        for _ in range(100):
            {
                "add": lambda: fill(replay, env, 10),
                "sample": replay.sample,
                "prioritize": lambda: replay.update_priorities(keys, [1.0] * 4),
            }[use]()


def test_an_incomplete_checkpoint_is_refused(replay, tmp_path):
    with pytest.raises(RunError, match="not a complete Reverb checkpoint"):
        replay.open(tmp_path / "workspace", saved=tmp_path)


def test_batches_that_are_read_in_bulk_are_as_independent_as_any(tmp_path):
    envs_, ticks, size = 4, 200, 100
    layout = Layout(tf.TensorSpec([2]), envs_ * ticks, size, envs_, n_step=2, gamma=1)
    with contextlib.closing(ReverbReplay(layout)) as replay:
        replay.open(tmp_path)
        ones, index = np.ones(envs_, np.float32), np.arange(envs_)

        def at(tick):
            observation = np.float32([tick * ones, index]).T
            return TimeStep(np.full(envs_, min(tick, 1), np.int32), ones, ones, observation)

        for tick in range(ticks):
            replay.add(at(tick), PolicyStep(index), at(tick + 1))
        assert list(pytest.importorskip("reverb").Client(replay.address).server_info()) == ["ticks"]
        batches = [tf.nest.map_structure(np.asarray, replay.sample()) for _ in range(80)]
    for before, step, after in batches:
        tick, env = before.observation.T
        np.testing.assert_array_equal(after.observation.T, [np.minimum(tick + 2, ticks), env])
        np.testing.assert_array_equal(step.action, env)
        # Independent draws would meet 79 ticks on average, and whole items at most 25.
        assert len(set(tick)) > 60
    drawn = np.concatenate([before.observation for before, *_ in batches])
    assert len(np.unique(drawn, axis=0)) > 0.98 * envs_ * ticks


def test_what_an_earlier_learner_left_for_its_actors_is_not_restored(replay, env, tmp_path):
    def table():
        return pytest.importorskip("reverb").Table.queue("reports", 10)

    replay.serve(tables=[table()])
    replay.open(tmp_path / "workspace")
    fill(replay, env, 5)
    replay.server.localhost_client().insert([1], {"reports": 1.0})
    replay.save(tmp_path / "saved")
    replay.close()
    replay.serve(tables=[table()])
    replay.open(tmp_path / "workspace", tmp_path / "saved")
    assert replay.size() == 5
    assert replay.server.localhost_client().server_info()["reports"].current_size == 0
