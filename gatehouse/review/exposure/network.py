"""Finds the ways in to each Service and to the pods of each workload."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any

from constructs_lib.contract import PORT_ANNOTATION
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.subnet_router import one_address, routed_addresses
from gatehouse.review.exposure.balancers import is_internal, source_ranges
from gatehouse.review.exposure.guards import allow_list
from gatehouse.review.exposure.values import Backend, Endpoint, Guard, Way
from gatehouse.review.model import UNKNOWN, Body
from gatehouse.review.objects import Item
from gatehouse.review.pod_template import TEMPLATE, containers, images

TAILSCALE = "tailscale"  # the load balancer class and the ingress class of Tailscale's operator

_TAILNET = (ip_network("100.64.0.0/10"), ip_network("fd7a:115c:a1e0::/48"))
_BY_TYPE = {
    "ClusterIP": set(),
    "ExternalName": set(),
    "NodePort": {Way.NODE_PORT},
    "LoadBalancer": {Way.LOAD_BALANCER, Way.NODE_PORT},
}
_Door = tuple[Way, tuple[str, ...]]  # a way in, and the source ranges of its Service


def ordered(ways: Iterable[Way]) -> tuple[Way, ...]:
    found = {*ways} - {Way.CLUSTER}
    return tuple(way for way in Way if way in found) or (Way.CLUSTER,)


def name_of(item: Item) -> str:
    return f"{item.namespace}/{item.name}"


def programs(workload: Item) -> set[str]:
    """Its images, without their tags and digests. One that is not known yet is like no other workload's."""
    found = {re.sub(r"(:[^/@]*)?(@.*)?$", "", image) for image in images(workload.kind, workload.body)}
    return {f"{each} of {name_of(workload)}" if UNKNOWN in each else each for each in found}


@dataclass(frozen=True)
class _Port:
    """A port of a Service."""

    service: Item
    number: str
    protocol: str
    target: str
    leads_to: str
    """For a port that a controller exposes, the Service behind it, as namespace/name:port."""


class Network:
    """The Services and workloads on one side of a deploy."""

    def __init__(self, objects: Sequence[Item]) -> None:
        self._routed = routed_addresses(objects)
        self._workloads: dict[tuple[str, str], list[Item]] = defaultdict(list)  # by each label of their pods
        self._ports: dict[str, list[_Port]] = defaultdict(list)  # by namespace
        self._streams: dict[tuple[str, str], list[_Port]] = defaultdict(list)  # by where they lead, and protocol
        self._numbers: dict[tuple[str, str], str] = {}  # by Service and the port's name
        for item in objects:
            for each in items(at(item.body, "spec", "ports")) if item.kind == "Service" else ():
                self._numbers[name_of(item), str(at(each, "name"))] = str(at(each, "port"))
            for key, value in _labels(item).items() if item.kind in TEMPLATE else ():
                self._workloads[key, str(value)].append(item)
            for port in _ports_of(item) if item.kind == "Service" else ():
                self._ports[item.namespace].append(port)
                self._streams[port.leads_to, port.protocol].append(port)

    def with_labels(self, labels: Body) -> list[Item]:
        """The workloads, in any namespace, whose pods have all of these labels."""
        some = min((self._workloads.get((key, str(value)), []) for key, value in labels.items()), key=len, default=[])
        return [item for item in some if _selects(labels, item)]

    def backend(self, service: Item) -> Backend:
        selected = self.with_labels(mapping(at(service.body, "spec", "selector")))
        found = {
            repository for pods in selected if pods.namespace == service.namespace for repository in programs(pods)
        }
        ports = tuple(port.number for port in _ports_of(service))
        return Backend(name=name_of(service), ports=ports, repositories=tuple(sorted(found)))

    def address(self, service: str, port: object) -> str:
        """A Service's port as namespace/name:port, by its number if that is known."""
        return f"{service}:{self._numbers.get((service, str(port)), port)}"

    def to_pods(self, workload: Item, *numbers: object) -> tuple[Way, ...]:
        """The ways in to some ports of a workload's pods."""
        return ordered(way for way, _ in self._doors(workload, numbers))

    def guards_of(self, workloads: Iterable[Item], *numbers: object) -> tuple[Guard, ...]:
        """The addresses that can reach some ports of these pods, if every public Service on the way lists them."""
        lists = [ranges for pods in workloads for way, ranges in self._doors(pods, numbers) if way.public]
        ranges = sorted({each for ranges in lists for each in ranges})
        return tuple(allow_list(ranges, "its load balancer")) if lists and all(lists) else ()

    def _doors(self, workload: Item, numbers: Iterable[object]) -> set[_Door]:
        declared, wanted = _container_ports(workload), {*map(str, numbers)}
        named = {str(port.get("name")): str(port.get("containerPort")) for port in declared}
        ways = set[_Door]()
        if _on_nodes_network(workload) or any(
            p.get("hostPort") and str(p.get("containerPort")) in wanted for p in declared
        ):
            ways.add((Way.HOST_PORT, ()))
        for port in self._ports.get(workload.namespace, ()):
            target = named.get(port.target, port.target)
            may_match = target in wanted or not target.isdecimal()
            if (
                may_match
                and not port.leads_to
                and _selects(mapping(at(port.service.body, "spec", "selector")), workload)
            ):
                ways |= self._to_port(port)
        return ways

    def ports(self, item: Item) -> Iterator[Endpoint]:
        """The ports that a Service or a workload opens itself."""
        name = name_of(item)
        for port in _ports_of(item) if item.kind == "Service" else ():
            ranges = source_ranges(item.body)
            yield Endpoint(
                kind="port",
                port=f"{port.number}/{port.protocol}",
                ways=ordered(self._ways_of(item)),
                through=name,
                guards=tuple(allow_list(ranges, "its load balancer")) if ranges else (),
                backend=port.leads_to,
            )
        for each in _container_ports(item) if item.kind in TEMPLATE else ():
            if number := each.get("hostPort") or (_on_nodes_network(item) and each.get("containerPort")):
                label = f"{number}/{each.get('protocol') or 'TCP'}"
                yield Endpoint(kind="port", port=label, ways=(Way.HOST_PORT,), through=name)

    def _ways_of(self, service: Item) -> set[Way]:
        is_routed = one_address(at(service.body, "spec", "clusterIP")) in self._routed
        return _own_ways(service) | ({Way.TAILNET} if is_routed else set())

    def _to_port(self, port: _Port) -> set[_Door]:
        """Its Service's own ways in, and those of every controller that exposes it, however many lie between."""
        ways, waiting, seen = set[_Door](), [port], set()
        while waiting:
            port = waiting.pop()
            if (key := (f"{name_of(port.service)}:{port.number}", port.protocol)) in seen:
                continue
            seen.add(key)
            ways |= {(way, source_ranges(port.service.body)) for way in self._ways_of(port.service)}
            waiting += self._streams.get(key, ())
            for pods in self.with_labels(mapping(at(port.service.body, "spec", "selector"))) if port.leads_to else ():
                if any(each.port == f"{port.number}/{port.protocol}" for each in self.ports(pods)):
                    ways.add((Way.HOST_PORT, ()))
        return ways


def _labels(workload: Item) -> Body:
    return mapping(at(workload.body, *TEMPLATE[workload.kind], "metadata", "labels"))


def _selects(selector: Body, workload: Item) -> bool:
    return bool(selector) and selector.items() <= _labels(workload).items()


def _on_nodes_network(workload: Item) -> bool:
    return bool(at(workload.body, *TEMPLATE[workload.kind], "spec", "hostNetwork"))


def _container_ports(workload: Item) -> list[Body]:
    listed = (items(each.get("ports")) for each in containers(at(workload.body, *TEMPLATE[workload.kind])))
    return [mapping(port) for ports in listed for port in ports]


def _ports_of(service: Item) -> Iterator[_Port]:
    for port in map(mapping, items(at(service.body, "spec", "ports"))):
        leads_to = at(service.body, "metadata", "annotations", f"{PORT_ANNOTATION}{port.get('name')}")
        yield _Port(
            service,
            number=str(port.get("port")),
            protocol=str(port.get("protocol") or "TCP"),
            target=str(port.get("targetPort") or port.get("port")),
            leads_to=":".join(str(leads_to or "").split(":")[:2]),  # ingress-nginx may have :PROXY after it
        )


def _own_ways(service: Item) -> set[Way]:
    spec = mapping(service.body.get("spec"))
    ways = {*_BY_TYPE.get(str(spec.get("type") or "ClusterIP"), {Way.UNKNOWN})}
    if spec.get("loadBalancerClass") == TAILSCALE and Way.LOAD_BALANCER in ways:
        ways = {Way.TAILNET}
    if Way.LOAD_BALANCER in ways and is_internal(service.body):
        ways = {Way.INTERNAL_LOAD_BALANCER, Way.NODE_PORT}
    if str(at(service.body, "metadata", "annotations", "tailscale.com/expose")).lower() == "true":
        ways.add(Way.TAILNET)
    external = spec.get("externalIPs") or []
    return ways | {_way_to(address) for address in (external if isinstance(external, list) else [external])}


def _way_to(address: Any) -> Way:
    try:
        return Way.TAILNET if any(ip_address(str(address)) in each for each in _TAILNET) else Way.LOAD_BALANCER
    except ValueError:
        return Way.LOAD_BALANCER
