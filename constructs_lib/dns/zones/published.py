"""The records that ingress controllers add to a CoreDns. They never enter the user's Zone."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import dns.name
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.zones.aliases import Aliases
from constructs_lib.dns.zones.derived import base_of, derived
from constructs_lib.dns.zones.record import parse_data, targets
from constructs_lib.dns.zones.zone import Data, Zone, check_together
from constructs_lib.kube.followed import Followed
from constructs_lib.routing.records import FOLLOWS

Addresses = dict[RdataType, list[Data]]
_CNAME_FIX = (
    "give the load balancer fixed addresses and list them in addresses=, hand the zone to a provider that has alias "
    "records with ExternalDns, or pass record=False"
)


def record_type(address: str) -> RdataType:
    """The type of the record for a member of `addresses`. A token stands for an IPv4 address."""
    if is_token(address):
        return RdataType.A
    return RdataType.CNAME if not is_ip_address(address) else RdataType.AAAA if ":" in address else RdataType.A


class _Host(NamedTuple):
    zone: Zone
    wanted: Addresses
    place: str
    followed: Followed | None

    def is_like(self, other: "_Host") -> bool:
        return all(set(data) == set(other.wanted[kind]) for kind, data in self.wanted.items())


class PublishedRecords:
    """The published hosts of one server.

    It joins `servers`, the list of those of every server in the app, whose hosts reach its derived zones.
    `can_follow` tells whether its stack can read a load balancer's status.
    """

    def __init__(
        self, zones: Sequence[Zone], servers: list["PublishedRecords"], can_follow: Callable[[Followed], bool]
    ) -> None:
        self._zones = sorted(zones, key=lambda zone: -len(zone.apex))  # the most specific first
        self._servers, self._can_follow = servers, can_follow
        servers.append(self)
        self._hosts: dict[Name, _Host] = {}
        self._followed: set[Followed] = set()
        self.following: dict[Name, Followed] = {}
        """The hosts whose records come from a load balancer. `served_zones` gives each an A record with its mark."""
        self.need_addresses: dict[Followed, list[str]] = {}
        """Why a name would not do for some hosts of a load balancer. `served_zones` fills it."""

    @property
    def followed(self) -> set[Followed]:
        """The load balancers of the controllers that write here, and of the hosts that show through so far."""
        self._followed.update(host.followed for host in self._shown_through(lambda _: None).values() if host.followed)
        return self._followed

    def zone_of(self, host: str) -> Zone | None:
        name = dns.name.from_text(host)
        return next((zone for zone in self._zones if name.is_subdomain(zone.apex)), None)

    def add(self, host: str, source: Sequence[str] | Followed, place: str) -> None:
        """Points a host of one of the zones at addresses, at another name, or at whatever a load balancer gets."""
        name, zone = dns.name.from_text(host), self.zone_of(host)
        assert zone is not None
        wanted: Addresses = {RdataType.A: [], RdataType.AAAA: [], RdataType.CNAME: []}
        if isinstance(source, Followed):
            wanted[RdataType.A].append(source.mark)
        else:
            for address in source:
                kind = record_type(address)
                wanted[kind].append(address if is_token(address) else parse_data(kind, [address], dns.name.root))
        new = _Host(zone, wanted, place, source if isinstance(source, Followed) else None)
        if not (first := self._hosts.setdefault(name, new)).is_like(new):
            raise ConfigError(
                f"{host} would point at {_listed(wanted)}, but {first.place} points it at {_listed(first.wanted)}; "
                "pass record=False to one, or give each controller its own dns"
            )

    def served_zones(self, warn: Callable[[str], None], blocks: Collection[str] = ()) -> list[Zone]:
        """Returns checked copies of the zones, with the published records.

        A host that is a CNAME gets no records, and must lead to its addresses. Call this at synth, when the zones
        are final. `blocks` has the domain of each server block.
        """
        final = {zone: derived(zone, self._with_addresses) for zone in self._zones}
        added: dict[Zone, list[tuple[Name, RdataType, Data, str]]] = {zone: [] for zone in final.values()}
        refused = []
        for name, host in (self._hosts | self._shown_through(warn)).items():
            if (zone := final[host.zone]).has(name, RdataType.CNAME):
                continue
            if not (refusal := self._as_alias(name, host, zone)):
                added[zone].extend(_lacking(zone, name, host))
                if host.followed:
                    self.following.setdefault(name, host.followed)
            elif name in self._hosts:
                refused.append(refusal)
            else:
                warn(f"{name} does not show through the overlay; give it an address there. {refusal}")
        served = [zone.extended(records) if records else zone for zone, records in added.items()]
        aliases = Aliases(served)  # a CNAME may lead to another published host
        with Problems() as problems:
            problems.add(*refused)
            for name, (given, wanted, place, _) in self._hosts.items():
                for obstacle in _obstacles(final[given], name, wanted, aliases, warn):
                    problems.add(f"{place} points {name} at {_listed(wanted)}, but {obstacle}, or pass record=False")
            for warning in check_together(served, blocks):
                warn(warning)
        for warning in self._warnings(final):
            warn(warning)
        return served

    def _published(self, zone: Zone) -> dict[Name, list[_Host]]:
        """Returns the hosts of a zone with those that show through it. This server's view wins if it has the zone."""
        found = self._below(zone)
        own: dict[Name, list[_Host]] = {}
        for server in [self] if zone in self._zones else self._servers:
            for name, host in server._hosts.items():
                if host.zone is zone:
                    own.setdefault(name, []).append(host)
        return found | own

    def _below(self, zone: Zone) -> dict[Name, list[_Host]]:
        """Returns the hosts of an overlay's base, except those to which the overlay gives an address or a CNAME."""
        below = self._published(base) if (base := base_of(zone)) else {}
        return {name: hosts for name, hosts in below.items() if not any(zone.has(name, k) for k in hosts[0].wanted)}

    def _shown_through(self, warn: Callable[[str], None]) -> dict[Name, _Host]:
        """Returns the hosts that its overlays take from the servers of their bases."""
        found = {}
        for zone in self._zones:
            below = self._below(zone)
            final = zone.final() if below else zone
            for name, (host, *others) in below.items():
                if name in self._hosts or self.zone_of(name.to_text()) is not zone or final.cut_above(name):
                    continue
                if other := next((other for other in others if not other.is_like(host)), None):
                    why = f"{other.place} points it elsewhere"
                elif host.followed and not self._can_follow(host.followed):
                    why = f"it follows {host.followed}, which is in another cluster"
                else:
                    found[name] = host._replace(zone=zone)
                    continue
                warn(f"{host.place}: {name} does not show through the overlay, as {why}; give it an address there")
        return found

    def _with_addresses(self, zone: Zone) -> Zone:
        """Returns a zone with the addresses of its published hosts, for a reverse zone to read."""
        final = derived(zone, self._with_addresses)
        return final.extended(
            record
            for name, hosts in self._published(zone).items()
            for host in hosts
            if not host.followed and not host.wanted[RdataType.CNAME] and not final.has(name, RdataType.CNAME)
            for record in _lacking(final, name, host)
        )

    def _as_alias(self, name: Name, host: _Host, zone: Zone) -> str | None:
        """Returns the mistake if a host must be a CNAME and cannot. If only Terraform can tell, it notes that."""
        _, wanted, place, followed = host
        if any(name in targets(data).values() for data in wanted[RdataType.CNAME] if not isinstance(data, str)):
            return f"{place} would point {name} at itself; pass record=False, and give it its addresses"
        if (refusal := _cname_refusal(name, zone)) is None:
            return None
        if wanted[RdataType.CNAME]:
            return f"{place}: addresses has the name {_listed(wanted)}, but {refusal}"
        if followed and followed.has_name:
            return f"{place}: AWS gives {followed} a name and no address, but {refusal}"
        if followed:
            self.need_addresses.setdefault(followed, []).append(refusal)
        return None

    def _warnings(self, final: dict[Zone, Zone]) -> Iterator[str]:
        """A wildcard does not answer for a name that has records of its own, even if none is an address."""
        for wildcard, (given, _, place, _) in self._hosts.items():
            if wildcard.is_wild():
                zone = final[given]
                types: dict[Name, set[str]] = {}
                for record, name, _ in zone.parsed_records():
                    if name != zone.apex and name.parent() == wildcard.parent() and name not in self._hosts:
                        types.setdefault(name, set()).add(record.type)
                for name, found in types.items():
                    if not found & {"A", "AAAA", "CNAME", "NS"} and not name.labels[0].startswith((b"_", b"*")):
                        yield f"{place}: {name} has other records, so {wildcard} gives it no address; publish it too"


def _lacking(zone: Zone, name: Name, host: _Host) -> list[tuple[Name, RdataType, Data, str]]:
    kinds = (kind for kind in host.wanted if not zone.has(name, kind))
    return [(name, kind, data, host.place) for kind in kinds for data in host.wanted[kind]]


def _cname_refusal(name: Name, zone: Zone) -> str | None:
    """Says why a published host cannot be a CNAME, if it cannot. `zone` has only the user's records."""
    if name == zone.apex:
        why = "it is the apex of its zone, which must have SOA and NS records, and a CNAME must be alone at its name"
    elif zone.has(name):
        why = "it has other records, and a CNAME must be alone at its name"
    elif kinds := [kind.name for kind in (RdataType.NS, RdataType.MX) if name in _named_at_apex(zone, kind)]:
        why = f"the zone's {kinds[0]} record names it, and that must not lead to an alias (RFC 2181)"
    else:
        return None
    return f"{name.to_text(omit_final_dot=True)} cannot be a CNAME: {why}; {_CNAME_FIX}"


def _named_at_apex(zone: Zone, kind: RdataType) -> set[Name]:
    known = (data for data in zone.data_at(zone.apex, kind) if not isinstance(data, str))
    return {name for data in known for name in targets(data).values()}


def _obstacles(
    zone: Zone, name: Name, wanted: Addresses, aliases: Aliases, warn: Callable[[str], None]
) -> Iterator[str]:
    if cut := zone.cut_above(name):
        yield f"the zone {zone.origin} hands {cut} elsewhere; give that zone to the same CoreDns"
    for target, place in zone.data_at(name, RdataType.CNAME).items():
        end, alias = aliases.follow(target), f"CNAME {_listed({RdataType.CNAME: [target]})}"
        if any(end == aliases.follow(each) and end.name for each in wanted[RdataType.CNAME]):
            return
        if end.description or any(found and set(found) != set(wanted[kind]) for kind, found in end.addresses.items()):
            outcome = end.description or f"ends at {_listed(end.addresses)}"
            yield f"{place} gives it {alias}, which {outcome}; remove that record, point it at a published host"
        elif lacking := {kind: data for kind, data in wanted.items() if data and not end.addresses.get(kind)}:
            fix = f"add that to {end.name}"
            warn(f"{place}: {name} is published, but its {alias} does not lead to {_listed(lacking)}; {fix}")
    for kind in (RdataType.A, RdataType.AAAA):
        found = zone.data_at(name, kind)
        if found and set(found) != set(wanted[kind]):
            place = next(iter(found.values()))
            yield f"{place} gives it {kind.name} {_listed({kind: list(found)})}; remove that record"


def _listed(addresses: Addresses) -> str:
    values = (data for kind in addresses.values() for data in kind)
    return ", ".join("(known at apply)" if is_token(data) else str(data).removeprefix(FOLLOWS) for data in values)
