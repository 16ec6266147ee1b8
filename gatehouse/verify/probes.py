"""Sends one request or connection through a controller. Each function returns the answer, or raises ProbeError."""

import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

import dns.name
import httpx
from dns.rdatatype import RdataType

from gatehouse.verify.asking import NoAnswerError, ask
from gatehouse.verify.live import Address

TIMEOUT_SECONDS = 5
QUIET_SECONDS = 1.5  # a proxy that cannot reach its backend has closed the connection by then
_NO_BACKEND = (502, 503, 504)
_PERMANENT_REDIRECTS = (301, 308)


class ProbeError(Exception):
    pass


def trusting(certificates: str) -> ssl.SSLContext:
    """Trusts the usual authorities, and the PEM `certificates`. Names and dates are checked either way."""
    context = ssl.create_default_context()
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    with suppress(ssl.SSLError, ValueError):  # without valid certificates, the handshake fails and says why
        context.load_verify_locations(cadata=certificates)
    return context


def request(
    at: Address,
    host: str,
    path: str,
    *,
    tls: ssl.SSLContext | None = None,
    redirect: bool = False,
    on_certificate: Callable[[bytes], None] | None = None,
) -> str:
    """`on_certificate` is given the server's certificate, as DER."""
    scheme = "https" if tls else "http"
    try:
        with (
            httpx.Client(verify=tls or False, trust_env=False, timeout=TIMEOUT_SECONDS) as client,
            client.stream(
                "GET", f"{scheme}://{at}{path}", headers={"Host": host}, extensions={"sni_hostname": host}
            ) as response,
        ):
            status, location = response.status_code, response.headers.get("location", "")
            if on_certificate:
                on_certificate(response.extensions["network_stream"].get_extra_info("ssl_object").getpeercert(True))
    except httpx.HTTPError as error:
        raise ProbeError(f"over {scheme}, no answer from {at} ({error or type(error).__name__})") from None
    if response.is_server_error:
        raise ProbeError(f"over {scheme}, got {status}" + ": no pod of the Service answers" * (status in _NO_BACKEND))
    if redirect and not (status in _PERMANENT_REDIRECTS and location.startswith(f"https://{host}")):
        raise ProbeError(f"over http, got {status} and no redirect to https")
    return f"{scheme} {status}"


def query(at: Address, protocol: str) -> str:
    try:
        ask(at, protocol, dns.name.root, RdataType.SOA)
    except NoAnswerError as error:
        raise ProbeError(f"no DNS answer from {at} ({error})") from None
    return "answers DNS"


def connect(at: Address, protocol: str) -> str:
    """Sends nothing over TCP, and one empty datagram over UDP."""
    try:
        kind = socket.SOCK_STREAM if protocol == "TCP" else socket.SOCK_DGRAM
        family, _, _, _, address = socket.getaddrinfo(*at, type=kind)[0]
        with socket.socket(family, kind) as connection:
            connection.settimeout(TIMEOUT_SECONDS)
            connection.connect(address)
            connection.settimeout(QUIET_SECONDS)
            if protocol == "UDP":
                connection.send(b"")
            try:
                if connection.recv(1) or protocol == "UDP":
                    return "answers"
            except TimeoutError:
                return "connects" if protocol == "TCP" else "not refused"
    except OSError as error:
        raise ProbeError(f"cannot connect to {at} ({error})") from None
    raise ProbeError(f"{at} closed the connection at once, as it does when no pod of the Service answers")
