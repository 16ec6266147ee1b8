"""Puts one question to one controller. It sends no credentials, and follows no redirect."""

import hashlib
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus

import httpx

from constructs_lib.routing.behaviour import ANSWER_HEADER, VERIFY_HEADER
from gatehouse.verify.against.questions import Question
from gatehouse.verify.live import Address
from gatehouse.verify.probes import TIMEOUT_SECONDS, ProbeError
from gatehouse.verify.routes import client

MAX_BODY_BYTES = 2**18
BODY_SECONDS = 2
NO_ANSWER, HANDSHAKE = 0, 1  # in the place of a status

_OWN_PAGE = re.compile(
    rb"<html>.{0,400}<hr><center>(nginx|openresty)[^<]*</center>.*|default backend - 404|404 page not found"
    rb'|<a href="[^"]*">[\w ]+</a>\.|no available server|',
    re.DOTALL,
)
_PHRASES = {text.encode() for each in HTTPStatus for text in (each.phrase, f"{each.value} {each.phrase}")}


@dataclass(frozen=True)
class Seen:
    status: int
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    body: bytes | None = b""
    """Its start, or the digest of the certificate after a handshake. None for a stream."""

    @property
    def is_own_page(self) -> bool:
        """True for an error or a redirect that looks as a controller writes them. An app may write the same."""
        if self.status < 300 or self.body is None:
            return False
        text = self.body.strip()
        return ANSWER_HEADER in self.headers or text in _PHRASES or bool(_OWN_PAGE.fullmatch(text))


@dataclass(frozen=True)
class Side:
    addresses: Mapping[str, Address]
    """By scheme."""
    node_ports: Collection[int] = ()
    statuses: set[int] = field(default_factory=set)
    """Those of all its answers so far."""

    @property
    def ports(self) -> set[int]:
        return {*self.node_ports, *(at.port for at in self.addresses.values())}

    def ask(self, question: Question) -> Seen:
        seen = self._ask(question)
        self.statuses.add(seen.status)
        return seen

    def _ask(self, question: Question) -> Seen:
        at = self.addresses[question.scheme]
        with suppress(ProbeError, httpx.HTTPError, httpx.InvalidURL):
            if question.method == "TLS":
                served = client.handshake(at, question.host, client.unchecked())
                return Seen(HANDSHAKE, body=hashlib.sha256(served).hexdigest().encode())
            if question.method == "POST":
                from gatehouse.verify.routes import grpc  # most apps have no gRPC route, and need not load HTTP/2

                answer = grpc.call(client.Request(at, question.scheme, question.host, question.path))
                return Seen(answer.status, answer.headers)
            return _fetch(at, question)
        return Seen(NO_ANSWER)


def _fetch(at: Address, question: Question) -> Seen:
    # The transport, unlike a client, does not try to read a Location, which may be no URL.
    request = httpx.Request(
        question.method,
        f"{question.scheme}://{at}{question.path}",
        headers={
            "Host": question.host,
            "User-Agent": "gatehouse-verify",
            "Accept": "*/*",
            "Accept-Encoding": "identity",
            VERIFY_HEADER: "1",
            **question.headers,
        },
        extensions={"sni_hostname": question.host, "timeout": httpx.Timeout(TIMEOUT_SECONDS).as_dict()},
    )
    with httpx.HTTPTransport(verify=client.unchecked(), trust_env=False) as transport:
        response = transport.handle_request(request)
        return Seen(response.status_code, response.headers, _start_of(response))


def _start_of(response: httpx.Response) -> bytes | None:
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        return None
    body, deadline = bytearray(), time.monotonic() + BODY_SECONDS
    with suppress(httpx.HTTPError):
        for chunk in response.iter_raw():
            body += chunk
            if len(body) >= MAX_BODY_BYTES:
                break
            if time.monotonic() > deadline:
                return None
        return bytes(body[:MAX_BODY_BYTES])
    return None
