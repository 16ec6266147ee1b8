"""One host and path of an Ingress or of a Gateway's route: where it leads, and what it does on the way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from constructs_lib.contract import NGINX_REDIRECT
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import ANNOTATION, Behaviour
from constructs_lib.routing.foreign import NGINX
from constructs_lib.routing.paths import Path
from gatehouse.review.documents import at, has_only, items, mapping
from gatehouse.review.edge.derived import derived_annotations, has_route_label
from gatehouse.review.edge.gateway_fields import Unread
from gatehouse.review.edge.stored import read_behaviour
from gatehouse.review.model import Body

Key = tuple[str, str, Path, str]  # edge, host, path, and what tells apart a Gateway's routes for the same path

ANY_HOST = "*"
EVERY_LISTENER = "*"
NO_GATEWAY = "no Gateway"  # the edge of a route that names no parent

_FIELDS = "host http paths path pathType backend service name port number hosts secretName"
_TO_HTTPS = f"{traefik.TO_HTTPS}@file"


class Condition(NamedTuple):
    """Something besides the host and the path that a request must have."""

    words: str
    value: str = ""
    """It is never shown."""


class Extra(NamedTuple):
    """Something that a Gateway's route does, and that a Behaviour cannot hold."""

    value: object = None
    """It is never shown."""
    opens: bool = False
    """True if gaining it is to check."""
    guards: bool = False
    """True if losing it is to check."""


@dataclass(frozen=True, kw_only=True)
class Route:
    kind: str = "Ingress"
    edge: str
    """Its ingress class, or the kind and name of its parent, as in `Gateway infra/shared`."""
    host: str
    namespace: str
    ingress: str
    """The object that it is in, as namespace/name."""
    service: str
    """The Service that the Ingress names, as namespace/name. `targets` says where requests go."""
    port: object
    certificate: str | None = None
    path_type: object = None
    ours: bool
    """True if `publish` or `redirect` made it."""
    behaviour: Behaviour
    """With the redirect and the middlewares that a plain Ingress has in its engine's annotations."""
    annotations: Body
    """Those that say more than `behaviour` does."""
    derived: Body = field(default_factory=dict)
    """Those that the engine made from `behaviour`."""
    # Only a Gateway's route has the rest.
    rule: str = ""
    listeners: frozenset[str] = frozenset()
    redirecting: frozenset[str] = frozenset()
    """The listeners on which another object redirects its requests to HTTPS."""
    conditions: tuple[Condition, ...] = ()
    extras: Mapping[str, Extra] = field(default_factory=dict)
    """By the words that say what each does."""
    unread: Unread = field(default_factory=dict)
    """The fields and filters that the review does not understand."""

    @property
    def on_gateway(self) -> bool:
        return self.kind != "Ingress"

    @property
    def through(self) -> str:
        return in_words(self.edge)

    @property
    def path(self) -> Path:
        return Path.of(self.behaviour)

    @property
    def key(self) -> Key:
        return self.edge, self.host, self.path, f"{self.kind} {self.ingress} {self.conditions}" * self.on_gateway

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
            return [self.in_full(each["service"]) for each in split if each["weight"]]
        return [self.service] * bool(self.service)

    def in_full(self, service: str) -> str:
        """The namespace/name of a Service in its split."""
        return service if "/" in service else f"{self.namespace}/{service}"

    @property
    def ports(self) -> list[tuple[str, object]]:
        """The Services that get its requests, each with its port."""
        if split := self.behaviour.get("split"):
            return [(self.in_full(each["service"]), each["port"]) for each in split if each["weight"]]
        return [(self.service, self.port)] if self.targets == [self.service] else []


def is_parent(edge: str) -> bool:
    """True for the edge of a Gateway's route, and false for an ingress class."""
    return edge == NO_GATEWAY or "/" in edge.partition(" ")[2]


def class_of(body: Any) -> str:
    named = at(body, "spec", "ingressClassName") or at(body, "metadata", "annotations", "kubernetes.io/ingress.class")
    return str(named or "(default class)")


def hosts_of(body: Any) -> set[str]:
    """The hosts that an Ingress or a Gateway's route names."""
    named = [*(at(rule, "host") for rule in items(at(body, "spec", "rules"))), *items(at(body, "spec", "hostnames"))]
    return {str(host) for host in named if host}


def edges_of(kind: str, namespace: str, body: Any) -> list[str]:
    """The ingress class of an Ingress, or the parents of a Gateway's route."""
    if kind == "Ingress":
        return [class_of(body)]
    parents = map(mapping, items(at(body, "spec", "parentRefs")))
    return [f"{each.get('kind', 'Gateway')} {each.get('namespace', namespace)}/{each.get('name')}" for each in parents]


def in_words(edge: str) -> str:
    return edge if edge == NO_GATEWAY else f"the {'ingress ' * (not is_parent(edge))}{edge}"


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
    unused = certificates.keys() - {host for _, host, _, _ in routes}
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
