"""Reports the private records that a public zone gains."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from ipaddress import ip_address, ip_network

from gatehouse.review.documents import at, items
from gatehouse.review.exposure.network import name_of
from gatehouse.review.exposure.values import Endpoint, Exposure, Snapshot
from gatehouse.review.fields import count
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import Item
from gatehouse.review.pod_template import TEMPLATE
from gatehouse.review.readers.zone_text import readable, records_of, zone_files

# `is_private` has the ranges for documentation too, and lacks the tailnet's.
_RANGES = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 fc00::/7 fe80::/10 ::1"
_PRIVATE = [ip_network(each) for each in _RANGES.split()]
_MAX_NAMED = 3

_Record = tuple[str, str, str]  # owner, type, data


def published(exposure: Exposure, before: Sequence[Item], after: Sequence[Item]) -> Iterator[tuple[str, Finding]]:
    """A record is private if its address is, or if only a private server had it. Yields each finding with its stack."""
    old, new = _zones(exposure.before, before), _zones(exposure.after, after)
    for name, servers in new.items():
        public = [text for server, text in old.get(name, ()) if server.public]
        private = [text for server, text in old.get(name, ()) if not server.public]
        # A zone that becomes public as a whole has a line of its own.
        for server, text in (each for each in servers if each[0].public and public and each[1] not in public):
            now, *earlier = _records([text, *public, *private], name)
            gained, inside = now.difference(*earlier[: len(public)]), set[_Record]().union(*earlier[len(public) :])
            if lines := sorted(" ".join(each) for each in gained if each in inside or _has_private_address(each)):
                more = len(lines) > _MAX_NAMED
                named = ", ".join(lines[:_MAX_NAMED]) + ", and more" * more
                said = f"now answers {count(len(lines), 'private record')} publicly at {server.through}: {named}"
                yield server.stack, Finding(Level.CHECK, name, said, tuple(lines) * more, about=("records",))


def _zones(side: Snapshot, objects: Sequence[Item]) -> dict[str, list[tuple[Endpoint, str]]]:
    """For each zone's name, its servers, each with the text of its zone file."""
    answering: dict[str, dict[str, list[Endpoint]]] = defaultdict(lambda: defaultdict(list))
    for each in (each for each in side.endpoints if each.kind == "zone"):
        answering[each.through][each.host].append(each)
    config_maps = {name_of(item): item for item in objects if item.kind == "ConfigMap"}
    found: dict[str, list[tuple[Endpoint, str]]] = defaultdict(list)
    for workload in (item for item in objects if item.kind in TEMPLATE and name_of(item) in answering):
        volumes = items(at(workload.body, *TEMPLATE[workload.kind], "spec", "volumes"))
        sources = (each for volume in volumes for each in (volume, *items(at(volume, "projected", "sources"))))
        mounted = (config_maps.get(f"{workload.namespace}/{at(each, 'configMap', 'name')}") for each in sources)
        for origin, holder, key in zone_files([each.body.get("data") for each in mounted if each]):
            name = origin.removesuffix(".") or "."
            found[name] += ((server, holder[key]) for server in answering[name_of(workload)][name])
    return found


def _records(texts: list[str], name: str) -> list[set[_Record]]:
    """A zone file that cannot be read has a line of its own."""
    return [
        {
            (owner.removesuffix("."), *readable(kind, data))
            for (owner, kind), records in zone.items()
            for _, data in records
            if kind != "SOA"
        }
        for zone in records_of(texts, name.removesuffix(".") + ".") or [{} for _ in texts]
    ]


def _has_private_address(record: _Record) -> bool:
    try:
        return record[1] in ("A", "AAAA") and any(ip_address(record[2]) in each for each in _PRIVATE)
    except ValueError:  # known only at apply
        return False
