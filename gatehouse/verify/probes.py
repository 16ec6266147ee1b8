"""Sends one query or connection to an exposed port. Each function returns the answer, or raises ProbeError."""

import socket

import dns.name
from dns.rdatatype import RdataType

from gatehouse.verify.asking import NoAnswerError, ask
from gatehouse.verify.live import Address

TIMEOUT_SECONDS = 5
QUIET_SECONDS = 1.5  # a proxy that cannot reach its backend has closed the connection by then


class ProbeError(Exception):
    pass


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
