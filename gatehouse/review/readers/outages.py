"""Reports the changes that go wrong for a while during a deploy, as the tables in the docs list them."""

from collections.abc import Iterable, Iterator
from typing import Any

from constructs_lib.contract import PORT_ANNOTATION
from constructs_lib.routing.foreign import NGINX
from gatehouse.review.change import Changes
from gatehouse.review.documents import at, from_json, items, mapping
from gatehouse.review.edge.controller import NGINX_CONFIG, ROUTER_SETTINGS, is_nginx_release, is_traefiks
from gatehouse.review.edge.derived import is_canary
from gatehouse.review.edge.gateway import Gateways
from gatehouse.review.edge.route import Key, Route, routes_in
from gatehouse.review.edge.table import RouteTable
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import RELEASE, Item
from gatehouse.review.pod_template import TEMPLATE, containers
from gatehouse.review.readers.headscale_server import restarts
from gatehouse.review.readers.helpers import helper_of, workloads
from gatehouse.review.readers.route_guards import lacking

ENDS_CONNECTIONS = "open connections end with their pod"
NODE_PORTS_DOWN = "each node's own ports are down for a moment"

_ALLOWED_HEADERS = (*NGINX_CONFIG, "global-allowed-response-headers")


def read(changes: Changes) -> Iterator[Finding]:
    yield from _restarts(changes)
    yield from restarts(changes)
    sentences = [*_controllers(changes), *_ports(changes), *_headers(changes), *_routes(changes), *_emptied(changes)]
    yield from (Finding(Level.CHECK, "", sentence) for sentence in sentences)


def _restarts(changes: Changes) -> Iterator[Finding]:
    for change in changes.of("Deployment", RELEASE):
        if change.kind == RELEASE and change.edited and is_nginx_release(change.name, change.after):
            old, new = ({**mapping(side), "config": None} for side in change.get("values", "controller"))
            rolls = old != new or len({*map(str, change.get("version"))}) > 1
            on_node = old.get("hostNetwork") or at(old, "hostPort", "enabled")
        elif change.edited and is_traefiks(change.after):
            old, new = (at(side, "spec", "template") for side in (change.before, change.after))
            ports = (port for container in containers(old) for port in items(container.get("ports")))
            rolls, on_node = old != new, at(old, "spec", "hostNetwork") or any(at(port, "hostPort") for port in ports)
        else:
            continue
        if rolls:
            level, text = (Level.CHECK, NODE_PORTS_DOWN) if on_node else (Level.ROUTINE, ENDS_CONNECTIONS)
            yield Finding(level, change.subject, text, follows=True)


def _engines(objects: Iterable[Item]) -> dict[str, tuple[str, Any]]:
    """Maps each controller to its engine and its ingress class."""
    found = {}
    for item in objects:
        subject = f"{item.namespace}/{item.name}"
        if item.kind == "ConfigMap" and is_traefiks(item.body) and at(item.body, "data", "traefik.yaml"):
            found[subject] = "Traefik", at(from_json(at(item.body, *ROUTER_SETTINGS)), "class_name")
        elif item.kind == RELEASE and is_nginx_release(item.name, item.body):
            found[subject] = "ingress-nginx", at(item.body, "values", "controller", "ingressClass")
    return found


def _controllers(changes: Changes) -> Iterator[str]:
    old, new = _engines(changes.before), _engines(changes.after)
    for subject in sorted(old.keys() & new.keys()):
        for what, was, becomes in zip(("engine", "class"), old[subject], new[subject], strict=True):
            if was and becomes and was != becomes:
                yield f"{subject} serves nothing for a while, as its {what} changes from {was} to {becomes}"
                break


def _exposed(service: Any) -> dict[str, tuple[Any, str]]:
    """Maps each port of a controller's Service to its node port, and to where it leads, as namespace/name:port."""
    return {
        f"{at(port, 'port')}/{at(port, 'protocol') or 'TCP'}": (at(port, "nodePort"), str(target))
        for port in items(at(service, "spec", "ports"))
        if (target := at(service, "metadata", "annotations", f"{PORT_ANNOTATION}{at(port, 'name')}"))
    }


def _deleted_services(changes: Changes) -> set[str]:
    """Includes those that another stack deletes."""
    had, has = (
        {f"{item.namespace}/{item.name}" for item in side if item.kind == "Service"}
        for side in (changes.everywhere_before, changes.everywhere)
    )
    return had - has


def _ports(changes: Changes) -> Iterator[str]:
    for change in changes.of("Service"):
        old, new = _exposed(change.before), _exposed(change.after)
        for label, (node_port, target) in old.items():
            service, port = target.rpartition(":")[0], f"{label} of {change.subject}"
            if label not in new:
                if isinstance(node_port, int) and any(node_port == each for each, _ in new.values()):
                    yield f"the node port {node_port} of {change.subject} is down for some seconds, as its port changes"
            elif new[label][1] != target and new[label][1].startswith(f"{service}:"):
                fix = "add a Service with the new number first"
                yield f"{port} is down for a while, as it and {service} do not change the number together; {fix}"
            elif new[label][1] != target and service in _deleted_services(changes):
                yield f"{port} is down for a while, as {service} is deleted first; remove that in a later deploy"


def _headers(changes: Changes) -> Iterator[str]:
    for change in changes.of(RELEASE):
        old, new = ({*str(side or "").lower().split(",")} for side in change.get(*_ALLOWED_HEADERS))
        if change.edited and old - new and not change.is_unknown("values"):
            edge = at(change.before, "values", "controller", "ingressClass")
            for route in _all_routes(changes.everywhere_before):
                names = [name for name in route.behaviour.get("response_headers", ()) if name.lower() in old - new]
                if names and route.edge == edge:
                    yield (
                        f"{route.subject} answers 503 from its controller's deploy until its own; "
                        f"first list {', '.join(names)} in {_ALLOWED_HEADERS[-1]}"
                    )


def _all_routes(objects: Iterable[Item]) -> Iterator[Route]:
    for item in objects:
        if item.kind == "Ingress" and not is_canary(item.body):
            yield from (routes_in(item.namespace, item.name, item.body) or {}).values()


def _changed_routes(changes: Changes) -> tuple[dict[Key, Route], dict[Key, Route]]:
    sides: tuple[dict[Key, Route], dict[Key, Route]] = ({}, {})
    for change in changes.of("Ingress"):
        for routes, body in zip(sides, (change.before, change.after), strict=True):
            if body and not helper_of(change) and not is_canary(body):
                routes |= routes_in(change.namespace, change.name, body) or {}
    for routes, objects in zip(sides, (changes.before, changes.after), strict=True):
        ours = (route for route in Gateways().routes_in(objects).values() if route.ours)
        routes.update({(*route.key[:3], ""): route for route in ours})  # whichever object each is in
    return sides


def _routes(changes: Changes) -> Iterator[str]:
    old, new = _changed_routes(changes)
    if not new:
        return
    renewed, deleted = _with_new_versions(changes, new.values()), _deleted_services(changes)
    before = RouteTable(changes.everywhere_before if renewed else ())
    after = RouteTable(changes.everywhere if any(map(_on_nginx, new.values())) else ())
    for key, route in new.items():
        was = old.get(key) or next(before.serving(route), None)
        apps = sorted(renewed.intersection(route.targets, was.targets)) if was else []
        if was and apps and (guards := lacking(route.behaviour, was.behaviour)):
            yield (
                f"the new version of {', '.join(apps)} is served at {route.subject} for some seconds without its new "
                f"{' and '.join(guards)}; if it relies on that, deploy the guard first"
            )
        if key in old:
            yield from _edited(old[key], route, deleted)
        if _on_nginx(route):
            yield from _nginx(old, new, route, after)


def _with_new_versions(changes: Changes, routes: Iterable[Route]) -> set[str]:
    """Returns the Services whose containers or chart change. A chart's Service is known by its release's name."""
    services = [item for item in changes.after if item.kind == "Service"]
    found = set()
    for change in workloads(changes):
        old, new = change.get(*TEMPLATE[change.kind])
        if change.edited and containers(old) != containers(new):
            found |= {f"{each.namespace}/{each.name}" for each in services if _selects(each, change.namespace, new)}
    targets = {target for route in routes for target in route.targets}
    for change in changes.of(RELEASE):
        if change.edited and change.old != change.new:
            found |= {target for target in targets if f"{target}-".startswith(f"{change.subject}-")}
    return found


def _emptied(changes: Changes) -> Iterator[str]:
    """Names each Service that stays while its pods go, such as an old controller's that was pointed at ours."""
    for change in (each for each in workloads(changes) if each.destroyed and not each.replaced):
        template = at(change.before, *TEMPLATE[change.kind])
        near = [item for item in changes.everywhere if item.namespace == change.namespace]
        staying = [at(item.body, *TEMPLATE[item.kind]) for item in near if item.kind in TEMPLATE]
        for service in (item for item in near if item.kind == "Service" and _selects(item, change.namespace, template)):
            if not any(_selects(service, change.namespace, each) for each in staying):
                yield (
                    f"the Service {service.namespace}/{service.name} may be left with no pods, as it selects those of "
                    f"{change.subject}; first point it at others"
                )


def _selects(service: Item, namespace: str, template: Any) -> bool:
    selector, labels = mapping(at(service.body, "spec", "selector")), mapping(at(template, "metadata", "labels"))
    return service.namespace == namespace and bool(selector) and selector.items() <= labels.items()


def _login_server(route: Route) -> object:
    return at(route.behaviour, "forward_auth", "service")


def _edited(old: Route, new: Route, deleted: set[str]) -> Iterator[str]:
    if (server := _login_server(old)) in deleted and server != _login_server(new):
        yield f"{new.subject} is closed for a while, as its login server {server} is deleted first; remove that later"
    if old.namespace != new.namespace and not deleted.intersection(old.targets):
        yield f"{new.subject} is not served for some seconds, as its route moves to the namespace {new.namespace}"


def _on_nginx(route: Route) -> bool:
    return route.ours and any(name.startswith(NGINX) for name in route.derived)


def _nginx(old: dict[Key, Route], new: dict[Key, Route], route: Route, after: RouteTable) -> Iterator[str]:
    was = old.get(route.key)
    if was is None:
        for other in after.of_host(route):
            opens = other.path.rank < route.path.rank and other.path.overlaps(route.path)
            together = other.key in new and other.key not in old and other.targets == route.targets
            if opens and together and (guards := lacking(route.behaviour, other.behaviour)):
                yield (
                    f"{route.subject} can be served for a moment through {other.subject}, without its "
                    f"{' and '.join(guards)}; deploy the guarded route first"
                )
        return
    neighbours = {key for key in old if key[:2] == route.key[:2]} | {each.key for each in after.of_host(route)}
    if (f"{NGINX}use-regex" in was.derived) != (f"{NGINX}use-regex" in route.derived) and len(neighbours) > 1:
        which = "gets its first" if f"{NGINX}use-regex" in route.derived else "loses its last"
        yield f"a request to {route.host} can reach the wrong route for a moment, as it {which} regular expression"
    if len(was.targets) > 1 and route.targets == was.targets[1:]:
        yield f"requests to {route.subject} can fail for a moment, until the Ingress of its canary is gone"
