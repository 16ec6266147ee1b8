"""Runs a cluster's programs and relays its ports, as `control` asks."""

import asyncio
import json
import os
import resource
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gatehouse.cluster.relay import Relay
from gatehouse.cluster.state import CONTROL_SOCKET, State

WANTED_OPEN_FILES = 65536  # the relay holds a socket for each recent UDP client
REQUEST_SECONDS = 5


class Supervisor:
    """Its working folder is the cluster's state folder. `lock` is the open `State.alive_lock`."""

    def __init__(self, state: State, lock: int) -> None:
        self._state = state
        self._lock = lock
        self._running: dict[int, tuple[str, bool, subprocess.Popen[bytes]]] = {}
        self._died: dict[str, int] = {}
        self._relays: dict[tuple[str, int], Relay] = {}

    async def serve(self, on_ready: Callable[[], None]) -> None:
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, WANTED_OPEN_FILES), hard))
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGCHLD, self._reap)
        loop.add_signal_handler(signal.SIGTERM, os._exit, 0)  # PID 1 gets no signal that it does not handle
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(CONTROL_SOCKET)
        listener.listen()
        listener.setblocking(False)
        accepting = asyncio.create_task(self._accept(listener))
        on_ready()
        # After `git clean` or `rm -r .tools`, no command could find this cluster to stop it.
        while os.fstat(self._lock).st_nlink and not accepting.done():
            await asyncio.sleep(1)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            with connection, suppress(OSError, ValueError):  # a client that went away
                request, sockets = await asyncio.to_thread(_receive, connection)
                connection.sendall(json.dumps(await self._answer(request, sockets)).encode() + b"\n")

    async def _answer(self, request: dict[str, Any], sockets: list[socket.socket]) -> dict[str, Any]:
        match request["do"]:
            case "run":
                return self._run(request["name"], request["command"], request["finishes"])
            case "forward":
                return {"port": await self._forward((request["host"], request["port"]), sockets)}
            case _:
                self._reap()
                return {"running": [name for name, _, _ in self._running.values()], "died": self._died}

    def _run(self, name: str, command: list[str], finishes: bool) -> dict[str, Any]:
        try:
            with self._state.log(name).open("wb") as log:
                process = subprocess.Popen(command, stdout=log, stderr=log, pass_fds=[self._lock])
        except OSError as error:
            return {"error": f"cannot start {name}: {error}; delete .tools/stamps, then run `gatehouse setup`"}
        self._running[process.pid] = (name, finishes, process)
        return {}

    async def _forward(self, target: tuple[str, int], sockets: list[socket.socket]) -> int:
        if target in self._relays:
            for unused in sockets:
                unused.close()
        else:
            relay = Relay(target, *sockets)
            await relay.start()
            self._relays[target] = relay
        return self._relays[target].port

    def _reap(self) -> None:
        """Collect every dead child: as PID 1, this process also inherits containerd's shims."""
        with suppress(ChildProcessError):
            while (waited := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = waited
                if pid in self._running:
                    name, finishes, process = self._running.pop(pid)
                    process.returncode = os.waitstatus_to_exitcode(status)
                    if process.returncode or not finishes:
                        self._died[name] = process.returncode


def _receive(connection: socket.socket) -> tuple[dict[str, Any], list[socket.socket]]:
    connection.settimeout(REQUEST_SECONDS)
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 2)
    sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors]
    with connection.makefile("rb") as reader:
        return json.loads(reader.readline()), sockets
