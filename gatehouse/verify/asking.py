"""Sends one DNS query."""

import socket

import dns.edns
import dns.exception
import dns.message
import dns.query
from dns.name import Name
from dns.rdatatype import RdataType

from gatehouse.verify.live import Address

TIMEOUT_SECONDS = 2
ATTEMPTS = 3


class NoAnswerError(Exception):
    pass


def ask(server: Address, protocol: str, name: Name, kind: RdataType, *, signed: bool = False) -> dns.message.Message:
    """Sends a query. An answer that is too long for UDP is fetched over TCP, as a resolver would."""
    nsid = dns.edns.GenericOption(dns.edns.OptionType.NSID, b"")
    query = dns.message.make_query(name, kind, use_edns=0, payload=1232, options=[nsid], flags=0, want_dnssec=signed)
    for _ in range(ATTEMPTS):
        try:
            host = str(socket.getaddrinfo(*server)[0][4][0])
            if protocol == "TCP":
                return dns.query.tcp(query, host, TIMEOUT_SECONDS, server.port)
            return dns.query.udp_with_fallback(query, host, TIMEOUT_SECONDS, server.port)[0]
        except (dns.exception.DNSException, OSError, EOFError) as error:
            reason = "timed out" if isinstance(error, dns.exception.Timeout) else str(error) or "connection closed"
    raise NoAnswerError(reason)
