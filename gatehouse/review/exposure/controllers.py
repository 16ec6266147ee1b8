"""Finds the controller of each ingress class, with its ways in and the settings that guard its routes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from constructs_lib.contract import INSTANCE_LABEL, NAME_LABEL
from constructs_lib.routing import traefik
from gatehouse.review.documents import at, mapping
from gatehouse.review.edge.controller import DYNAMIC, NGINX_CONFIG, STATIC, is_traefiks, open_files
from gatehouse.review.edge.route import NO_GATEWAY, class_of
from gatehouse.review.exposure import guards
from gatehouse.review.exposure.guards import listed, member
from gatehouse.review.exposure.network import TAILSCALE, Network, ordered
from gatehouse.review.exposure.values import Guard, Way
from gatehouse.review.model import Body
from gatehouse.review.objects import RELEASE, Item

WEB_PORTS = (80, 443, 8000, 8443)  # Traefik's own chart listens on the last two


@dataclass(frozen=True, kw_only=True)
class Controller:
    name: str
    """Its ingress class."""
    ways: tuple[Way, ...] = (Way.UNKNOWN,)
    outer_guards: tuple[Guard, ...] = ()
    """Those of its load balancer."""
    engine: Literal["traefik", "nginx"] | None = None
    pods: Sequence[Item] = ()
    static: Body = field(default_factory=dict)
    """Traefik's static configuration, or the settings of ingress-nginx."""
    dynamic: Body = field(default_factory=dict)
    middlewares: Body = field(default_factory=dict)
    tls_options: Body = field(default_factory=dict)

    def traefik_guards(self, names: Sequence[str], tls_options: object, entry_points: Sequence[str]) -> Iterator[Guard]:
        """Those of a router, and those that every one of its entry points adds."""
        yield from guards.of_middlewares(names, self.middlewares)
        yield from guards.of_tls_options(tls_options, self.tls_options)
        added = (
            listed(member(self.static, "entryPoints", name, "http", "middlewares"))
            for name in entry_points or (traefik.HTTP, traefik.HTTPS)
        )
        yield from set.intersection(*({*guards.of_middlewares(each, self.middlewares)} for each in added))


class Controllers:
    """The controllers on one side of a deploy."""

    def __init__(self, objects: Sequence[Item], network: Network) -> None:
        self._resources: dict[str, Body] = {"Middleware": {}, "TLSOption": {}}
        self._files: dict[tuple[str, str], Body] = {}
        self._releases = {item.address: item for item in objects if item.kind == RELEASE}
        for item in objects:
            if item.kind in self._resources:
                name = guards.resource_name({"name": item.name}, item.namespace)
                self._resources[item.kind][name] = guards.with_full_names(item.body.get("spec"), item.namespace)
            elif item.kind == "ConfigMap" and is_traefiks(item.body) and at(item.body, *STATIC):
                files = {"data": {**item.body["data"]}}
                open_files(files["data"])
                self._files[item.namespace, item.name] = files
        self._by_class: dict[str, Controller] = {}
        for item in (item for item in objects if item.kind == "IngressClass"):
            self._by_class[item.name] = self._read(item, network)
            default = at(item.body, "metadata", "annotations", "ingressclass.kubernetes.io/is-default-class")
            if str(default).lower() == "true":
                self._by_class[class_of({})] = self._by_class[item.name]

    def of(self, class_name: str) -> Controller:
        """A class that is not in the reviewed stacks may have either engine."""
        resources, ways = self._resources, (Way.TAILNET if class_name == TAILSCALE else Way.UNKNOWN,)
        if class_name == NO_GATEWAY or class_name.startswith("Service "):  # the second is in a service mesh
            ways = (Way.CLUSTER,)
        unknown = Controller(
            name=class_name, ways=ways, middlewares=resources["Middleware"], tls_options=resources["TLSOption"]
        )
        return self._by_class.get(class_name, unknown)

    def _read(self, item: Item, network: Network) -> Controller:
        labels = mapping(at(item.body, "metadata", "labels"))
        alike = network.with_labels({key: labels[key] for key in (NAME_LABEL, INSTANCE_LABEL) if key in labels})
        pods = [each for each in alike if each.address == item.address] or alike
        ways = ordered(way for each in pods for way in network.to_pods(each, *WEB_PORTS)) if pods else (Way.UNKNOWN,)
        outer = network.guards_of(pods, *WEB_PORTS)
        program = f"{labels.get(NAME_LABEL)} {at(item.body, 'spec', 'controller')}"
        if "ingress-nginx" in program:
            release = self._releases.get(item.address)
            config = mapping(at(release and release.body, *NGINX_CONFIG))
            return Controller(name=item.name, ways=ways, outer_guards=outer, engine="nginx", pods=pods, static=config)
        files = next((self._files.get((each.namespace, each.name), {}) for each in pods), {})
        dynamic = mapping(at(files, *DYNAMIC))
        return Controller(
            name=item.name,
            ways=ways,
            outer_guards=outer,
            engine="traefik" if "traefik" in program else None,
            pods=pods,
            static=mapping(at(files, *STATIC)),
            dynamic=dynamic,
            middlewares=self._resources["Middleware"] | _from_file(member(dynamic, "http", "middlewares")),
            tls_options=self._resources["TLSOption"] | _from_file(member(dynamic, "tls", "options")),
        )


def _from_file(section: Any) -> Body:
    return {f"{name}@file": settings for name, settings in mapping(section).items()}
