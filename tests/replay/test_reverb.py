import contextlib
import os
import socket

import psutil
import pytest

from pe_agents import RunError, envs
from pe_agents.replay import Layout, ReverbReplay, reverb_replay
from tests.replay.test_contract import BY_ROOTS, fill, needs_reverb

pytestmark = needs_reverb


@pytest.fixture
def env():
    return envs.make("Counter-v0")


@pytest.fixture
def replay(env):
    spec = env.time_step_spec().observation
    layout = Layout(spec, 100, batch_size=4, num_heads=2, prioritization=BY_ROOTS)
    with contextlib.closing(ReverbReplay(layout)) as replay:
        yield replay


@pytest.mark.parametrize(("everywhere", "device"), [(False, b"lo\0"), (True, b"")])
def test_the_server_keeps_to_loopback_unless_told_and_leaves_nothing_behind(
    replay, everywhere, device, tmp_path
):
    def listeners():
        sockets = psutil.Process().net_connections("tcp")
        return [c for c in sockets if c.status == psutil.CONN_LISTEN and c.laddr.port == port]

    if everywhere:
        replay.serve(everywhere=True)
    replay.open(tmp_path / "workspace")
    port = replay.server.port
    assert listeners()
    for listener in listeners():
        with socket.socket(fileno=os.dup(listener.fd)) as duplicate:
            assert duplicate.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == device
    replay.close()
    assert not listeners()
    assert not list(tmp_path.iterdir())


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
