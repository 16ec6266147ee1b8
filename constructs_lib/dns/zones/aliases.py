"""Follows a CNAME through the zones of one server."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.dns.zones.record import targets
from constructs_lib.dns.zones.zone import Data, Zone

MAX_CHAIN = 8  # CoreDNS's file plugin stops following CNAMEs soon after this many


@dataclass(frozen=True)
class ChainEnd:
    """Where a CNAME leads."""

    description: str
    """The end of a sentence about the CNAME. It is empty if the chain ends at addresses."""
    name: Name | None = None
    addresses: dict[RdataType, list[Data]] = field(default_factory=dict)


class Aliases:
    def __init__(self, zones: Sequence[Zone]) -> None:
        self._zones = sorted(zones, key=lambda zone: -len(zone.apex))
        self._empty_names = cache(lambda zone: frozenset(zone.empty_names()))

    def follow(self, target: Data) -> ChainEnd:
        """`target` is the data of a CNAME record."""
        seen: list[Name] = []
        while len(seen) < MAX_CHAIN:
            if isinstance(target, str):
                return ChainEnd("leads to a name that only Terraform knows")
            (name,) = targets(target).values()
            if name in seen:
                return ChainEnd(f"leads in a circle through {name}")
            seen.append(name)
            zone = next((zone for zone in self._zones if name.is_subdomain(zone.apex)), None)
            if zone is None or zone.cut_above(name):
                return ChainEnd(f"ends at {name}, for which this server has no records", name)
            owner = self._answering(zone, name)
            if not (onward := zone.data_at(owner, RdataType.CNAME)):
                addresses = {kind: list(zone.data_at(owner, kind)) for kind in (RdataType.A, RdataType.AAAA)}
                return ChainEnd("" if any(addresses.values()) else f"ends at {name} with no address", name, addresses)
            (target,) = onward
        return ChainEnd(f"starts a chain of more than {MAX_CHAIN} CNAMEs")

    def _answering(self, zone: Zone, name: Name) -> Name:
        """Returns `name` if it exists, and otherwise the one wildcard that could answer for it (RFC 4592)."""
        closest = name
        while closest != zone.apex and not zone.has(closest) and closest not in self._empty_names(zone):
            closest = closest.parent()
        return name if closest == name else Name((b"*", *closest.labels))
