"""Finds the controller or Gateway that DNS sends the clients of a published host to."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from constructs_lib.routing.records import HANDED, external_dns_settings
from gatehouse.review.documents import at, mapping
from gatehouse.review.edge.controller import NGINX_ARGUMENTS, STATUS
from gatehouse.review.edge.gateway_fields import KINDS
from gatehouse.review.edge.route import edges_of, hosts_of
from gatehouse.review.exposure.assumed import stand_ins
from gatehouse.review.exposure.controllers import Controllers
from gatehouse.review.exposure.network import Network, name_of
from gatehouse.review.exposure.values import Endpoint, Snapshot
from gatehouse.review.model import UNKNOWN
from gatehouse.review.objects import RELEASE, Item
from gatehouse.review.readers.zone_text import Records

_MAX_ALIASES = 8  # a longer chain of CNAMEs is taken to end there


@dataclass(frozen=True)
class Pointer:
    """What the record of a host has."""

    places: tuple[str, ...]
    """Addresses, a name, or the Service or Gateway whose status it follows."""
    edge: str | None = None
    """The ingress class or Gateway that is there, as in `Endpoint.through`. None if the review cannot tell."""


class Pointers:
    """One side of a deploy, in one cluster."""

    def __init__(self, side: Snapshot, objects: Sequence[Item]) -> None:
        self.objects = objects
        self.routes: dict[str, list[Endpoint]] = defaultdict(list)
        """By host."""
        for each in (each for each in side.endpoints if each.kind == "route"):
            self.routes[each.host].append(each)

    def edges(self, host: str) -> list[str]:
        """Those that have a route for this very host."""
        return sorted({each.through for each in self.routes.get(host, ())})

    def in_zone(self, host: str, records: Records, followed: dict[str, str]) -> Pointer | None:
        """What a zone answers, through its wildcards and aliases. None if it has no address for the host."""
        name = f"{host}."
        for _ in range(_MAX_ALIASES):
            owner = _answering(name, records)
            if source := followed.get(owner):
                return Pointer((source,), source if source.startswith("Gateway ") else self._classes.get(source))
            if addresses := [data for kind in ("A", "AAAA") for _, data in records.get((owner, kind), ())]:
                return self._at(host, addresses)
            if not (aliases := records.get((owner, "CNAME"))):
                break
            name = min(aliases)[1]
        return None if name == f"{host}." else self._at(host, [name.removesuffix(".")])

    def handed(self) -> dict[str, dict[str, Pointer]]:
        """What external-dns is told, by host and edge. Several may run, each for routes with its own annotation."""
        found: dict[str, dict[str, Pointer]] = defaultdict(dict)
        for item in (item for item in self.objects if item.kind in ("Ingress", *KINDS)):
            settings = external_dns_settings(mapping(at(item.body, "metadata", "annotations")))
            for edge in edges_of(item.kind, item.namespace, item.body) if settings.get("controller") == HANDED else ():
                target = settings.get("target", UNKNOWN)
                places = [self._services.get(edge, edge)] if UNKNOWN in target else target.split(",")
                for host in hosts_of(item.body):
                    found[host.lower()][edge] = Pointer(tuple(places), edge)
        return found

    def _at(self, host: str, places: Collection[str]) -> Pointer:
        """A controller may say which address it has. Otherwise it is there if no other edge of the host could be."""
        named = [edge for edge, address in self._addresses.items() if address in places]
        own = self.edges(host)
        possible = [edge for edge in named if edge in own] or named or [e for e in own if e not in self._addresses]
        return Pointer(tuple(sorted(places)), possible[0] if len(possible) == 1 else None)

    @cached_property
    def _whole(self) -> tuple[list[Item], Network, Controllers]:
        whole = [*self.objects, *stand_ins(self.objects)]
        network = Network(whole)
        return whole, network, Controllers(whole, network)

    @cached_property
    def _classes(self) -> dict[str, str]:
        """The ingress class behind each Service of a controller."""
        whole, network, controllers = self._whole
        classes = (item.name for item in whole if item.kind == "IngressClass")
        by_pods = {pods.key: name for name in classes for pods in controllers.of(name).pods}
        return {
            f"Service {name_of(item)}": by_pods[pods.key]
            for item in whole
            if item.kind == "Service"
            for pods in network.with_labels(mapping(at(item.body, "spec", "selector")))
            if pods.namespace == item.namespace and pods.key in by_pods
        }

    @cached_property
    def _services(self) -> dict[str, str]:
        return {name: service for service, name in sorted(self._classes.items(), reverse=True)}

    @cached_property
    def _addresses(self) -> dict[str, str]:
        """One address or name of each controller that writes its own into the status of its Ingresses."""
        return {name: text.split(",")[0].lower().removesuffix(".") for name, text in self._status() if text}

    def _status(self) -> Iterator[tuple[str, str]]:
        whole, _, controllers = self._whole
        for item in whole:
            if item.kind == "IngressClass":
                status = at(controllers.of(item.name).static, *STATUS)
                yield item.name, str(at(status, "ip") or at(status, "hostname") or "")
            elif item.kind == RELEASE:
                name = at(item.body, "values", "controller", "ingressClass")
                yield str(name), str(at(item.body, *NGINX_ARGUMENTS, "publish-status-address") or "")


def _answering(name: str, records: Records) -> str:
    """The name itself if it has records, or else the nearest wildcard that has."""
    labels = name.split(".")
    owners = (name, *(".".join(["*", *labels[start:]]) for start in range(1, len(labels) - 1)))
    kinds = ("A", "AAAA", "CNAME", "MX", "TXT", "NS", "CAA", "SRV", "HTTPS")
    return next((owner for owner in owners if any((owner, kind) in records for kind in kinds)), name)
