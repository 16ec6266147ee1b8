"""Finds the records of a zone whose queries go to another server block. CoreDNS picks the most specific one."""

from collections.abc import Collection, Iterator, Sequence

import dns.exception
import dns.name
from dns.name import Name

from constructs_lib.dns.zones.ignoring import warnings_at
from constructs_lib.dns.zones.record import Record
from constructs_lib.dns.zones.zone import Data, Zone

_Sets = dict[tuple[Name, str], dict[tuple[Data, int], Record]]


def hidden_records(zones: Sequence[Zone], blocks: Collection[str], signed: Collection[str]) -> Iterator[str]:
    """Yields warnings. `blocks` has the zone of each server block, and `signed` the origin of each signed zone."""
    served = {zone.apex: zone for zone in zones}
    takers = {*served, *filter(None, map(_name, blocks))}
    for zone in zones:
        below = {name for name in takers if name != zone.apex and name.is_subdomain(zone.apex)}
        if not below:
            continue
        theirs = {name: _sets(served[name]) for name in below & served.keys()}
        for (name, kind), records in _sets(zone).items():
            taker = next((each for n in range(len(name), 0, -1) if (each := name.split(n)[1]) in below), None)
            # `Zone.check` has the warning for what lies under a delegation.
            if (
                taker is None
                or zone.cut_above(name)
                or theirs.get(taker, {}).get((name, kind), {}).keys() == records.keys()
            ):
                continue
            what = "the zone" if taker in served else "the stub domain or server block"
            text = (
                f"is never served, as {what} {taker} on the same server takes its queries; move it there, or remove it"
            )
            yield from warnings_at(next(iter(records.values())).place, [("hidden", f"{name} {kind} {text}")])
        for child in sorted(theirs):
            is_next = not any(other != child and child.is_subdomain(other) for other in theirs)
            if zone.origin in signed and is_next and not zone.cut_above(child):
                yield (
                    f"{zone.origin} is signed and does not delegate {child}, so validating resolvers may refuse that "
                    f"zone's answers; add its NS records to {zone.origin}"
                )


def _name(zone: str) -> Name | None:
    try:
        return dns.name.from_text(zone)
    except dns.exception.DNSException:
        return None


def _sets(zone: Zone) -> _Sets:
    found: _Sets = {}
    for record, name, data in zone.parsed_records():
        found.setdefault((name, record.type), {})[data, record.ttl] = record
    return found
