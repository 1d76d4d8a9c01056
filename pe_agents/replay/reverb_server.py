"""A Reverb server inside this process. Unless told otherwise, only loopback can reach it."""

import contextlib
import ipaddress
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
import reverb

from pe_agents.errors import ConfigError, RunError

HOST = "127.0.0.1"


def start(
    tables: Sequence[reverb.Table],
    workspace: Path,
    saved: Path | None,
    port: int = 0,
    everywhere: bool = False,
) -> reverb.Server:
    """Serves `tables`, or those in the checkpoint `saved`. New checkpoints go to `workspace`."""
    if not everywhere and not can_keep_to_loopback():
        raise ConfigError(
            "Reverb cannot be kept to loopback here, which before Linux 5.7 needs CAP_NET_RAW: "
            "bind Experiment.replay=@RingReplay"
        )
    bypass_proxy(HOST)
    checkpointer = reverb.checkpointers.DefaultCheckpointer(
        str(workspace), fallback_checkpoint_path=saved and str(saved)
    )
    with _reserved(port) as port:
        server = reverb.Server(tables, port, checkpointer)
    try:
        if not everywhere:
            _restrict_to_loopback(port)
    except OSError as error:
        server.stop()
        raise RunError(
            f"cannot confine the Reverb server to loopback ({error}); "
            'use --gin_param="Experiment.replay=@RingReplay"'
        ) from error
    return server


def can_keep_to_loopback() -> bool:
    try:
        with socket.socket() as probe:
            _bind_to_loopback(probe)
    except OSError:
        return False
    return True


def bypass_proxy(host: str) -> None:
    """gRPC would send even loopback traffic through a cluster's `http_proxy`."""
    direct = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", ""))  # noqa: SIM112
    if host not in direct.split(","):
        os.environ["no_grpc_proxy"] = f"{direct},{host}".lstrip(",")  # noqa: SIM112


@contextlib.contextmanager
def _reserved(port: int) -> Iterator[int]:
    """Holds `port`, or for 0 any free one. gRPC would share a port with another run in silence."""
    try:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, port))
    except OSError as error:
        raise ConfigError(f"cannot listen on port {port}: {error.strerror}") from error
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind((HOST, port))
        yield holder.getsockname()[1]


def _restrict_to_loopback(port: int) -> None:
    """Reverb has no authentication, listens on every interface, and has no setting for it."""
    listeners = [c for c in _sockets_on(port) if c.status == psutil.CONN_LISTEN]
    if not listeners:
        raise OSError("its socket was not found")
    for listener in listeners:
        with socket.socket(fileno=os.dup(listener.fd)) as duplicate:
            _bind_to_loopback(duplicate)
    for peer in (c.raddr.ip for c in _sockets_on(port) if c.raddr):
        if not ipaddress.ip_address(peer.removeprefix("::ffff:")).is_loopback:
            raise OSError(f"{peer} connected while it started")


def _bind_to_loopback(own: socket.socket) -> None:
    own.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def _sockets_on(port: int) -> list:
    return [c for c in psutil.Process().net_connections("tcp") if c.laddr.port == port]
