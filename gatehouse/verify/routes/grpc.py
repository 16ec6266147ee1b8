"""Makes one gRPC call with an empty message. httpx cannot, as it drops the trailers that hold the call's status."""

import socket
import time
from contextlib import ExitStack

import httpx
from h2 import events
from h2.connection import H2Connection
from h2.exceptions import H2Error

from constructs_lib.routing.behaviour import VERIFY_HEADER
from gatehouse.verify.probes import TIMEOUT_SECONDS, ProbeError
from gatehouse.verify.routes.client import Answer, Request, is_hang_up, no_answer, unchecked

_EMPTY_MESSAGE = bytes(5)  # not compressed, and of length 0


def call(request: Request) -> Answer:
    try:
        with ExitStack() as stack:
            connection = stack.enter_context(socket.create_connection(request.at, TIMEOUT_SECONDS))
            if request.scheme == "https":
                (context := unchecked()).set_alpn_protocols(["h2"])
                connection = secure = stack.enter_context(context.wrap_socket(connection, server_hostname=request.host))
                if secure.selected_alpn_protocol() != "h2":
                    raise ProbeError(f"over https, {request.at} does not offer HTTP/2, which gRPC needs")
            headers = _exchange(connection, request)
        return Answer(request, int(headers.pop(":status", "")), headers)
    except (OSError, EOFError, H2Error, ValueError) as error:
        raise no_answer(f"{request.scheme} with HTTP/2", request.at, error, hung_up=is_hang_up(error)) from None


def _exchange(connection: socket.socket, request: Request) -> httpx.Headers:
    start = {":method": "POST", ":scheme": request.scheme, ":authority": request.authority, ":path": request.path}
    fields = {"content-type": "application/grpc", "te": "trailers", VERIFY_HEADER: "1", **request.headers}
    http = H2Connection()
    http.initiate_connection()
    http.send_headers(1, [*start.items(), *fields.items()])
    http.send_data(1, _EMPTY_MESSAGE, end_stream=True)
    received: list[tuple[bytes, bytes]] = []
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        connection.sendall(http.data_to_send())
        if not (data := connection.recv(2**16)):
            raise EOFError("the connection was closed")
        for event in http.receive_data(data):
            if isinstance(event, events.ResponseReceived | events.TrailersReceived):
                received += [(bytes(name), bytes(value)) for name, value in event.headers]
            elif isinstance(event, events.DataReceived):
                http.acknowledge_received_data(event.flow_controlled_length, 1)
            elif isinstance(event, events.StreamEnded | events.StreamReset | events.ConnectionTerminated):
                if not received:
                    raise EOFError("the call was reset")
                return httpx.Headers(received)
    raise TimeoutError("timed out")
