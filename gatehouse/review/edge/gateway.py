"""Reads HTTPRoutes, GRPCRoutes and TLSRoutes as the same routes that an Ingress has, whoever wrote them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from constructs_lib.routing.behaviour import UNGUARDED, Behaviour
from constructs_lib.routing.records import without_external_dns
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.derived import has_route_label
from gatehouse.review.edge.gateway_fields import BACKEND_TLS, BACKEND_TLS_SPEC, KINDS, SPEC, Unread, understood
from gatehouse.review.edge.gateway_rule import Rule, matches_of
from gatehouse.review.edge.route import ANY_HOST, EVERY_LISTENER, NO_GATEWAY, Extra, Key, Route
from gatehouse.review.model import Body
from gatehouse.review.objects import Item

_CA_KEY = "ca.crt"  # where the standard looks in a reference of `caCertificateRefs`


class Gateways:
    """The Gateways of a cluster on one side of a deploy, and what else decides what their routes do."""

    def __init__(self, objects: Iterable[Item] = ()) -> None:
        self._listeners: dict[str, list[Any]] = {}
        self._backend_tls: dict[str, list[tuple[object, Behaviour]]] = defaultdict(list)  # with the port's name
        self._port_names: dict[tuple[str, str], object] = {}
        for item in objects:
            name = f"{item.namespace}/{item.name}"
            if item.kind == "Gateway":
                self._listeners[f"Gateway {name}"] = items(at(item.body, "spec", "listeners"))
            elif item.kind == "Service":
                for port in items(at(item.body, "spec", "ports")):
                    self._port_names[name, str(at(port, "port"))] = at(port, "name")
            elif item.kind == BACKEND_TLS:
                for service, port_name, behaviour in backend_tls(item.namespace, item.body):
                    self._backend_tls[service].append((port_name, behaviour))

    def routes_in(self, objects: Iterable[Item]) -> dict[Key, Route]:
        """A route that only redirects to HTTPS becomes a part of the route that it redirects to."""
        alike: dict[tuple[object, ...], dict[Key, Route]] = defaultdict(dict)
        for route in (route for item in objects if item.kind in KINDS for route in self._of(item)):
            alike[*route.key[:3], route.conditions].setdefault(route.key, route)  # an object's first rule wins
        return {route.key: route for group in alike.values() for route in _with_redirects([*group.values()])}

    def _of(self, item: Item) -> Iterator[Route]:
        unread: Unread = {}
        spec = understood(item.body.get("spec"), SPEC, unread) or {}
        annotations = dict(without_external_dns(mapping(at(item.body, "metadata", "annotations"))))
        marks: Behaviour = {"path": ""}
        if annotations.get(UNGUARDED) == "true":
            marks["unguarded"] = bool(annotations.pop(UNGUARDED))
        for (edge, host), listeners in self._places(item.namespace, spec, unread).items():
            for given in spec.get("rules") or [{}]:
                for path, conditions in matches_of(item.kind, given):
                    rule = Rule(item.kind, item.namespace, given, host, path)
                    route = Route(
                        kind=item.kind,
                        edge=edge,
                        host=host,
                        namespace=item.namespace,
                        ingress=f"{item.namespace}/{item.name}",
                        rule=rule.name,
                        service=rule.service,
                        port=rule.port,
                        ours=has_route_label(item.body),
                        behaviour=marks | rule.behaviour,
                        annotations=annotations,
                        listeners=frozenset({EVERY_LISTENER} & listeners or listeners),
                        conditions=conditions,
                        extras=rule.extras,
                        unread=unread | rule.unread,
                    )
                    yield self._with_backend_tls(route)

    def _places(self, namespace: str, spec: Body, unread: Unread) -> dict[tuple[str, str], set[str]]:
        """The listeners that a route asks for, by Gateway and host."""
        hosts = [host.lower() for host in spec.get("hostnames", ())]
        unknown = [{"name": "(not known)"}] * bool(unread.keys() & {"spec", "parentRefs"})
        places: dict[tuple[str, str], set[str]] = defaultdict(set)
        for parent in [*spec.get("parentRefs", ()), *unknown]:
            edge = f"{parent.get('kind', 'Gateway')} {parent.get('namespace', namespace)}/{parent.get('name')}"
            section, port = parent.get("sectionName"), parent.get("port")
            listening = [
                str(at(each, "hostname") or ANY_HOST).lower()
                for each in self._listeners.get(edge, ())
                if section in (None, at(each, "name")) and port in (None, at(each, "port"))
            ]
            shared = [_narrower(host, other) for host in hosts or [ANY_HOST] for other in listening]
            name = " ".join(filter(None, [section, port and f"at port {port}"])) or EVERY_LISTENER
            for host in [*filter(None, shared)] or hosts or [ANY_HOST]:
                places[edge, host].add(name)
        return places or {(NO_GATEWAY, host): {EVERY_LISTENER} for host in hosts or [ANY_HOST]}

    def _with_backend_tls(self, route: Route) -> Route:
        for service, port in route.ports if route.kind != "TLSRoute" else ():
            for name, behaviour in self._backend_tls.get(service, ()):
                if name is None or name == self._port_names.get((service, str(port)), name):
                    whole = behaviour | route.behaviour
                    whole["protocol"] = "grpcs" if route.kind == "GRPCRoute" else "https"
                    return replace(route, behaviour=whole)
        return route


def backend_tls(namespace: str, body: Any) -> Iterator[tuple[str, object, Behaviour]]:
    """Yields each Service of a BackendTLSPolicy, with a port's name, unless the policy says more than `backend_ca`."""
    unread: Unread = {}
    spec = understood(at(body, "spec"), BACKEND_TLS_SPEC, unread)
    if not unread and len(references := items(at(spec, "validation", "caCertificateRefs"))) == 1:
        behaviour: Behaviour = {
            "path": "",
            "backend_ca": {"namespace": namespace, "name": str(references[0].get("name")), "key": _CA_KEY},
            "backend_name": str(at(spec, "validation", "hostname")),
        }
        for target in spec.get("targetRefs", ()):
            yield f"{namespace}/{target.get('name')}", target.get("sectionName"), behaviour


def _narrower(one: str, other: str) -> str | None:
    """The hosts that both match. A wildcard of a Gateway stands for any number of labels."""
    for wide, narrow in ((one, other), (other, one)):
        if wide == narrow or (wide.startswith("*") and narrow.endswith(wide[1:])):
            return narrow
    return None


def _with_redirects(routes: list[Route]) -> list[Route]:
    """`routes` are for the same requests."""
    for redirect in filter(_only_leads_to_https, routes):
        for route in (each for each in routes if not _only_leads_to_https(each)):
            apart = not route.listeners & redirect.listeners and EVERY_LISTENER not in route.listeners
            if apart and all(route.annotations.get(name) == text for name, text in redirect.annotations.items()):
                extras = {**route.extras, **redirect.extras}
                if not redirect.behaviour["redirect_to"]["permanent"]:
                    extras["redirects to HTTPS only temporarily"] = Extra()
                behaviour = route.behaviour.copy()
                behaviour["redirect"] = True
                whole = replace(route, behaviour=behaviour, redirecting=redirect.listeners, extras=extras)
                return [whole, *(each for each in routes if each is not route and each is not redirect)]
    return routes


def _only_leads_to_https(route: Route) -> bool:
    to = route.behaviour.get("redirect_to")
    plain = route.behaviour.keys() <= {"path", "match", "redirect_to", "unguarded"} and not route.unread
    same_place = (
        to is not None and to["keep_path"] and to["url"] == f"https://{route.host}{route.path.text.rstrip('/')}"
    )
    return plain and same_place and EVERY_LISTENER not in route.listeners
