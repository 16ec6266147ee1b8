"""One record: read from zone-file words, and written in a form that CoreDNS reads back the same."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import dns.exception
import dns.name
import dns.rdata
import dns.rdataclass
import dns.rdatatype
import dns.tokenizer
from dns.name import Name
from dns.rdatatype import RdataType
from dns.rdtypes.txtbase import TXTBase

from constructs_lib.checks.errors import ConfigError, nearest, shown

MAX_TTL = 2**31 - 1  # RFC 2181, section 8
MAX_STRING_BYTES = 255  # RFC 1035, section 3.3
MAX_DATA_BYTES = 65000  # a message has 65,535, some of them for the header and the question

TEXT_TYPES = (RdataType.TXT, RdataType.SPF)
_IDNA = dns.name.IDNA_2008_Practical
_NAME_FIELDS = ("target", "exchange", "mname", "rname", "replacement")
# CoreDNS stops reading a zone at a record that it cannot parse, and stays Ready. So only these types are written in
# their usual form. The rest are written as bytes (RFC 3597), which needs no knowledge of the type.
_READABLE_TYPES = frozenset(map(RdataType.make, "A AAAA CNAME DNAME DS MX NS PTR SOA SRV SSHFP TLSA TXT".split()))
_EXAMPLES = {
    "A": "192.0.2.1",
    "AAAA": "2001:db8::1",
    "CAA": '0 issue "ca.example"',
    "CNAME": "www.example.com.",
    "MX": "10 mail.example.com.",
    "NS": "ns1.example.com.",
    "SOA": "ns1 hostmaster 1 7200 3600 1209600 300",
    "SRV": "10 5 443 host.example.com.",
}


@dataclass(frozen=True)
class Record:
    """One record of a zone, as `Zone.records` lists it.

    Args:
        name: Its absolute name, in lower case.
        type: Its type, such as "A".
        value: Its data, as in a zone file.
        ttl: Its TTL in seconds.
        place: The file and line that declared it. Default: "".
    """

    name: str
    type: str
    value: str
    ttl: int
    place: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.name} {self.ttl} IN {self.type} {self.value}"


def parse_name(text: str, origin: Name) -> Name:
    try:
        return dns.name.from_text(text, origin, _IDNA).canonicalize()
    except (dns.exception.DNSException, UnicodeError) as error:
        raise ConfigError(f"{shown(text)} is not a DNS name ({_reason(error)}); correct it") from None


def parse_type(text: str) -> RdataType:
    try:
        kind = dns.rdatatype.from_text(text)
    except (dns.exception.DNSException, ValueError):
        meant = nearest(text, RdataType.__members__)
        fix = f"did you mean {meant}?" if meant else "write NAME [TTL] [IN] TYPE DATA, with NAME in the first column"
        raise ConfigError(f"{shown(text)} is not a record type; {fix}") from None
    if dns.rdatatype.is_metatype(kind) or kind == RdataType.NONE:
        raise ConfigError(f"{text} is a kind of query, and cannot be in a zone; remove it")
    if kind in (RdataType.NSEC3, RdataType.NSEC3PARAM):
        raise ConfigError("CoreDNS cannot load a zone that has NSEC3 records; sign it with NSEC")
    return kind


def parse_data(kind: RdataType, words: Sequence[str], origin: Name) -> dns.rdata.Rdata:
    """Parses a record's data, and puts the names in it in lower case."""
    text, name = " ".join(words), dns.rdatatype.to_text(kind)
    try:
        if kind in TEXT_TYPES and words and words[0] != r"\#":
            tokens = dns.tokenizer.Tokenizer(text).get_remaining()
            return text_data(kind, [token.unescape_to_bytes().value for token in tokens])
        data = dns.rdata.from_text(dns.rdataclass.IN, kind, text, origin, relativize=False, idna_codec=_IDNA)
    except dns.exception.DNSException as error:
        fix = f"write it like {_EXAMPLES[name]}" if name in _EXAMPLES else "correct it, or remove the record"
        raise ConfigError(f"{name} data {shown(text)} is not valid ({_reason(error)}); {fix}") from None
    if names := {field: target.canonicalize() for field, target in targets(data).items() if _has_capitals(target)}:
        data = data.replace(**names)
    if len(text) > MAX_DATA_BYTES:
        _check_size(len(data.to_wire() or b""))
    return data


def text_data(kind: RdataType, strings: Sequence[bytes]) -> dns.rdata.Rdata:
    """Returns TXT data, with long strings split. Readers such as SPF and DKIM join them again."""
    size = MAX_STRING_BYTES
    parts = [string[start : start + size] for string in strings for start in range(0, len(string) or 1, size)]
    _check_size(sum(len(part) + 1 for part in parts))
    text_class: type[TXTBase] = dns.rdata.get_rdata_class(dns.rdataclass.IN, kind)  # type: ignore[no-untyped-call]
    return text_class(dns.rdataclass.IN, kind, parts)


def joined_text(data: object) -> str:
    """Returns the text of a TXT record, as readers such as SPF and DKIM see it."""
    return b"".join(data.strings).decode(errors="replace") if isinstance(data, TXTBase) else ""


def targets(data: dns.rdata.Rdata) -> dict[str, Name]:
    """The names that a record points at, by field."""
    return {field: value for field in _NAME_FIELDS if isinstance(value := getattr(data, field, None), Name)}


def served_name(name: Name) -> str:
    """Returns `name` as CoreDNS spells it in a query. It compares names as text, so other escapes would never match."""
    text = name.to_text().replace("'", r"\'")
    return re.sub(r"\\(\d{3}|.)", lambda escape: {"032": r"\ ", "$": "$"}.get(escape[1], escape[0]), text)


def served_data(data: dns.rdata.Rdata) -> str:
    """Returns a record's type and data as they are written for CoreDNS."""
    text = data.to_text()
    # Its parser also stumbles on an empty string that is not a TXT record's only one.
    if data.rdtype in _READABLE_TYPES and not (isinstance(data, TXTBase) and b"" in data.strings):
        return f"{data.rdtype.name} {text}"
    comment = "" if text.startswith(r"\#") else f" ; {dns.rdatatype.to_text(data.rdtype)} {text}"
    wire = data.to_wire() or b""
    return rf"TYPE{data.rdtype.value} \# {len(wire)} {wire.hex()}{comment}"


def _check_size(size: int) -> None:
    if size > MAX_DATA_BYTES:
        raise ConfigError(f"the record has {size:,} bytes, and an answer holds {MAX_DATA_BYTES:,}; shorten it")


def _has_capitals(name: Name) -> bool:
    return any(label != label.lower() for label in name.labels)


def _reason(error: Exception) -> str:
    return str(error).rstrip(".")[:120]
