"""Requests to a running supervisor: one line of JSON each way over its Unix socket."""

import ipaddress
import json
import os
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatehouse.cluster.constants import LOOPBACK, NODE_IP, POD_NETWORK, SERVICE_NETWORK
from gatehouse.cluster.state import CONTROL_SOCKET, State
from gatehouse.errors import CommandError

MAX_SOCKET_PATH = 103  # sun_path holds 104 bytes on macOS and 108 on Linux, with the final NUL
ANSWER_SECONDS = 30
BIND_ATTEMPTS = 20
SHOWN_LOG_LINES = 5


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str | Path]
    finishes: bool = False  # True if exiting with 0 means success, instead of a crash


def run(state: State, *programs: Program) -> None:
    for program in programs:
        command = [str(word) for word in program.command]
        _request(state, {"do": "run", "name": program.name, "command": command, "finishes": program.finishes})


def check_programs(state: State) -> set[str]:
    """The names of the programs that run now. Raises if any has died."""
    answer = _request(state, {"do": "status"})
    deaths = []
    for name, code in answer["died"].items():
        how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
        tail = state.log(name).read_text(errors="replace").splitlines()[-SHOWN_LOG_LINES:]
        deaths.append("\n  ".join([f"{name} {how}; {state.log(name)} ends with:", *(line[:300] for line in tail)]))
    if deaths:
        raise CommandError("\n".join(deaths))
    return set(answer["running"])


def forward(state: State, host: str, port: int, *, preferred: int = 0) -> int:
    """Listen on the host, where the supervisor cannot, and hand it the sockets."""
    _check_target(host, port)
    with listeners(preferred) as sockets:
        return int(_request(state, {"do": "forward", "host": host, "port": port}, sockets)["port"])


@contextmanager
def listeners(preferred: int = 0) -> Iterator[tuple[socket.socket, socket.socket]]:
    """A TCP and a UDP socket on one port of 127.0.0.1: `preferred` if that is free."""
    for port in (preferred, *[0] * BIND_ATTEMPTS):
        with ExitStack() as stack:
            try:
                tcp = stack.enter_context(socket.create_server((LOOPBACK, port)))
                udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
                udp.bind(tcp.getsockname())
            except OSError:
                continue
            yield tcp, udp
            return
    raise CommandError(f"found no port on {LOOPBACK} that is free for both TCP and UDP")


def _check_target(host: str, port: int) -> None:
    if not 0 < port < 65536:
        raise CommandError(f"cannot forward to port {port}: a port is between 1 and 65535")
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        if any(address in ipaddress.ip_network(network) for network in (SERVICE_NETWORK, POD_NETWORK, NODE_IP)):
            return
    raise CommandError(
        f"cannot forward to {host!r}: give a Service address in {SERVICE_NETWORK}, "
        f"a pod address in {POD_NETWORK} or the node's address {NODE_IP}"
    )


def _request(state: State, request: dict[str, Any], sockets: Sequence[socket.socket] = ()) -> dict[str, Any]:
    try:
        with socket.socket(socket.AF_UNIX) as connection, _short_path(state.folder) as path:
            connection.settimeout(ANSWER_SECONDS)
            connection.connect(str(path))
            socket.send_fds(connection, [b"\0"], [each.fileno() for each in sockets])
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as reader:
                answer: dict[str, Any] = json.loads(reader.readline())
    except (FileNotFoundError, ConnectionError, TimeoutError, ValueError) as error:
        raise CommandError("the cluster's supervisor does not answer; run `gatehouse cluster up`") from error
    if "error" in answer:
        raise CommandError(answer["error"])
    return answer


@contextmanager
def _short_path(folder: Path) -> Iterator[Path]:
    if len(os.fsencode(folder / CONTROL_SOCKET)) <= MAX_SOCKET_PATH:
        yield folder / CONTROL_SOCKET
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # TMPDIR may be as deep as the folder
        link = Path(short, "state")
        link.symlink_to(folder)
        yield link / CONTROL_SOCKET
