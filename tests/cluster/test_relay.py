"""The relay's TCP half, between sockets on loopback."""

import asyncio
import os
import socket

from gatehouse.cluster.relay import Relay

MORE_THAN_THE_BUFFERS = 64 << 20


def through_a_relay(client, server):
    """Returns what `client(reader, writer)` returns. With no `server`, nothing listens behind the relay."""

    async def connect(behind, tcp, udp):
        if server:
            await asyncio.start_server(server, sock=behind)
        relay = Relay(behind.getsockname(), tcp, udp)
        await relay.start()
        reader, writer = await asyncio.open_connection("127.0.0.1", relay.port)
        try:
            return await asyncio.wait_for(client(reader, writer), 60)
        finally:
            writer.transport.abort()

    with socket.socket() as behind, socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        for each in (behind, tcp, udp):
            each.bind(("127.0.0.1", 0))
        return asyncio.run(connect(behind, tcp, udp))


def test_a_server_may_speak_first_and_answer_after_the_client_has_finished():
    sent = os.urandom(3 << 20)

    async def server(reader, writer):
        writer.write(b"hello")
        writer.write(await reader.read())
        writer.close()

    async def client(reader, writer):
        writer.write(sent)
        writer.write_eof()
        return await reader.read()

    assert through_a_relay(client, server) == b"hello" + sent


def test_a_client_that_does_not_read_holds_up_the_server_and_then_gets_everything():
    writers = []

    def server(_, writer):
        writers.append(writer)
        writer.write(bytes(MORE_THAN_THE_BUFFERS))
        writer.write_eof()

    async def client(reader, _):
        first = await reader.readexactly(1)
        await asyncio.sleep(1)
        assert writers[0].transport.get_write_buffer_size()
        return len(first + await reader.read())

    assert through_a_relay(client, server) == MORE_THAN_THE_BUFFERS


def test_a_refused_connection_is_closed():
    assert through_a_relay(lambda reader, _: reader.read(), None) == b""
