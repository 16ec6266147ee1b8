"""Sends one request, or makes one TLS handshake. It sends no credentials, and follows no redirect."""

import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import httpx

from constructs_lib.routing.behaviour import ANSWER_HEADER, VERIFY_HEADER
from gatehouse.verify.live import Address
from gatehouse.verify.probes import TIMEOUT_SECONDS, ProbeError


class HungUpError(ProbeError):
    """The server took the connection, and then ended it."""


class UntrustedError(ProbeError):
    """The server's certificate is not valid for the host."""


@dataclass(frozen=True)
class Request:
    at: Address
    scheme: str
    host: str
    path: str
    """With any query."""
    port: int | None = None
    """The port in the Host header."""
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def authority(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"


@dataclass(frozen=True)
class Answer:
    request: Request
    status: int
    headers: httpx.Headers
    """For a gRPC call, these include the trailers."""

    @property
    def got(self) -> str:
        return f"over {self.request.scheme}, got {self.status}"

    @property
    def location(self) -> str:
        return str(self.headers.get("location", ""))

    @property
    def from_controller(self) -> str:
        """Why Traefik answered by itself, if it says so."""
        return str(self.headers.get(ANSWER_HEADER, ""))


def trusting(certificates: str) -> ssl.SSLContext:
    """Trusts the usual authorities, and the PEM `certificates`. Names and dates are checked either way."""
    context = ssl.create_default_context()
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    with suppress(ssl.SSLError, ValueError):  # without valid certificates, the handshake fails and says why
        context.load_verify_locations(cadata=certificates)
    return context


def unchecked() -> ssl.SSLContext:
    """The certificate has a check of its own, so that a wrong one does not hide a guard that is open."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def no_answer(scheme: str, at: Address, error: Exception, *, hung_up: bool) -> ProbeError:
    kind = HungUpError if hung_up else ProbeError
    return kind(f"over {scheme}, no answer from {at} ({str(error) or type(error).__name__})")


def send(request: Request) -> Answer:
    """Reads no body, which may be a stream with no end."""
    headers = {"Host": request.authority, VERIFY_HEADER: "1", **request.headers}
    url, extensions = f"{request.scheme}://{request.at}{request.path}", {"sni_hostname": request.host}
    try:
        with (
            httpx.Client(verify=unchecked(), trust_env=False, timeout=TIMEOUT_SECONDS) as client,
            client.stream(request.method, url, headers=headers, extensions=extensions) as response,
        ):
            return Answer(request, response.status_code, response.headers)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        ended = isinstance(error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError)
        raise no_answer(request.scheme, request.at, error, hung_up=ended or "ALERT" in str(error)) from None


def handshake(at: Address, host: str, trust: ssl.SSLContext) -> bytes:
    """Returns the server's certificate, as DER."""
    try:
        with (
            socket.create_connection(at, TIMEOUT_SECONDS) as plain,
            trust.wrap_socket(plain, server_hostname=host) as connection,
        ):
            return connection.getpeercert(True) or b""
    except ssl.SSLCertVerificationError as error:
        raise UntrustedError(f"over https, {error.reason}: {error.verify_message.rstrip('.')}") from None
    except OSError as error:
        raise no_answer("https", at, error, hung_up=is_hang_up(error)) from None


def as_curl(request: Request) -> list[str]:
    """Over HTTPS, this asks once more, to see whether curl would trust the certificate."""
    flags = []
    if request.scheme == "https":
        try:
            handshake(request.at, request.host, ssl.create_default_context())
        except ProbeError:
            flags = ["--insecure"]
    return ["curl", *flags, "--connect-to", f"::{request.at}", request.url]


def is_hang_up(error: Exception) -> bool:
    return isinstance(error, ssl.SSLError | ConnectionResetError | BrokenPipeError | EOFError)
