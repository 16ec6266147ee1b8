"""Carries TCP and UDP from sockets on the host to an address in the cluster's network namespace."""

import asyncio
import socket
from contextlib import closing, suppress
from dataclasses import dataclass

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
        self._server = await asyncio.start_server(self._connect, sock=self._tcp, backlog=socket.SOMAXCONN)

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            upstream_reader, upstream_writer = await asyncio.open_connection(*self._target)
            with closing(upstream_writer):
                await asyncio.gather(_copy(reader, upstream_writer), _copy(upstream_reader, writer))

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


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(1 << 16):
        writer.write(chunk)
        await writer.drain()
    writer.write_eof()
