"""Zones that are made from other zones. They are worked out at synth, so they include records that are added later."""

import copy
import ipaddress
from collections.abc import Callable, Sequence

import dns.reversename
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.checks.errors import ConfigError, Problems, checks_types, shown
from constructs_lib.dns.zones.record import parse_data, targets
from constructs_lib.dns.zones.zone import Zone

_ADDRESSES = (RdataType.A, RdataType.AAAA)


class OverlayZone(Zone):
    """Another view of a zone, for split-horizon DNS. A record added here hides those of the same name and type in it.

    An address record hides both the A and the AAAA records of its name, so no client gets the other view's address.

    Args:
        base: The zone whose other records show through.
    """

    _is_derived = True

    @checks_types
    def __init__(self, base: Zone) -> None:
        super().__init__(base.origin, ttl=base.ttl)
        self._base = base

    def final(self) -> Zone:
        return self._over(self._base.final())

    def _over(self, base: Zone) -> Zone:
        zone = copy.copy(base)
        zone._nodes = dict(base._nodes)
        zone._warnings, zone._doubtful = base._warnings + self._warnings, base._doubtful + self._doubtful
        for name, own in self._nodes.items():
            hidden = {RdataType.CNAME, *(_ADDRESSES if any(kind in _ADDRESSES for kind, _ in own) else ())}
            below = {} if self.has(name, RdataType.CNAME) else base._nodes.get(name, {})
            zone._nodes[name] = {key: records for key, records in below.items() if key[0] not in hidden} | own
        return zone


class ReverseZone(Zone):
    """A reverse zone with a PTR record for each address record of other zones that lies in a network.

    An address with several names gets a PTR record for each, unless you `add` one yourself.

    Args:
        network: A network such as "192.0.2.0/24". One smaller than a /24 is named as in RFC 2317, such as
            `128/25.2.0.192.in-addr.arpa`.
        zones: The zones that have the A and AAAA records.
        nameservers: Absolute names for its NS records. Default: those of the first zone.
    """

    _is_derived = True

    def __init__(self, network: str, zones: Sequence[Zone], *, nameservers: Sequence[str] = ()) -> None:
        with Problems(f"ReverseZone {network}") as problems:
            self._zones = problems.members("zones", zones)
            for zone in self._zones or [None]:
                if not isinstance(zone, Zone):
                    problems.add(f"zones has {shown(zone)}; list the Zone objects that have the address records")
            for name in problems.members("nameservers", nameservers):
                if not str(name).endswith("."):
                    problems.add(
                        f"nameservers has {shown(name)}, which would lie in the reverse zone; end it with a dot"
                    )
            try:
                self._network = ipaddress.ip_network(str(network))
            except ValueError:
                raise ConfigError(
                    "that is not a network; write its first address and length, as in 192.0.2.0/24"
                ) from None
            origin = self._origin()
        super().__init__(origin, nameservers=nameservers, ttl=self._zones[0].ttl)

    @property
    def _is_classless(self) -> bool:
        return self._network.version == 4 and self._network.prefixlen > 24

    def _origin(self) -> str:
        length, step = self._network.prefixlen, 8 if self._network.version == 4 else 4
        labels = self._network.network_address.reverse_pointer.split(".")
        if self._is_classless:
            return ".".join([f"{labels[0]}/{length}", *labels[1:]])
        if length % step:
            raise ConfigError(
                f"one reverse zone cannot hold a /{length}; make one for each /{length - length % step + step} in it"
            )
        return ".".join(labels[-2 - length // step :])

    def final(self) -> Zone:
        return self._of([each.final() for each in self._zones])

    def _of(self, forward: Sequence[Zone]) -> Zone:
        zone = Zone(self.origin, ttl=self.ttl)
        zone._nodes = {name: dict(node) for name, node in self._nodes.items()}
        zone._warnings, zone._doubtful = list(self._warnings), self._doubtful
        for kind in (RdataType.SOA, RdataType.NS):
            if not self.has(self.apex, kind):
                for data, place in forward[0].data_at(forward[0].apex, kind).items():
                    zone._insert(self.apex, kind, data, None, place)
        for each in forward:
            for record, name, data in each.parsed_records():
                if record.type not in ("A", "AAAA") or name.is_wild():
                    continue
                if isinstance(data, str):
                    zone._warnings.append(f"{record.place}: {name} is known only at apply, so {self.origin} lacks it")
                elif (owner := self._owner(record.value)) and not self.has(owner) and not zone.cut_above(owner):
                    zone._insert(
                        owner, RdataType.PTR, parse_data(RdataType.PTR, [record.name], self.apex), None, record.place
                    )
        return zone

    def _owner(self, address: str) -> Name | None:
        if ipaddress.ip_address(address) not in self._network:
            return None
        name = dns.reversename.from_address(address)
        return Name((name.labels[0], *self.apex.labels)) if self._is_classless else name


def derived(zone: Zone, forward: Callable[[Zone], Zone]) -> Zone:
    """Returns `zone.final()`, except that a reverse zone reads each of its zones through `forward`."""
    if isinstance(zone, OverlayZone):
        return zone._over(derived(zone._base, forward))
    return zone._of([forward(each) for each in zone._zones]) if isinstance(zone, ReverseZone) else zone.final()


def base_of(zone: Zone) -> Zone | None:
    return zone._base if isinstance(zone, OverlayZone) else None


def delegation(zone: Zone) -> list[tuple[Name, RdataType, str]]:
    """Returns the NS records that the zone's parent needs, and their glue. A value may be a token."""
    servers = zone.data_at(zone.apex, RdataType.NS)
    names = sorted(name for data in servers if not isinstance(data, str) for name in targets(data).values())
    records = [(zone.apex, RdataType.NS, name.to_text()) for name in names]
    for name in (name for name in names if name.is_subdomain(zone.apex)):
        for kind in _ADDRESSES:
            values = sorted(zone.data_at(name, kind), key=lambda data: "" if isinstance(data, str) else str(data))
            records += [(name, kind, str(data)) for data in values]
    return records
