"""Leads ACME's DNS-01 questions to a server that takes updates, which CoreDNS does not.

`_acme-challenge.HOST` is a fixed CNAME into the child zone `_challenges.ORIGIN`, which CoreDNS forwards to that
server. So a challenge changes nothing that CoreDNS, a secondary or Terraform holds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import dns.name
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.contract import ACME_LABEL, ACME_ZONE
from constructs_lib.dns.zones.dnssec import DnssecKey
from constructs_lib.dns.zones.node import data_of, has_address
from constructs_lib.dns.zones.record import parse_data, parse_type, targets
from constructs_lib.dns.zones.view import View
from constructs_lib.dns.zones.zone import Data, Zone

_APEX = "_apex"  # stands for the zone's own name, which no host's label can be
_Addition = tuple[Name, RdataType, Data, str]


@dataclass(frozen=True)
class ChallengeZone:
    origin: str
    name_servers: Sequence[str]
    names: Mapping[str, str]
    """The name of the TXT record for each host, which has no `*.`."""


@dataclass
class Challenges:
    address: str
    """That of the server that takes the updates."""
    name_servers: Sequence[str]
    """As the user gave them. If there are none, each zone's own are used."""
    hosts: Callable[[], Mapping[str, str]]
    """Returns the hosts that need a challenge, each with the place that asked for it."""
    zones: list[ChallengeZone] = field(default_factory=list)
    """Filled by `added`."""

    def added(self, zones: Sequence[Zone], keys: Sequence[DnssecKey], secondaries: Sequence[str]) -> list[Zone]:
        """Returns the zones with the records that their challenges need."""
        wanted: dict[Zone, dict[Name, str]] = {zone: {} for zone in zones}
        for host, place in sorted(self.hosts().items()):
            name = dns.name.from_text(host.removeprefix("*."))
            zone = max((zone for zone in zones if name.is_subdomain(zone.apex)), key=lambda zone: len(zone.apex))
            wanted[zone].setdefault(name, place)
        result, view = [], View(zones)
        with Problems() as problems:
            for server in self.name_servers:
                if (node := view.find(dns.name.from_text(server))) is not None and not has_address(node):
                    problems.add(f"its issuer's name_servers has {server}, which has no address; add its A record")
            for zone, hosts in wanted.items():
                with problems.catching():
                    if hosts:
                        place = next(iter(hosts.values()))
                        servers = self.name_servers or _own_name_servers(zone, view, secondaries, place)
                        signing = [key for key in keys if key.origin == zone.origin]
                        zone = zone.extended(self._records(zone, hosts, servers, signing))
                    result.append(zone)
        return result

    def _records(
        self, zone: Zone, hosts: Mapping[Name, str], servers: Sequence[str], keys: Sequence[DnssecKey]
    ) -> list[_Addition]:
        child, first = dns.name.from_text(ACME_ZONE, zone.apex), next(iter(hosts.values()))
        records = list(zone.parsed_records())
        taken = {name: record.place for record, name, _ in records}
        with Problems() as problems:
            for name in (name for name in taken if name.is_subdomain(child)):
                problems.add(f"{taken[name]}: {name} is in {child}, which holds the challenges of {first}; rename it")
            for host, place in hosts.items():
                if (own := _alias(host, place)) in taken:
                    problems.add(f"{taken[own]}: {own} must lead to the challenge of {place}; remove this record")
        names = {host: _target(host, zone.apex, child) for host in hosts}
        added = [_record(child, RdataType.NS, server, first) for server in servers]
        added += [_record(child, RdataType.DS, key._digest(str(child)), first) for key in keys]
        added += [_record(_alias(host, ""), RdataType.CNAME, str(names[host]), hosts[host]) for host in hosts]
        by_text = {host.to_text(omit_final_dot=True): str(name) for host, name in names.items()}
        self.zones.append(ChallengeZone(str(child), servers, by_text))
        return [*added, *_wildcards_kept(zone, hosts)]


def _alias(host: Name, place: str) -> Name:
    try:
        return dns.name.from_text(ACME_LABEL, host)
    except dns.name.NameTooLong:
        raise ConfigError(f"{place}: {host} leaves no room for the label {ACME_LABEL}; use a shorter host") from None


def _target(host: Name, apex: Name, child: Name) -> Name:
    return dns.name.from_text(_APEX, child) if host == apex else host.relativize(apex).concatenate(child)


def _record(name: Name, kind: RdataType, text: str, place: str) -> _Addition:
    return name, kind, parse_data(kind, text.split(), dns.name.root), place


def _own_name_servers(zone: Zone, view: View, secondaries: Sequence[str], place: str) -> list[str]:
    """A secondary has no copy of the challenges and does not forward, so only the names of this server will do."""
    known = (data for data in zone.data_at(zone.apex, RdataType.NS) if not isinstance(data, str))
    names = sorted(targets(data)["target"] for data in known)
    if not secondaries:
        return list(map(str, names))
    (soa,) = zone.data_at(zone.apex, RdataType.SOA)
    assert not isinstance(soa, str)
    primary, others = targets(soa)["mname"], {each.rpartition(":")[0].strip("[]") for each in secondaries}
    node = view.find(primary) or {}
    addresses = {str(data) for kind in (RdataType.A, RdataType.AAAA) for data in data_of(node, kind)}
    if primary not in names or not addresses or addresses & others:
        why = "is not among its NS records" if primary not in names else "is a secondary, or may be one"
        raise ConfigError(
            f"{place}: only this server can answer challenges, and {primary}, the primary in the SOA record of "
            f"{zone.origin}, {why}; give the AcmeIssuer name_servers=, with a name at which the internet reaches it"
        )
    return [str(primary)]


def _wildcards_kept(zone: Zone, hosts: Mapping[Name, str]) -> Iterator[_Addition]:
    """A record under a name makes that name exist, so a wildcard no longer answers for it or under it (RFC 4592).

    Each name that comes to exist in this way gets the wildcard's records, and a wildcard of its own.
    """
    records = list(zone.parsed_records())
    existing = {name for _, name, _ in records}.union(zone.empty_names())
    sources: dict[Name, Name] = {}
    for host in hosts:
        new = [name for depth in range(len(zone.apex), len(host) + 1) if (name := host.split(depth)[1]) not in existing]
        for name in new:
            sources[name] = sources[dns.name.from_text("*", name)] = dns.name.from_text("*", new[0].parent())
    wild = [(record, name, data) for record, name, data in records if name.is_wild()]
    for name, source in sources.items():
        yield from ((name, parse_type(record.type), data, record.place) for record, at, data in wild if at == source)
