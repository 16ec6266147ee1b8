"""Reads the records of a zone file that is inside an object."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from constructs_lib.contract import FILLER
from constructs_lib.routing.records import FOLLOWS
from gatehouse.review.documents import items, mapping
from gatehouse.review.model import AT_APPLY, UNKNOWN

Records = dict[tuple[str, str], set[tuple[int, str]]]
"""Maps an owner and a type to the TTL and data of each record."""

_SOA = re.compile(r"^(\S*)[ \t]+(?:\w+[ \t]+){0,2}SOA[ \t]", re.MULTILINE | re.IGNORECASE)
_WHOLE_LINE = re.compile(r"(\S*\.) (\d+) IN (\w+) (.+)")  # as Gatehouse writes every record
_RELATIVE = re.compile(r"(?:CNAME|NS|PTR|DNAME|MX \d+|SRV \d+ \d+ \d+) \S*[^.)]|\w+ [^\"]*(?:;|\((?!known)).*")
_AS_BYTES = re.compile(r"^(\S*\. \d+ IN TYPE\d+ \\# \d+ [0-9a-f]*) ; .*", re.MULTILINE)  # with its usual form
FOLLOWED_LINE = re.compile(
    rf"^(?P<start>(?P<host>\S+\.) \d+ IN) (?P<data>[^;\n]+) ; {FOLLOWS}(?P<source>\w+ \S+/\S+)$", re.MULTILINE
)


def followed_in(text: str) -> dict[str, str]:
    """Returns the Service or Gateway that each host follows, of those that do."""
    return {line["host"]: line["source"] for line in FOLLOWED_LINE.finditer(text)} if FOLLOWS in text else {}


def _as_record(line: re.Match[str]) -> str:
    """Where Terraform has yet to read the status, even the type is unknown. It then counts as one address."""
    return f"{line['start']} {f'A {AT_APPLY}' if line['data'].startswith(UNKNOWN) else line['data']}"


def origin_of(text: object, hint: str) -> str | None:
    """Returns a zone file's origin with its final dot, or None for other text. `hint` is its name or domain."""
    soa = _SOA.search(text) if isinstance(text, str) and "\n" in text else None
    if soa is None or soa[1].startswith((";", "#")):
        return None
    directive = re.search(r"^\$ORIGIN\s+(\S+)", soa.string[: soa.start()], re.MULTILINE | re.IGNORECASE)
    named = directive[1] if directive else re.sub(r"^db\.|\.(zone|db|txt)$", "", hint)
    return (soa[1] if soa[1].endswith(".") else named).lower().removesuffix(".") + "."


def zone_files(value: Any) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yields the origin of each zone file in `value`, with the dict and the key that hold it."""
    for key, member in mapping(value).items():
        # In a chart's values, the domain or the file's name stands beside the text.
        if origin := origin_of(member, str(value.get("domain") or value.get("filename") or key)):
            yield origin, value, key
        else:
            yield from zone_files(member)
    for member in items(value):
        yield from zone_files(member)


def records_of(texts: list[str], origin: str) -> list[Records] | None:
    """Returns each text's records, or None if one cannot be read. One method reads all, so they compare equal."""
    texts = [FOLLOWED_LINE.sub(_as_record, text) if FOLLOWS in text else text for text in texts]
    texts = [_AS_BYTES.sub(r"\1", text) if "\\#" in text else text for text in texts]
    rows = [[_WHOLE_LINE.fullmatch(line) for line in text.splitlines() if not line.endswith(FILLER)] for text in texts]
    if all(row and not _RELATIVE.fullmatch(f"{row[3]} {row[4]}") for side in rows for row in side):
        return [_grouped([(row[1], int(row[2]), *readable(row[3], row[4])) for row in side if row]) for side in rows]
    import dns.exception  # only here: most reviews need no parser, which is slow to load and to run
    import dns.zone

    try:
        zones = [
            dns.zone.from_text(
                f"$TTL 3600\n{text}\n",
                origin,
                relativize=False,
                check_origin=False,
                allow_directives=["$ORIGIN", "$TTL"],
            )
            for text in (text.replace("\r\n", "\n") for text in texts)
        ]
    except (dns.exception.DNSException, ValueError, KeyError):
        return None
    return [
        _grouped([(str(name), ttl, data.rdtype.name, data.to_text()) for name, ttl, data in zone.iterate_rdatas()])
        for zone in zones
    ]


def outside(text: str, origin: str) -> str:
    """Returns the lines whose names are in another zone. The parser skips them."""
    lines = re.finditer(r"(?m)^([^\s;$]\S*\.)[ \t].*", text)
    return "\n".join(line[0] for line in lines if not f".{line[1].lower()}".endswith(f".{origin.lstrip('.')}"))


def _grouped(rows: list[tuple[str, int, str, str]]) -> Records:
    records: Records = defaultdict(set)
    for name, ttl, kind, data in rows:
        records[name.lower(), kind].add(
            (ttl, re.sub(r"^(\S+ \S+) (\d+|\(known[^)]*\))", r"\1", data) if kind == "SOA" else data)
        )  # no serial
    return dict(records)


def readable(kind: str, data: str) -> tuple[str, str]:
    """Returns the usual type and text of a record that is written as bytes (RFC 3597)."""
    if data.startswith("\\#"):
        import dns.exception
        import dns.rdata

        try:
            parsed = dns.rdata.from_text("IN", kind, data)
        except (dns.exception.DNSException, ValueError):
            return kind, data
        return parsed.rdtype.name, parsed.to_text()
    return kind, data
