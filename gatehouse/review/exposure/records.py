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
from gatehouse.review.readers.zone_text import followed_in, readable, records_of, zone_files

# `is_private` has the ranges for documentation too, and lacks the tailnet's.
_RANGES = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 fc00::/7 fe80::/10 ::1"
_PRIVATE = [ip_network(each) for each in _RANGES.split()]
_ADDRESSES = ("A", "AAAA")
_MAX_NAMED = 3

_Record = tuple[str, str, str]  # owner, type, data


def published(exposure: Exposure, before: Sequence[Item], after: Sequence[Item]) -> Iterator[tuple[str, Finding]]:
    """Yields each finding with its stack.

    A record is private if its address is, if it follows an internal load balancer, or if only a private server had it.
    """
    old, new = zones_of(exposure.before, before), zones_of(exposure.after, after)
    ports = [each for each in exposure.after.endpoints if each.kind == "port"]
    internal = {f"Service {each.through}" for each in ports if each.internal or not each.public}
    for name, servers in new.items():
        public = [text for server, text in old.get(name, ()) if server.public]
        private = [text for server, text in old.get(name, ()) if not server.public]
        # A zone that becomes public as a whole has a line of its own.
        for server, text in (each for each in servers if each[0].public and public and each[1] not in public):
            now, *earlier = _records([text, *public, *private], name)
            gained, inside = now.difference(*earlier[: len(public)]), set[_Record]().union(*earlier[len(public) :])
            followed = {pair for each in public for pair in followed_in(each).items()}
            hidden = {
                host.removesuffix("."): f"follows the internal load balancer of {source}"
                for host, source in followed_in(text).items() - followed
                if source in internal
            }
            found = (each for each in gained if each in inside or (each[1] in _ADDRESSES and is_private(each[2])))
            lines = [" ".join(each) for each in found if not (each[0] in hidden and each[1] in _ADDRESSES)]
            if lines := sorted([*lines, *map(" ".join, hidden.items())]):
                more = len(lines) > _MAX_NAMED
                named = ", ".join(lines[:_MAX_NAMED]) + ", and more" * more
                said = f"now answers {count(len(lines), 'private record')} publicly at {server.through}: {named}"
                yield server.stack, Finding(Level.CHECK, name, said, tuple(lines) * more, about=("records",))


def zones_of(side: Snapshot, objects: Sequence[Item]) -> dict[str, list[tuple[Endpoint, str]]]:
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


def is_private(address: str) -> bool:
    try:
        return any(ip_address(address) in each for each in _PRIVATE)
    except ValueError:  # a name, or known only at apply
        return False
