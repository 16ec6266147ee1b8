"""Checks a gateway's routes: by asking for each through the gateway, and against the objects in the cluster."""

import ssl
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from constructs_lib.contract import DeclaredGateway, DeclaredRoute
from constructs_lib.kube.certificates import Certificate
from gatehouse.errors import CommandError
from gatehouse.project import DeclaredStack
from gatehouse.review.documents import at, items
from gatehouse.review.judge import printable
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.gateway_objects import GatewayObjects, objects_of, places_of
from gatehouse.verify.ingress import LEFT_OVER, PORTS, EdgeResult, route_result
from gatehouse.verify.live import Address, LiveCluster, Object
from gatehouse.verify.routes.client import trusting
from gatehouse.verify.routes.findings import Finding, Link
from gatehouse.verify.routes.matching import behaviour_of, services_of, winner
from gatehouse.verify.routes.site import Site
from gatehouse.verify.routes.source import Source
from gatehouse.verify.routes.visit import Visit, schemes_of


class LiveGateway:
    def __init__(self, declared: DeclaredGateway, live: LiveCluster, host: str | None) -> None:
        """`host` is the address from --server. With it, the check works even if the cluster cannot be read."""
        self.declared, self.live, self._host = declared, live, host
        self.name = f"{declared['namespace']}/{declared['name']}"
        self._trusted: dict[str, ssl.SSLContext] = {}

    @cached_property
    def objects(self) -> GatewayObjects | None:
        """None if the cluster cannot be read, and --server says where to ask."""
        try:
            return GatewayObjects(self.declared, self.live)
        except CommandError:
            if self._host is None:
                raise
            return None

    def check(self) -> list[EdgeResult]:
        _ = self.objects, self._service  # before the threads need them
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(self._route, self.declared["routes"]))
        for result in results if self.objects is None else ():
            result.answers.append("objects not read")
        return results

    def leftovers(self, stacks: Sequence[DeclaredStack], copies: Collection[str]) -> Iterator[EdgeResult]:
        for body, stack in self.objects.leftovers(stacks, copies) if self.objects else ():
            for place, services in places_of(body):
                target = ", ".join(f"{body['metadata']['namespace']}/{name}" for name in services)
                yield EdgeResult(self.name, printable(place), target, [], [f"{LEFT_OVER}; deploy the stack {stack}"])

    def winner(self, host: str, path: str) -> DeclaredRoute | None:
        """A gateway's wildcard takes any number of labels, and the longest host wins."""
        labels = host.split(".")
        hosts = [host, *("*." + ".".join(labels[start:]) for start in range(2, len(labels)))]
        return next(filter(None, (winner(self.declared["routes"], each, path) for each in hosts)), None)

    def listeners_of(self, route: DeclaredRoute) -> dict[str, str]:
        """The name of the listener that takes each scheme."""
        bodies = reversed(objects_of(self.declared, route))  # so that the one for HTTP comes first
        names = [parent["sectionName"] for body in bodies for parent in body["spec"].get("parentRefs", ())]
        return dict(zip(schemes_of(route)[-len(names) :], names, strict=True))

    def site_of(self, route: DeclaredRoute) -> Site:
        found = {scheme: self._address(scheme, name) for scheme, name in self.listeners_of(route).items()}
        return Site(
            addresses={scheme: address for scheme, address in found.items() if address},
            routes=self.declared["routes"],
            source=Source("this machine", None),  # only an allow-list needs it
            trust=self._trust,
            ready={name: ready for name in services_of(route) if (ready := self._is_ready(name)) is not None},
        )

    def follow(
        self, route: DeclaredRoute, host: str, path: str, schemes: Sequence[str]
    ) -> tuple[list[Finding], Certificate | None]:
        """Reads what the gateway says about a route, and asks for one of its URLs. Also returns the certificate."""
        site, listeners, found = self.site_of(route), self.listeners_of(route), list[Finding]()
        for scheme in (scheme for scheme in schemes if scheme not in listeners):
            found.append(Link.CONTROLLER.failed(f"the code gives {route['host']} no listener for {scheme}"))
        if self.objects:
            passes = "passthrough" in behaviour_of(route)
            protocols = {name: "TLS" if passes else scheme.upper() for scheme, name in listeners.items()}
            found += [*self.objects.gateway_findings(protocols), *self.objects.route_findings(route)]
        if any(each.failed and each.link is Link.ROUTE for each in found):
            return list(dict.fromkeys(found)), None  # an answer could come from the gateway, or from another route
        if schemes and not site.addresses:
            found.append(self._without_address())
        visit = Visit(site, route, host, path, schemes)
        return list(dict.fromkeys([*found, *visit.findings()])), visit.certificate

    def _route(self, route: DeclaredRoute) -> EdgeResult:
        schemes, addresses = list(self.listeners_of(route)), self.site_of(route).addresses
        return route_result(self.name, route, self.declared["routes"], schemes, addresses, self.follow)

    def _without_address(self) -> Finding:
        if self.objects and self.objects.unread:
            return Link.CONTROLLER.not_asked(f"any request; say where the gateway is with --server {self.name}=HOST")
        return Link.CONTROLLER.failed(f"the status of the Gateway {self.name} has no address, and the code gives none")

    @cached_property
    def _published(self) -> list[str]:
        status = items(at(self.objects.gateway, "status", "addresses")) if self.objects else []
        return [each["value"] for each in status if each.get("type") != "NamedAddress"] or self.declared["addresses"]

    @cached_property
    def _service(self) -> Object:
        """The Service that has the gateway's address, if it runs in the cluster. Empty otherwise."""
        with suppress(ForbiddenError):
            for service in self.live.every("service") if self.objects and self._published else ():
                balancers = items(at(service, "status", "loadBalancer", "ingress"))
                own = [
                    service["spec"].get("clusterIP"),
                    *(each.get(k) for each in balancers for k in ("ip", "hostname")),
                ]
                if set(own) & set(self._published):
                    return service
        return {}

    def _address(self, scheme: str, listener: str) -> Address | None:
        if self._host is not None:
            return Address(self._host, PORTS[scheme])
        port = (self.objects.listener(listener) if self.objects else {}).get("port", PORTS[scheme])
        if service := self._service:
            # Traefik's listeners have the ports of its pods, which its Service offers as the usual ones.
            offered = [each["port"] for each in items(service["spec"].get("ports"))]
            names = service["metadata"]["namespace"], service["metadata"]["name"]
            if found := self.live.address(*names, port if port in offered else PORTS[scheme], "TCP"):
                return found
        if not self._published:
            return None
        if embedded := self.live.embedded:
            return Address("127.0.0.1", embedded.forward(self._published[0], port))
        return Address(self._published[0], port)

    def _is_ready(self, service: str) -> bool | None:
        namespace, name = service.split("/")
        if self.objects:
            with suppress(ForbiddenError):
                labels = f"kubernetes.io/service-name={name}"
                slices = self.live.api.every("discovery.k8s.io/v1", "EndpointSlice", namespace, labels=labels)
                endpoints = (each for found in slices for each in items(found.get("endpoints")))
                return any(at(each, "conditions", "ready") is not False for each in endpoints)
        return None

    def _trust(self, route: DeclaredRoute) -> ssl.SSLContext:
        """Also trusts the listener's own certificates, if their Secrets can be read."""
        if (name := self.listeners_of(route)["https"]) not in self._trusted:
            references = items(at(self.objects.listener(name), "tls", "certificateRefs")) if self.objects else []
            home = self.declared["namespace"]
            certificates = (self.live.certificates(each.get("namespace") or home, each["name"]) for each in references)
            self._trusted[name] = trusting("\n".join(certificates))
        return self._trusted[name]


def live_gateways(clusters: Sequence[LiveCluster], given: Mapping[str, tuple[str, int | None]]) -> list[LiveGateway]:
    """`given` has the host and port of each --server."""
    return [
        LiveGateway(each, live, given.get(f"{each['namespace']}/{each['name']}", (None,))[0])
        for live in clusters
        for each in live.stack.declared.get("gateways", [])
    ]
