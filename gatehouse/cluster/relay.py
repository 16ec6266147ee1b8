"""Carries TCP and UDP from sockets on the host to an address in the cluster's network namespace."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

Address = tuple[str, int]

MAX_DATAGRAM = 65535
RECEIVE_BUFFER = 4 << 20  # for a burst that arrives while the machine is busy; the kernel may grant less
UDP_IDLE_SECONDS = 10
MAX_UDP_CLIENTS = 2048  # resolvers use a new port for each query, and each costs a file descriptor here


@dataclass
class _Flow:
    upstream: socket.socket
    expiry: asyncio.TimerHandle


class Relay:
    def __init__(self, target: Address, tcp: socket.socket, udp: socket.socket) -> None:
        self.port: int = tcp.getsockname()[1]
        self._target = target
        self._tcp = tcp
        self._udp = udp
        self._flows: dict[Address, _Flow] = {}  # least recently used first
        self._loop = asyncio.get_running_loop()

    async def start(self) -> None:
        self._udp.setblocking(False)
        with suppress(OSError):
            self._udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
        self._loop.add_reader(self._udp, self._from_client)
        self._server = await self._loop.create_server(
            lambda: _Client(self._target), sock=self._tcp, backlog=socket.SOMAXCONN
        )

    def _from_client(self) -> None:
        with suppress(OSError):  # nothing more to read, or the cluster refuses; UDP reports neither
            datagram, client = self._udp.recvfrom(MAX_DATAGRAM)
            upstream = self._upstream(client)
            upstream.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)  # or an earlier refusal would fail this send
            upstream.send(datagram)

    def _from_cluster(self, client: Address) -> None:
        with suppress(OSError):
            self._udp.sendto(self._upstream(client).recv(MAX_DATAGRAM), client)

    def _upstream(self, client: Address) -> socket.socket:
        """The client's own socket in the cluster, so that replies find their way back. Counts as activity."""
        if flow := self._flows.pop(client, None):
            flow.expiry.cancel()
            upstream = flow.upstream
        else:
            if len(self._flows) >= MAX_UDP_CLIENTS:
                self._expire(next(iter(self._flows)))
            upstream = socket.socket(type=socket.SOCK_DGRAM)
            upstream.setblocking(False)
            upstream.connect(self._target)
            self._loop.add_reader(upstream, self._from_cluster, client)
        self._flows[client] = _Flow(upstream, self._loop.call_later(UDP_IDLE_SECONDS, self._expire, client))
        return upstream

    def _expire(self, client: Address) -> None:
        flow = self._flows.pop(client)
        flow.expiry.cancel()
        self._loop.remove_reader(flow.upstream)
        flow.upstream.close()


class _End(asyncio.BufferedProtocol):
    """One of the two connections of a relayed one. It takes far less processor time than a pair of streams."""

    _buffer = memoryview(bytearray(1 << 18))  # all share it, as each read is passed on before the next

    def __init__(self, other: "_End | None" = None) -> None:
        self.other = other or self
        self.finished = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.other.transport.write(bytes(self._buffer[:nbytes]))

    def eof_received(self) -> bool:
        """The other direction stays open until it ends too."""
        self.finished = True
        try:
            self.other.transport.write_eof()
        except OSError:
            return False
        return not self.other.finished

    def connection_lost(self, exc: Exception | None) -> None:
        self.other.transport.close()

    def pause_writing(self) -> None:
        self.other.transport.pause_reading()

    def resume_writing(self) -> None:
        if not self.other.finished:
            self.other.transport.resume_reading()


class _Client(_End):
    def __init__(self, target: Address) -> None:
        super().__init__()
        self._target = target

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._connecting = asyncio.create_task(self._connect())

    async def _connect(self) -> None:
        self.transport.pause_reading()  # still before the first read; Python 3.11.3 ignores it in connection_made
        try:
            await asyncio.get_running_loop().create_connection(self._upstream, *self._target)
        except OSError:
            self.transport.close()
        else:
            self.transport.resume_reading()

    def _upstream(self) -> _End:
        self.other = _End(self)
        return self.other
