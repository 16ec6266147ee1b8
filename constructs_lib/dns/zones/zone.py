"""A DNS zone, from a file or from code."""

import copy
import os
import re
from collections.abc import Iterable, Iterator, Sequence, Set

import dns.name
import dns.rdata
import dns.rdatatype
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.checks.arguments import check_number
from constructs_lib.checks.errors import ConfigError, Problems, caller, checks_types, shown
from constructs_lib.checks.files import user_path
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.zones import ignoring, lint
from constructs_lib.dns.zones.ignoring import warnings_at
from constructs_lib.dns.zones.meaning import Meaning
from constructs_lib.dns.zones.node import Data as Data
from constructs_lib.dns.zones.node import RecordSet, cut_above, data_of
from constructs_lib.dns.zones.policies import Caa, Dmarc, Spf
from constructs_lib.dns.zones.record import (
    MAX_DATA_BYTES,
    MAX_TTL,
    TEXT_TYPES,
    Record,
    parse_data,
    parse_name,
    parse_type,
    text_data,
)
from constructs_lib.dns.zones.view import View
from constructs_lib.dns.zones.zone_file import MAX_LISTED_PROBLEMS, ZoneFile, split_line

DEFAULT_TTL = 300
MAX_LISTED_WARNINGS = 100

_RECORD_HEADER_BYTES = 12  # with a compressed name

TOKEN_TYPES = (RdataType.A, RdataType.AAAA, RdataType.CNAME)
_ONLY_ONE = (RdataType.SOA, RdataType.CNAME, RdataType.DNAME)
_BESIDE_CNAME = (RdataType.CNAME, RdataType.RRSIG, RdataType.NSEC)  # RFC 4035, section 2.5


class Zone:
    """A DNS zone. The order of its records, their letter case and repeated records make no difference.

    Args:
        origin: The zone's domain, such as "example.com".
        nameservers: Names for its NS records. They also give it an SOA record. Default: none, so add those yourself.
        ttl: The TTL, in seconds, of records that state none. Default: 300.
    """

    _is_derived = False

    def __init__(self, origin: str, *, nameservers: Sequence[str] = (), ttl: int = DEFAULT_TTL) -> None:
        self._place = f"zone {origin}"
        self._nodes: dict[Name, dict[tuple[RdataType, RdataType], RecordSet]] = {}
        self._doubtful: list[tuple[Name, str]] = []
        self._warnings: list[str] = []
        with Problems(self._place).check_types(Zone, locals()) as problems:
            _check_ttl(problems, ttl)
            if problems.listed("nameservers", nameservers):
                nameservers = sorted(nameservers) if isinstance(nameservers, Set) else list(nameservers)
            self.apex = _parse_origin(origin)
        self.ttl = ttl
        for nameserver in nameservers:
            self.add("@", "NS", nameserver)
        if nameservers:
            self.add("@", "SOA", f"{nameservers[0]} hostmaster 1 7200 3600 1209600 {ttl}")

    @classmethod
    @checks_types
    def from_file(cls, path: str | os.PathLike[str], *, origin: str) -> "Zone":
        """Reads a zone file in the format of RFC 1035, and reports every mistake in it at once.

        Args:
            path: The zone file.
            origin: The zone's domain.
        """
        if cls._is_derived:
            raise ConfigError(f"{cls.__name__} is made from other zones, and not from a file; use Zone.from_file")
        zone = cls(origin)
        file = ZoneFile(user_path("Zone.from_file: path", path), zone.apex)
        zone._place, zone.ttl = str(path), DEFAULT_TTL if file.ttl is None else file.ttl
        problems, zone._warnings = file.problems, file.warnings
        for entry in file.entries:
            try:
                zone._add_words(entry.owner, parse_type(entry.type), entry.words, entry.origin, entry.ttl, entry.place)
            except ConfigError as error:
                problems.append(f"{entry.place}: {error}")
                if len(problems) > MAX_LISTED_PROBLEMS:
                    break
        problems.sort(key=_file_and_line)
        if len(problems) > MAX_LISTED_PROBLEMS:
            raise ConfigError(
                *problems[:MAX_LISTED_PROBLEMS], f"{path}: there are more; is this the file for {origin}?"
            )
        # A line that was refused is not also reported as missing.
        attempted = {entry.type.upper() for entry in file.entries if entry.owner == zone.apex}
        problems.extend(zone._missing(RdataType.make(kind) for kind in ("SOA", "NS") if kind not in attempted))
        if problems:
            raise ConfigError(*problems)
        return zone

    @property
    def origin(self) -> str:
        """The zone's domain, in lower case and with no final dot."""
        return self.apex.to_text(omit_final_dot=True)

    def add(self, name: str, type: str, value: str, ttl: int | None = None, *, ignore: Sequence[str] = ()) -> None:
        """Adds one record.

        Args:
            name: The record's name. As in a zone file, `@` is the origin, and a name with no final dot is relative to
                it.
            type: The record's type, such as "A" or "MX".
            value: Its data, as in a zone file. A TXT value is the text itself, of any length and without quotes. The
                value of an A, AAAA or CNAME record may be a CDKTF token.
            ttl: Its TTL in seconds. Default: the TTL of the other records of that name and type, or else the zone's.
            ignore: The checks whose warnings are not wanted for this record, such as ["target"]. Default: none.
        """
        place = caller()
        with Problems(f"{place}: zone {self.origin}") as problems:
            if ttl is not None:
                _check_ttl(problems, ttl)
            if ignore != ():
                place = ignoring.ignoring(place, problems.members("ignore", ignore))
            if not all(isinstance(text, str) for text in (name, type, value)):
                raise ConfigError(f"got {shown((name, type, value))}; pass three strings, with one call per record")
            if is_token(name) or not re.fullmatch(r"(\\.|[^\s\\])+", name):
                raise ConfigError(f"{shown(name)} is not a name known at synth; write it out, or '@' for the origin")
            owner, kind = parse_name(name, self.apex), parse_type(type)
            if problems.found:
                return
            if is_token(value):
                if kind not in TOKEN_TYPES:
                    raise ConfigError(f"a {kind.name} value must be known at synth; only A, AAAA and CNAME take tokens")
                self._insert(owner, kind, value, ttl, place)
            elif kind in TEXT_TYPES:
                slip = ("text", f"the quotes around {shown(value)} are served too; leave them out")
                slips = warnings_at(place, [slip] if re.fullmatch(r'".*"', value) else [])
                data = text_data(kind, [value.encode(errors="surrogateescape")])
                self._insert(owner, kind, data, ttl, ignoring.after(slips, place))
                self._warnings.extend(slips)
            elif ";" in (words := list(split_line(value))) or "\n" in value.strip():
                raise ConfigError(
                    f"{shown(value)} has a ';' or a second line; pass one record's data, or quote the text"
                )
            else:
                self._add_words(owner, kind, words, self.apex, ttl, place)
            self._warnings.extend(warnings_at(place, lint.in_name(name)))

    @checks_types
    def add_policy(
        self, name: str, policy: Spf | Dmarc | Caa, ttl: int | None = None, *, ignore: Sequence[str] = ()
    ) -> None:
        """Adds the records of an `Spf`, a `Dmarc` or a `Caa`.

        Args:
            name: The domain that the policy is for, as in `add`. A DMARC record goes to `_dmarc` under it.
            policy: The policy.
            ttl: The records' TTL in seconds. Default: as in `add`.
            ignore: The checks whose warnings are not wanted for these records. Default: none.
        """
        for record in policy._records(name):
            self.add(*record, ttl, ignore=ignore)

    @property
    def records(self) -> tuple[Record, ...]:
        """Every record, with the SOA first and the rest in DNS order."""
        return tuple(record for record, _, _ in self.final().parsed_records())

    def final(self) -> "Zone":
        """Returns the zone as it would be served now, including the records that it takes from other zones."""
        return self

    def parsed_records(self) -> Iterator[tuple[Record, Name, Data]]:
        """Yields each record together with its name and data as dnspython objects."""
        for owner in sorted(self._nodes):
            node, name = self._nodes[owner], owner.to_text()
            for key in sorted(node, key=lambda key: (key[0] != RdataType.SOA, key)):
                kind, ttl = dns.rdatatype.to_text(key[0]), min(node[key].ttls, default=self.ttl)
                # Tokens stay in the order of their calls, as their text is only a counter.
                for data in sorted(node[key].places, key=lambda data: "" if isinstance(data, str) else str(data)):
                    yield Record(name, kind, str(data), ttl, node[key].places[data]), owner, data

    @checks_types
    def has(self, name: Name, kind: RdataType | None = None) -> bool:
        """True if the zone has a record at a name.

        Args:
            name: An absolute dnspython name.
            kind: The record's type. Default: any type.
        """
        node = self._nodes.get(name, {})
        return bool(node) if kind is None else (kind, RdataType.NONE) in node

    @checks_types
    def data_at(self, name: Name, kind: RdataType) -> dict[Data, str]:
        """Returns the data of one name and type, each with the place that declared it.

        Args:
            name: An absolute dnspython name.
            kind: The records' type.
        """
        return dict(data_of(self._nodes.get(name, {}), kind))

    @checks_types
    def extended(self, records: Iterable[tuple[Name, RdataType, Data, str]]) -> "Zone":
        """Returns a copy of the zone with more records.

        Args:
            records: The name, type, data and place of each. The zone must not have that name and type yet.
        """
        zone = copy.copy(self)
        zone._nodes = {name: dict(node) for name, node in self._nodes.items()}
        zone._warnings, zone._doubtful = list(self._warnings), list(self._doubtful)
        for name, kind, data, place in records:
            zone._insert(name, kind, data, None, place)
        return zone

    def check(self) -> list[str]:
        """Raises ConfigError if the zone cannot be served as it stands, and returns its warnings.

        This sees the zone alone. Synth also counts the published hosts and the other zones of its server.
        """
        return check_together([self.final()])

    def _all_warnings(self, view: View) -> list[str]:
        doubtful = [(name, text) for name, text in self._doubtful if not lint.is_meant(name, self.apex, view)]
        found = Meaning(self.apex, self._nodes, view, {name for name, _ in doubtful}).warnings()
        warnings = sorted(dict.fromkeys([*self._warnings, *(text for _, text in doubtful), *found]), key=_file_and_line)
        if (more := len(warnings) - MAX_LISTED_WARNINGS) > 1:
            warnings[MAX_LISTED_WARNINGS:] = [f"{self._place}: there are {more:,} more warnings; fix these to see them"]
        return warnings

    def empty_names(self) -> list[Name]:
        """Returns the names that have no record of their own, but have other names under them."""
        above = {name.split(depth)[1] for name in self._nodes for depth in range(len(self.apex) + 1, len(name))}
        return sorted(name for name in above if not self.has(name) and not self.cut_above(name))

    @checks_types
    def cut_above(self, name: Name) -> Name | None:
        """Returns the highest delegation at or above a name, or the highest DNAME above it. None if there is neither.

        Args:
            name: An absolute dnspython name.
        """
        return cut_above(name, self.apex, self._nodes)

    def _missing(self, kinds: Iterator[RdataType]) -> list[str]:
        example = {RdataType.SOA: "ns1 hostmaster 1 7200 3600 1209600 300", RdataType.NS: "ns1"}
        return [
            f"{self._place}: {self.origin} has no {kind.name} record; add one such as `@ {kind.name} {example[kind]}`"
            for kind in kinds
            if not self.has(self.apex, kind)
        ]

    def _oversized(self) -> Iterator[str]:
        for owner, node in self._nodes.items():
            for (kind, _), records in node.items():
                known = (data for data in records.places if len(records.places) > 1 and not isinstance(data, str))
                if (size := sum(len(data.to_wire() or b"") + _RECORD_HEADER_BYTES for data in known)) > MAX_DATA_BYTES:
                    yield (
                        f"{records.place}: the {dns.rdatatype.to_text(kind)} records of {owner} have {size:,} bytes, "
                        f"and an answer holds {MAX_DATA_BYTES:,}; move some to another name"
                    )

    def _add_words(
        self, owner: Name, kind: RdataType, words: Sequence[str], origin: Name, ttl: int | None, place: str
    ) -> None:
        data = parse_data(kind, words, origin)
        slips = warnings_at(place, lint.in_data(data, words))
        self._insert(owner, kind, data, ttl, ignoring.after(slips, place) if slips else place)
        self._warnings.extend(slips)
        for name, text in lint.doubtful_targets(data, words, origin):
            self._doubtful.extend((name, warning) for warning in warnings_at(place, [("target", text)]))

    def _insert(self, owner: Name, kind: RdataType, data: Data, ttl: int | None, place: str) -> None:
        if not owner.is_subdomain(self.apex):
            raise ConfigError(f"{owner} is outside the zone {self.origin}; drop its final dot, or move it to its zone")
        if kind == RdataType.SOA and owner != self.apex:
            raise ConfigError(f"the SOA is at {owner}, but the origin is {self.origin}; correct one of them")
        if kind == RdataType.CNAME and owner == self.apex:
            raise ConfigError(f"a CNAME cannot be at {owner}, beside the zone's SOA and NS; use A and AAAA records")
        node, key = self._nodes.get(owner, {}), (kind, RdataType.NONE if isinstance(data, str) else data.covers())
        for (other, _), records in node.items():
            what = f"{owner} already has {dns.rdatatype.to_text(other)} at {records.place}"
            if RdataType.CNAME in (kind, other) and not (kind in _BESIDE_CNAME and other in _BESIDE_CNAME):
                raise ConfigError(f"{what}, and a CNAME must be alone at its name; remove one")
            if kind == other and kind in _ONLY_ONE and data not in records.places:
                raise ConfigError(f"{what}, and can have only one; remove one")
        records = self._nodes.setdefault(owner, node).setdefault(key, RecordSet())
        first = records.places.setdefault(data, place)
        if ignored := ignoring.ignored_at(place):  # it may repeat a record, such as one from `nameservers`
            records.places[data] = ignoring.ignoring(first, ignored)
        if ttl is not None:
            records.ttls.add(ttl)
        if owner != self.apex and lint.repeats(owner, self.apex):
            slip = ("name", f"the name is {owner}, with the origin twice; end it with a dot")
            self._warnings.extend(warnings_at(place, [slip]))


def check_together(zones: Sequence[Zone], elsewhere: Iterable[str] = ()) -> list[str]:
    """Does `Zone.check` for the final zones of one server, which answers the domains in `elsewhere` in another way."""
    with Problems() as problems:
        for zone in zones:
            problems.add(*zone._missing(iter((RdataType.SOA, RdataType.NS))), *zone._oversized())
    view = View(zones, elsewhere)
    return [warning for zone in zones for warning in zone._all_warnings(view)]


def _file_and_line(message: str) -> list[str]:
    return [part.zfill(9) for part in message.split(":", 2)[:2]]


def _parse_origin(origin: str) -> Name:
    apex = parse_name(origin, dns.name.root) if isinstance(origin, str) and origin and not is_token(origin) else None
    # It becomes a word of the Corefile. A slash is for the classless reverse zones of RFC 2317.
    if apex is None or not re.fullmatch(r"([-_/a-z0-9]+\.)+|\.", apex.to_text()):
        raise ConfigError("the origin must be a domain known at synth, such as 'example.com'")
    return apex


def _check_ttl(problems: Problems, ttl: object) -> None:
    check_number(problems, "ttl", "a token" if is_token(ttl) else ttl, 0, MAX_TTL)
