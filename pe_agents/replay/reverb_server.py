"""A Reverb server inside this process, and who may connect to it.

Reverb has no authentication, listens on every interface, and has no setting for either.
"""

import contextlib
import ipaddress
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil
import reverb
import tensorflow as tf

from pe_agents.errors import ConfigError, RunError

HOST = "127.0.0.1"


@contextlib.contextmanager
def running(
    tables: Sequence[reverb.Table], workspace: Path, saved: Path | None, port: int
) -> Iterator[reverb.Server]:
    """Serves `tables`, or those in the checkpoint `saved`. New checkpoints go to `workspace`."""
    bypass_proxy(HOST)
    checkpointer = reverb.checkpointers.DefaultCheckpointer(
        str(workspace), fallback_checkpoint_path=saved and str(saved)
    )
    with _reserved(port) as port:
        server = reverb.Server(tables, port, checkpointer)
    try:
        yield server
    finally:
        server.stop()


@contextlib.contextmanager
def private(port: int, table: str) -> Iterator[None]:
    """Stops listening, once this process's own `reverb.Client` has connected.

    Later clients here share its connection, which Reverb's gRPC (1.40) keeps however long it idles.
    """
    # Reverb's TensorFlow ops have their own copy of gRPC, and so need a connection too.
    with tf.device("CPU:0"):
        for_ops = reverb.TFClient(f"{HOST}:{port}")
        for_ops.update_priorities(table, tf.zeros([0], tf.uint64), tf.zeros([0], tf.float64))
    try:
        with socket.socket() as deaf:
            for listener in _listeners(port):
                os.dup2(deaf.fileno(), listener, inheritable=False)  # gRPC closes it at the end.
        own = {_plain(x.laddr) for x in _sockets()}
        _require_peers(port, own.__contains__)
        yield
    finally:
        tf.raw_ops.DestroyResourceOp(resource=for_ops._handle)


def keep_to_loopback(port: int) -> None:
    for listener in _listeners(port):
        with socket.socket(fileno=os.dup(listener)) as duplicate:
            try:
                duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            except OSError as error:
                raise RunError(
                    f"cannot keep port {port} to this machine ({error.strerror}): "
                    "before Linux 5.7 that needs CAP_NET_RAW"
                ) from error
    _require_peers(port, lambda peer: ipaddress.ip_address(peer[0]).is_loopback)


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


def _listeners(port: int) -> list[int]:
    found = [x.fd for x in _sockets() if x.laddr.port == port and x.status == psutil.CONN_LISTEN]
    if not found:
        raise RunError("cannot find the Reverb server's socket, and so cannot shut others out")
    return found


def _require_peers(port: int, is_welcome: Callable[[tuple[str, int]], bool]) -> None:
    for peer in (_plain(x.raddr) for x in _sockets() if x.laddr.port == port and x.raddr):
        if not is_welcome(peer):
            raise RunError(f"a stranger at {peer[0]} connected to the replay while it started")


def _sockets() -> list:
    return psutil.Process().net_connections("tcp")


def _plain(address: tuple[str, int]) -> tuple[str, int]:
    """The server sees an IPv4 address in its IPv6 form."""
    return address[0].removeprefix("::ffff:"), address[1]
