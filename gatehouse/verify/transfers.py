"""Checks that a CoreDns takes each of its TSIG keys, and transfers no zone without one."""

import socket
from collections.abc import Iterator, Mapping

import dns.exception
import dns.message
import dns.query
import dns.rcode
import dns.tsig
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.dns.zones.tsig import SECRET_FIX, secret_bytes
from gatehouse.verify.asking import TIMEOUT_SECONDS, NoAnswerError, ask
from gatehouse.verify.live import Address


def transfer_differences(server: Address, origin: Name, secrets: Mapping[str, bytes | None]) -> Iterator[str]:
    """`secrets` has the value in each key's Secret by the key's name, or None if that could not be read."""
    try:
        if ask(server, "TCP", origin, RdataType.AXFR).answer:
            yield "the zone is transferred to a client that has no key"
    except NoAnswerError as error:
        yield f"a transfer with no key got no answer ({error})"
    for name, text in secrets.items():
        if text is not None and (why := _refusal(server, origin, name, text)):
            yield f"the transfer key {name} does not work: {why}"


def _refusal(server: Address, origin: Name, name: str, text: bytes) -> str | None:
    """Signs a query for the SOA record, as a transfer is also limited to the secondaries' addresses."""
    if (secret := secret_bytes(text)) is None:
        return f"its value in the Secret {SECRET_FIX}" if text else "its Secret is missing, or has no value for it"
    query = dns.message.make_query(origin, RdataType.SOA, flags=0)
    query.use_tsig(dns.tsig.Key(name, secret))
    try:
        reply = dns.query.tcp(query, str(socket.getaddrinfo(*server)[0][4][0]), TIMEOUT_SECONDS, server.port)
    except dns.tsig.PeerBadKey:
        return "the server does not have it"
    except (dns.tsig.PeerBadSignature, dns.tsig.BadSignature):
        return "its Secret has changed since the pods started; restart them"
    except (dns.tsig.PeerBadTime, dns.tsig.BadTime):
        return "the server's clock and this machine's are more than five minutes apart"
    except (dns.exception.DNSException, OSError, EOFError) as error:
        return f"no answer ({error})"
    if not reply.had_tsig:
        return "the server does not sign its answer"
    return None if reply.answer else f"the answer is {dns.rcode.to_text(reply.rcode())}"
