"""Writes a zone as `Zone.from_file`, if its file is on this machine and needs no change, and otherwise as records."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import dns.name
from dns.rdatatype import RdataType
from dns.rdtypes.txtbase import TXTBase

from constructs_lib.checks.errors import ConfigError
from constructs_lib.dns.zones.record import MAX_STRING_BYTES, parse_type
from constructs_lib.dns.zones.zone import DEFAULT_TTL, Zone
from constructs_lib.dns.zones.zone_file import MAX_INCLUDE_DEPTH, MAX_LISTED_PROBLEMS, ZoneFile
from gatehouse.importing.coredns.files import File, Neighbours
from gatehouse.importing.program import Program
from gatehouse.importing.python import Assign, Comment, Name, Statement, library

_SIGNING = {"RRSIG", "NSEC", "NSEC3", "NSEC3PARAM", "DNSKEY", "CDS", "CDNSKEY", "TYPE65534"}  # the last is BIND's state
_JOINED_BY_READERS = re.compile(rb"(?i)v=(spf1|dkim1|dmarc1)|k=(rsa|ed25519)")
_NO_ORIGIN = dns.name.from_text("origin.invalid")


class _Entries(ZoneFile):
    """Reads a zone's text, and takes the files that it includes from its neighbours."""

    def __init__(self, file: File, origin: dns.name.Name, neighbours: Neighbours) -> None:
        self.files, self._neighbours = {str(Path(file.name)): file}, neighbours
        super().__init__(Path(file.name), origin)

    def _size(self, path: Path) -> int:
        return len(self._content(path))

    def _content(self, path: Path) -> str:
        return self.files[str(path)].text

    def _include(self, path: Path, origin: dns.name.Name, parents: tuple[Path, ...]) -> None:
        if len(parents) > MAX_INCLUDE_DEPTH or path.resolve() in parents:
            raise ConfigError(f"$INCLUDE {path.name} is in a loop, or nested too deeply; flatten it")
        if not (found := self._neighbours.find(str(path))):
            raise ConfigError(f"$INCLUDE {path.name} is not among the files; import it too")
        self.files[str(Path(found[0].name))], owner = found[0], self._owner
        self._read(Path(found[0].name), origin, parents)
        self._owner = owner


def stated_origin(file: File, neighbours: Neighbours) -> str | None:
    """Returns the origin, if the file says it."""
    if file.origin:
        return file.origin
    owners = (each.owner for each in _Entries(file, _NO_ORIGIN, neighbours).entries if each.type.upper() == "SOA")
    return next((owner.to_text() for owner in owners if not owner.is_subdomain(_NO_ORIGIN)), None)


def origin_in_name(file: File) -> str | None:
    """Reads a name such as db.example.com or example.com.zone."""
    found = re.fullmatch(r"db\.(.+)|(.+)\.(?:zone|db)", posixpath.basename(file.name).lower())
    name = (found[1] or found[2]).removesuffix(".zone") if found else ""
    return f"{name}." if re.fullmatch(r"[-\w]+(\.[-\w]+)*\.[a-z][-\w]+|localhost", name, re.ASCII) else None


def add_missing(program: Program, path: str, origin: str, comment: Comment) -> Name:
    """Synth refuses this zone until its file is there."""
    name = program.name(origin, "zone")
    program.add(comment, Assign(name, library("Zone.from_file")(posixpath.basename(path), origin=_short(origin))))
    return name


def add_zone(program: Program, file: File, origin: str, neighbours: Neighbours) -> Name:
    zone, name = Zone(origin), program.name(origin, "zone")
    read = _Entries(file, zone.apex, neighbours)
    problems, signed = list(read.problems), False
    for entry in read.entries:
        signed |= entry.type.upper() in _SIGNING
        if entry.type.upper() not in _SIGNING:
            try:
                zone._add_words(entry.owner, parse_type(entry.type), entry.words, entry.origin, entry.ttl, entry.place)
            except ConfigError as error:
                problems.append(f"{entry.place}: {error}")
    if len(problems) > MAX_LISTED_PROBLEMS or not zone.has(zone.apex, RdataType.SOA):
        last = f"{file.place}: {file.name} has no SOA record for {zone.origin}, or too many mistakes; correct it"
        raise ConfigError(*problems[:MAX_LISTED_PROBLEMS], last)

    def leave(place: str, text: str) -> Comment:
        label, line = re.findall(r"(?s)(.*):(\d+)", place)[0]
        return read.files.get(label, file).leave(program, int(line), text)

    comments = []
    for problem in problems:
        place, text = re.findall(r"(?s)(.*?:\d+)\D*?: (.*)", problem)[0]
        comments.append(leave(place, f"a line of {zone.origin} is left out: {text}"))
    if signed:
        text = (
            f"{zone.origin} is signed, and its signatures are left out because they expire. Pass its key in "
            "dnssec_keys=, or first remove its DS record at the parent; otherwise validating resolvers fail"
        )
        comments.append(file.leave(program, 0, text))
    if not zone.has(zone.apex, RdataType.NS):
        primary = str(next(iter(zone.data_at(zone.apex, RdataType.SOA)))).split()[0]
        zone.add("@", "NS", primary)
        comments.append(file.leave(program, 0, f"{zone.origin} had no NS record; check the one from its SOA record"))
    program.imported["zone"] += 1
    if file.path and not comments and _loads(file.path, origin):
        program.add(Assign(name, library("Zone.from_file")(str(file.path), origin=zone.origin)))
        return name
    for record, _, data in zone.parsed_records():
        if isinstance(data, TXTBase) and not _joins(data):
            text = (
                f"the strings of a {record.type} record of {record.name} are joined into one; if its readers take "
                "them one by one, keep the zone in a file, for Zone.from_file"
            )
            comments.append(leave(record.place, text))
    program.add(*comments, *_records(name, zone))
    return name


def _loads(path: Path, origin: str) -> bool:
    with suppress(ConfigError):
        return bool(Zone.from_file(path, origin=origin))
    return False


def _joins(data: TXTBase) -> bool:
    """True if the record means the same after `Zone.add` has split its text again."""
    strings: tuple[bytes, ...] = data.strings
    whole = all(len(each) == MAX_STRING_BYTES for each in strings[:-1])
    return whole or _JOINED_BY_READERS.match(strings[0]) is not None


def _records(name: Name, zone: Zone) -> Iterator[Statement]:
    records = list(zone.parsed_records())
    usual = Counter(record.ttl for record, _, _ in records).most_common(1)[0][0]
    yield Assign(name, library("Zone")(zone.origin, **({"ttl": usual} if usual != DEFAULT_TTL else {})))
    for record, owner, data in records:
        value = record.value
        if isinstance(data, TXTBase):
            value = b"".join(data.strings).decode(errors="surrogateescape")
        ttl = {"ttl": record.ttl} if record.ttl != usual else {}
        yield name.dot("add")(owner.relativize(zone.apex).to_text(), record.type, value, **ttl)


def _short(origin: str) -> str:
    return origin.removesuffix(".") or "."
