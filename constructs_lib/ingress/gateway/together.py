"""What a gateway's routes must agree on, among themselves and with the controllers of the same cluster."""

from collections.abc import Callable, Iterator, Sequence

from constructs_lib.ingress import hosts
from constructs_lib.ingress.backend import Backend
from constructs_lib.ingress.controller import IngressController
from constructs_lib.ingress.gateway.listeners import Listeners
from constructs_lib.ingress.gateway.objects import kind_of
from constructs_lib.ingress.route import Route
from constructs_lib.routing.behaviour import may_be_guarded
from constructs_lib.synth.site import Site


def check_hosts(routes: Sequence[Route], listeners: Listeners, refuse: hosts.Refuse) -> None:
    by_host: dict[str, list[Route]] = {}
    for route in routes:
        by_host.setdefault(route.host, []).append(route)
    for host, group in by_host.items():
        hosts.check_host(group, refuse, has_certificate=listeners.has_https(host))
        first: dict[str, tuple[str, Route]] = {}
        for route in (route for route in group if "passthrough" not in route.behaviour):
            for listener, kind in _attached(route, listeners):
                if (other := first.setdefault(listener, (kind, route)))[0] != kind:
                    refuse(
                        route,
                        f"it and {other[1].call} would give {host} both an HTTPRoute and a GRPCRoute, of which a "
                        "gateway may accept only one; give gRPC a host of its own",
                    )
    hosts.check_round_trips(routes, refuse)


def _attached(route: Route, listeners: Listeners) -> Iterator[tuple[str, str]]:
    yield from ((listener, kind_of(route)) for listener in listeners.serving(route))
    if listener := listeners.redirecting(route):
        yield listener, "HTTPRoute"


def check_backends(
    site: Site, routes: Sequence[Route], backends: Callable[[Route], Sequence[Backend]], refuse: hosts.Refuse
) -> None:
    """A BackendTLSPolicy belongs to the Service's port, so it holds for every route and gateway that leads there."""
    first: dict[tuple[str, str | None], Route] = site.coordinator.shared((site.cluster.identity, "backend TLS"), dict)
    for route in (route for route in routes if "passthrough" not in route.behaviour):
        for backend in backends(route):
            other = first.setdefault((str(backend), backend.port.name), route)
            if any(route.behaviour.get(key) != other.behaviour.get(key) for key in ("backend_ca", "backend_name")):
                refuse(
                    route,
                    f"{other.call} has another backend_ca or backend_name for {backend}, but gateways have one "
                    "setting for each port of a Service; pass the same to both",
                )


def check_beside_controllers(site: Site, routes: Sequence[Route], refuse: hosts.Refuse) -> None:
    """While a host moves it is on both, and a client can choose either address."""
    for controller in site.stack.node.root.node.find_all():
        if not isinstance(controller, IngressController) or controller.cluster.identity != site.cluster.identity:
            continue
        guarded = [route for _, route in controller._routes.finished() if may_be_guarded(route.behaviour)]
        for route in (route for route in routes if "unguarded" not in route.behaviour):
            if other := next((other for other in guarded if hosts.opens(route, other)), None):
                refuse(
                    route,
                    f"{controller.node.path}, {other.call} guards {other.host}{other.path}, which the gateway would "
                    "serve to anyone; keep the host on that controller, or pass unguarded=True if that is meant",
                )
