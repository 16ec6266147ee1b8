"""One host and path of an Ingress: where it leads, and what it does on the way."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from constructs_lib.contract import NGINX_REDIRECT
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import ANNOTATION, Behaviour
from constructs_lib.routing.foreign import NGINX
from constructs_lib.routing.paths import Path
from gatehouse.review.documents import at, has_only, items, mapping
from gatehouse.review.edge.derived import derived_annotations, has_route_label, is_canary
from gatehouse.review.edge.stored import read_behaviour
from gatehouse.review.model import Body
from gatehouse.review.objects import Item

Key = tuple[str, str, Path]  # class, host, path

_FIELDS = "host http paths path pathType backend service name port number hosts secretName"
_TO_HTTPS = f"{traefik.TO_HTTPS}@file"


@dataclass(frozen=True, kw_only=True)
class Route:
    edge: str
    """Its ingress class."""
    host: str
    namespace: str
    ingress: str
    service: str
    """The Service that the Ingress names, as namespace/name. `targets` says where requests go."""
    port: object
    certificate: str | None
    path_type: object
    ours: bool
    """True if `publish` or `redirect` made it."""
    behaviour: Behaviour
    """With the redirect and the middlewares that a plain Ingress has in its engine's annotations."""
    annotations: Body
    """Those that say more than `behaviour` does."""
    derived: Body
    """Those that the engine made from `behaviour`."""

    @property
    def path(self) -> Path:
        return Path.of(self.behaviour)

    @property
    def key(self) -> Key:
        return self.edge, self.host, self.path

    @property
    def subject(self) -> str:
        path = self.path
        return self.host + str(path) * (path != Path("/")) + " (in any case)" * path.ignore_case

    @property
    def targets(self) -> list[str]:
        """The Services, or the address outside the cluster, that get its requests. A redirect has none."""
        if "redirect_to" in self.behaviour:
            return []
        if outside := self.behaviour.get("external"):
            return [
                f"{'[{}]'.format(outside['host']) if ':' in outside['host'] else outside['host']}:{outside['port']}"
            ]
        if split := self.behaviour.get("split"):
            return [f"{self.namespace}/{each['service']}" for each in split if each["weight"]]
        return [self.service]

    @property
    def ports(self) -> list[tuple[str, object]]:
        """The Services that get its requests, each with its port."""
        if split := self.behaviour.get("split"):
            return [(f"{self.namespace}/{each['service']}", each["port"]) for each in split if each["weight"]]
        return [(self.service, self.port)] if self.targets == [self.service] else []


def class_of(body: Any) -> str:
    named = at(body, "spec", "ingressClassName") or at(body, "metadata", "annotations", "kubernetes.io/ingress.class")
    return str(named or "(default class)")


def routes_in(namespace: str, name: str, body: Any) -> dict[Key, Route] | None:
    """Returns an Ingress's routes, or None if it has fields that a route cannot show."""
    rules, tls = at(body, "spec", "rules"), at(body, "spec", "tls")
    if not has_only([rules, tls], _FIELDS) or not all(items(at(entry, "hosts")) for entry in items(tls)):
        return None
    certificates = {
        str(host): str(entry.get("secretName") or "the controller's") for entry in items(tls) for host in entry["hosts"]
    }
    routes = {}
    for rule in items(rules):
        host = str(at(rule, "host") or "*")
        for entry in items(at(rule, "http", "paths")) or [None]:
            service = at(entry, "backend", "service")
            behaviour, annotations, derived = _behaviour(body, host, str(at(entry, "path") or "/"))
            route = Route(
                edge=class_of(body),
                host=host,
                namespace=namespace,
                ingress=f"{namespace}/{name}",
                service=f"{namespace}/{at(service, 'name')}",
                port=at(service, "port", "number") or at(service, "port", "name"),
                certificate=certificates.get(host, certificates.get("*." + host.partition(".")[2])),
                path_type=at(entry, "pathType"),
                ours=has_route_label(body),
                behaviour=behaviour,
                annotations=annotations,
                derived=derived,
            )
            if not isinstance(service, dict) or route.key in routes:
                return None
            routes[route.key] = route
    unused = certificates.keys() - {host for _, host, _ in routes}
    return routes if routes and all(host.startswith("*.") for host in unused) else None


def _behaviour(body: Any, host: str, path: str) -> tuple[Behaviour, Body, Body]:
    """Splits an Ingress's annotations into its behaviour, those that say more, and the derived ones."""
    given, ours = mapping(at(body, "metadata", "annotations")), has_route_label(body)
    annotations = dict(given)
    behaviour: Behaviour = {"path": path}
    if ours and (stored := read_behaviour(given.get(ANNOTATION))):  # the router reads no Ingress without the label
        behaviour = stored[0]
        del annotations[ANNOTATION]
        annotations |= {f"{ANNOTATION}.{key}": value for key, value in stored[1].items()}
    for name in (name for name, on in NGINX_REDIRECT.items() if given.get(name) == on):
        del annotations[name]
        behaviour["redirect"] = True
    if ours and given.get(f"{NGINX}backend-protocol") == "HTTPS":
        behaviour.setdefault("protocol", "https")
    derived = {name: annotations.pop(name) for name in (derived_annotations(given, host, behaviour) if ours else ())}
    if isinstance(annotations.get(traefik.MIDDLEWARES), str) and ANNOTATION not in given:
        names = [name.strip() for name in annotations.pop(traefik.MIDDLEWARES).split(",")]
        if _TO_HTTPS in names:
            behaviour["redirect"] = True
        if others := [name for name in names if name and name != _TO_HTTPS]:
            behaviour["middlewares"] = others
    return behaviour, annotations, derived


class RouteTable:
    """All the routes on one side of a deploy."""

    def __init__(self, objects: Iterable[Item]) -> None:
        self._by_host: dict[tuple[str, str], list[Route]] = defaultdict(list)
        for item in (item for item in objects if item.kind == "Ingress" and not is_canary(item.body)):
            for route in (routes_in(item.namespace, item.name, item.body) or {}).values():
                self._by_host[route.edge, route.host].append(route)

    def of_host(self, route: Route) -> list[Route]:
        return self._by_host.get((route.edge, route.host), [])

    def serving(self, route: Route) -> Iterator[Route]:
        """Yields the routes here that get the requests which `route` gets on the other side, best match first."""
        path = route.path
        own = [each for each in self.of_host(route) if each.path.rank <= path.rank]
        wildcard = self._by_host.get((route.edge, "*." + route.host.partition(".")[2]), [])
        for group in (own, [] if route.host.startswith("*") else wildcard):
            for each in sorted(group, key=lambda each: each.path.rank, reverse=True):
                if each.path.overlaps(path):
                    yield each
                    if each.path == path or (each.path.match == "prefix" and each.path.rank <= path.rank):
                        return  # it takes all of them
