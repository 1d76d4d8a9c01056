"""A Reverb server inside this process, on a free port that only loopback can reach."""

import contextlib
import ipaddress
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
import reverb

from pe_agents.errors import RunError

HOST = "127.0.0.1"


def start(tables: Sequence[reverb.Table], workspace: Path, saved: Path | None) -> reverb.Server:
    """Serves `tables`, or those in the checkpoint `saved`. New checkpoints go to `workspace`."""
    _bypass_proxy()
    checkpointer = reverb.checkpointers.DefaultCheckpointer(
        str(workspace), fallback_checkpoint_path=saved and str(saved)
    )
    with _reserved_port() as port:
        server = reverb.Server(tables, port, checkpointer)
    try:
        _restrict_to_loopback(port)
    except OSError as error:
        server.stop()
        raise RunError(
            f"cannot confine the Reverb server to loopback ({error}); "
            'use --gin_param="Experiment.replay=@RingReplay"'
        ) from error
    return server


def _bypass_proxy() -> None:
    """gRPC would send even loopback traffic through a cluster's `http_proxy`."""
    direct = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", ""))  # noqa: SIM112
    if HOST not in direct.split(","):
        os.environ["no_grpc_proxy"] = f"{direct},{HOST}".lstrip(",")  # noqa: SIM112


@contextlib.contextmanager
def _reserved_port() -> Iterator[int]:
    """Holds a free port: gRPC shares ports in silence, so two runs must never pick one."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind((HOST, 0))
        yield holder.getsockname()[1]


def _restrict_to_loopback(port: int) -> None:
    """Reverb has no authentication, listens on every interface, and has no setting for it."""
    listeners = [c for c in _sockets_on(port) if c.status == psutil.CONN_LISTEN]
    if not listeners:
        raise OSError("its socket was not found")
    for listener in listeners:
        with socket.socket(fileno=os.dup(listener.fd)) as duplicate:
            duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    for peer in (c.raddr.ip for c in _sockets_on(port) if c.raddr):
        if not ipaddress.ip_address(peer.removeprefix("::ffff:")).is_loopback:
            raise OSError(f"{peer} connected while it started")


def _sockets_on(port: int) -> list:
    return [c for c in psutil.Process().net_connections("tcp") if c.laddr.port == port]
