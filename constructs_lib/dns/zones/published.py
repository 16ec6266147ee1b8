"""The address records that ingress controllers add to a CoreDns. They never enter the user's Zone."""

import ipaddress
from collections.abc import Callable, Iterator, Sequence

import dns.name
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.zones.aliases import Aliases
from constructs_lib.dns.zones.record import parse_data
from constructs_lib.dns.zones.zone import Data, Zone

Addresses = dict[RdataType, list[Data]]


class PublishedRecords:
    def __init__(self, zones: Sequence[Zone]) -> None:
        self._zones = sorted(zones, key=lambda zone: -len(zone.apex))  # the most specific first
        self._hosts: dict[Name, tuple[Zone, Addresses, str]] = {}

    def add(self, host: str, addresses: Sequence[str], place: str) -> None:
        """Points `host` at `addresses`. A token among them stands for an IPv4 address."""
        name = dns.name.from_text(host)
        zone = next((zone for zone in self._zones if name.is_subdomain(zone.apex)), None)
        if zone is None:
            origins = ", ".join(sorted(zone.origin for zone in self._zones)) or "it has none"
            raise ConfigError(
                f"{host} is outside every zone of its dns ({origins}); add the zone, or pass record=False"
            )
        wanted: Addresses = {RdataType.A: [], RdataType.AAAA: []}
        for address in addresses:
            kind = RdataType.A if is_token(address) or ipaddress.ip_address(address).version == 4 else RdataType.AAAA
            wanted[kind].append(address if is_token(address) else parse_data(kind, [address], zone.apex))
        _, first, first_place = self._hosts.setdefault(name, (zone, wanted, place))
        if any(set(first[kind]) != set(wanted[kind]) for kind in wanted):
            raise ConfigError(
                f"{host} would point at {_listed(wanted)}, but {first_place} points it at {_listed(first)}; "
                "pass record=False to one, or give each controller its own dns"
            )

    def served_zones(self, warn: Callable[[str], None]) -> list[Zone]:
        """Returns checked copies of the zones, with the published records.

        A host that is a CNAME gets no records, and must lead to its addresses. Call this at synth, when the zones
        are final.
        """
        final = {zone: zone.final() for zone in self._zones}
        added: dict[Zone, list[tuple[Name, RdataType, Data, str]]] = {zone: [] for zone in final.values()}
        for name, (given, wanted, place) in self._hosts.items():
            if not (zone := final[given]).has(name, RdataType.CNAME):
                lacking = (kind for kind in wanted if not zone.has(name, kind))
                added[zone].extend((name, kind, data, place) for kind in lacking for data in wanted[kind])
        served = [zone.extended(records) if records else zone for zone, records in added.items()]
        aliases = Aliases(served)  # a CNAME may lead to another published host
        with Problems() as problems:
            for name, (given, wanted, place) in self._hosts.items():
                for obstacle in _obstacles(final[given], name, wanted, aliases, warn):
                    problems.add(f"{place} points {name} at {_listed(wanted)}, but {obstacle}, or pass record=False")
            for zone in final.values():
                with problems.catching():
                    for warning in zone.check():
                        warn(warning)
        for warning in self._warnings(final):
            warn(warning)
        return served

    def _warnings(self, final: dict[Zone, Zone]) -> Iterator[str]:
        """A wildcard does not answer for a name that has records of its own, even if none is an address."""
        for wildcard, (given, _, place) in self._hosts.items():
            if wildcard.is_wild():
                zone = final[given]
                types: dict[Name, set[str]] = {}
                for record, name, _ in zone.parsed_records():
                    if name != zone.apex and name.parent() == wildcard.parent() and name not in self._hosts:
                        types.setdefault(name, set()).add(record.type)
                for name, found in types.items():
                    if not found & {"A", "AAAA", "CNAME", "NS"} and not name.labels[0].startswith((b"_", b"*")):
                        yield f"{place}: {name} has other records, so {wildcard} gives it no address; publish it too"


def _obstacles(
    zone: Zone, name: Name, wanted: Addresses, aliases: Aliases, warn: Callable[[str], None]
) -> Iterator[str]:
    if cut := zone.cut_above(name):
        yield f"the zone {zone.origin} hands {cut} elsewhere; give that zone to the same CoreDns"
    for target, place in zone.data_at(name, RdataType.CNAME).items():
        end, alias = aliases.follow(target), f"CNAME {_listed({RdataType.CNAME: [target]})}"
        if end.description or any(found and set(found) != set(wanted[kind]) for kind, found in end.addresses.items()):
            outcome = end.description or f"ends at {_listed(end.addresses)}"
            yield f"{place} gives it {alias}, which {outcome}; remove that record, point it at a published host"
        elif lacking := {kind: data for kind, data in wanted.items() if data and not end.addresses[kind]}:
            fix = f"add that to {end.name}"
            warn(f"{place}: {name} is published, but its {alias} does not lead to {_listed(lacking)}; {fix}")
    for kind in wanted:
        found = zone.data_at(name, kind)
        if found and set(found) != set(wanted[kind]):
            place = next(iter(found.values()))
            yield f"{place} gives it {kind.name} {_listed({kind: list(found)})}; remove that record"


def _listed(addresses: Addresses) -> str:
    values = (data for kind in addresses.values() for data in kind)
    return ", ".join("(known at apply)" if isinstance(data, str) else str(data) for data in values)
