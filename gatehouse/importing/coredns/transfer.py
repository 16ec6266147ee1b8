"""Reads a zone from its server by AXFR."""

import base64
import binascii
import re
import socket
from pathlib import Path

import dns.exception
import dns.name
import dns.query
import dns.tsig
import dns.xfr

from constructs_lib.checks.arguments import MAX_PORT
from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.checks.files import read_text
from constructs_lib.dns.zones.record import parse_name
from constructs_lib.dns.zones.zone_file import MAX_RECORDS
from gatehouse.importing.coredns.files import ZONE_FILE, File, TextDocument
from gatehouse.importing.documents import Document, Place

SILENCE_SECONDS, TRANSFER_SECONDS = 15, 300
_MAX_KEY_BYTES = 2**20
_REQUEST = re.compile(r"([^@\s]+)@(?:\[([0-9a-fA-F:.]+)\]|([-\w.]+|[0-9a-fA-F:.]+?))(?::([0-9]{1,5}))?")


def read_key(path: str) -> dns.tsig.Key:
    """Reads a key as `tsig-keygen` writes it, or as `dig -y` takes it. No message quotes the path, as someone may
    have passed the key itself."""
    try:
        text = read_text(Path(path), _MAX_KEY_BYTES)
    except ConfigError:
        raise ConfigError("--tsig-key does not name a text file that can be read; put the key into one") from None
    text = re.sub(r'("[^"\n]*")|(?:#|(?<!\S)//).*', r"\1", text).strip()
    fields = [re.findall(rf'(?<![^\s{{;]){word}\s+"?([^\s";{{]+)', text) for word in ("algorithm", "key", "secret")]
    if all(len(each) == 1 for each in fields):
        parts = [each[0] for each in fields]
    else:
        parts = ["hmac-sha256", *text.split(":")][-3:] if text.count(":") in (1, 2) else []
    try:
        algorithm, name, secret = parts
        algorithm = dns.tsig.HMAC_MD5.to_text() if algorithm.lower() == "hmac-md5" else algorithm
        key = dns.tsig.Key(name, base64.b64decode(secret, validate=True), algorithm)
        dns.tsig.get_context(key)  # type: ignore[no-untyped-call]  # refuses an unknown algorithm
    except (ValueError, binascii.Error, NotImplementedError, dns.exception.DNSException):
        raise ConfigError(
            "the file of --tsig-key does not hold one key; write it as tsig-keygen does, or as one line of "
            "hmac-sha256:NAME:SECRET"
        ) from None
    return key


def transferred(request: str, key_file: str | None) -> Document:
    """`request` is ZONE@SERVER, with an optional port."""
    found = _REQUEST.fullmatch(request)
    if found and request.count(":") > 1 and not found[2]:  # an IPv6 address has a port only in brackets
        host, port = request.partition("@")[2], 53
    else:
        host, port = (found[2] or found[3], int(found[4] or 53)) if found else ("", 0)
    if not found or not 0 < port <= MAX_PORT:
        raise ConfigError(f"--axfr is {shown(request)}; write ZONE@SERVER[:PORT], such as example.com@192.0.2.53")
    origin, key = parse_name(found[1], dns.name.root), read_key(key_file) if key_file else None
    try:
        lines = _records(origin, host, port, key)
    except (dns.exception.DNSException, OSError, EOFError, UnicodeError) as error:
        raise ConfigError(f"cannot transfer {request}: {_reason(error, signed=key is not None)}") from None
    file = File(f"zone {found[1]}", "\n".join(lines), Place(f"AXFR {request}"), origin=origin.to_text())
    return TextDocument({"kind": ZONE_FILE}, file.place, file)


def _records(origin: dns.name.Name, host: str, port: int, key: dns.tsig.Key | None) -> list[str]:
    """Reads the messages themselves, because dnspython's zone drops a record that is beside a CNAME."""
    lines: list[str] = []
    for message in dns.query.xfr(
        str(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][4][0]),
        origin,
        port=port,
        timeout=SILENCE_SECONDS,
        lifetime=TRANSFER_SECONDS,
        keyring={key.name: key} if key else None,
        keyname=key.name if key else None,
        relativize=False,
    ):
        lines += (line for records in message.answer for line in records.to_text().split("\n"))
        if len(lines) > MAX_RECORDS + 1:
            raise ConfigError(f"{origin} has more than {MAX_RECORDS:,} records, which no CoreDns takes; split it")
    return lines[:-1]  # the SOA record comes again at the end


def _reason(error: Exception, *, signed: bool) -> str:
    match error:
        case dns.tsig.PeerBadKey():
            return "the server does not know the key; check its name and algorithm"
        case dns.tsig.PeerBadSignature() | dns.tsig.BadSignature():
            return "the server has another secret for the key; correct the file of --tsig-key"
        case dns.tsig.PeerBadTime() | dns.tsig.BadTime():
            return "the server's clock and this machine's are more than five minutes apart; set them"
        case dns.xfr.TransferError():
            fix = "check the key" if signed else "pass --tsig-key"
            return f"{error}; check the zone's name, allow transfers to this machine, or {fix}"
        case dns.exception.Timeout():
            return "the server did not answer in time; check its address, and that it takes TCP"
        case EOFError():
            return "the server ended the connection before the zone was complete; see its log"
        case OSError():
            return f"{error.strerror or error}; check the server's address and port"
    return f"the answer is not a whole{' and signed' * signed} zone ({error or type(error).__name__}); see its log"
