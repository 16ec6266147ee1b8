"""A gateway's routes, from the calls that make them to the releases that hold them."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from constructs_lib.checks.errors import Call, Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import DeclaredRoute
from constructs_lib.ingress import served
from constructs_lib.ingress.backend import Backend, backends
from constructs_lib.ingress.calls import Draft, check_passthrough
from constructs_lib.ingress.gateway import together
from constructs_lib.ingress.gateway.hook import Hook
from constructs_lib.ingress.gateway.objects import Parent
from constructs_lib.ingress.gateway.refusals import refusals
from constructs_lib.ingress.releases import RouteReleases
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.secrets import needed_secrets
from constructs_lib.ingress.served import ServedRoute
from constructs_lib.pods.deployment import Object
from constructs_lib.synth.component import Component
from constructs_lib.synth.site import Site
from constructs_lib.synth.values import Values

_ROLE = "gateway"  # keeps its releases and routes apart from those of a controller that has the same name


@dataclass(frozen=True)
class Checked:
    draft: Draft
    backends: Sequence[Backend]
    """A gateway takes a port only by its number, so this has the whole port of each Service."""


class GatewayRoutes:
    def __init__(self, owner: Component, parent: Parent, supports: Collection[str], hook: Hook | None) -> None:
        self._owner, self._site, self._parent, self._supports, self._hook = owner, owner._site, parent, supports, hook
        self._name = f"{owner.namespace}.{owner.name}"
        self._releases = RouteReleases(
            owner,
            f"{_ROLE}.{self._name}",
            salt=_ROLE,
            settings={"timeout": hook.timeout} if hook else {},
            depends_on=owner._depends_on,
        )
        self._written: list[tuple[Site, Route]] = []
        self._backends: dict[Call, Sequence[Backend]] = {}

    def checked(self, draft: Draft, service_port: int | str | None) -> Checked:
        route, listeners = self._releases.named(draft.route, draft.site), self._parent.listeners
        is_secure = bool(listeners.https) and "passthrough" not in route.behaviour
        route = replace(route, redirect=route.redirect and is_secure)
        services = draft.services[: len(route.behaviour.get("split", [route.backend]))]
        chosen = [] if route.needs_service else [backends(each, service_port, ["TCP"])[0] for each in services]
        with Problems() as problems:
            problems.add(*refusals(route, chosen, self._supports))
            check_passthrough(problems, route.behaviour, route.host, "gateway")
            listeners.serving(route)
        return Checked(replace(draft, route=route), chosen)

    def add(self, checked: Checked) -> None:
        route = checked.draft.route
        self._releases.claim(route)
        # The Gateway has no resource of its own, so an owner record says which stack has these routes.
        self._releases.add(
            checked.draft, lambda: self._site.ownership.holding(_ROLE, route.backend.namespace, self._name)
        )
        self._written.append((checked.draft.site, route))
        self._backends[route.call] = checked.backends

    def served(self) -> tuple[ServedRoute, ...]:
        return tuple(served.route(route, self._parent.listeners.has_https(route.host)) for _, route in self._sorted())

    def render(self, marked: Callable[[Route], Route]) -> tuple[list[DeclaredRoute], dict[str, list[Object]]]:
        """Fills the releases, and returns the routes and their objects as `gatehouse verify` reads them."""
        finished = [(site, marked(route)) for site, route in self._sorted()]
        routes = [route for _, route in finished]
        together.check_hosts(routes, self._parent.listeners, self._refuse)
        together.check_backends(self._site, routes, self._backends_of, self._refuse)
        together.check_beside_controllers(self._site, routes, self._refuse)
        for site, route in finished:
            for resource in needed_secrets(self._site, route, self._refuse):
                self._releases.wait_for(site, route, resource)
        filled = self._releases.fill(finished, self._objects, self._values)
        objects = {f"{route.backend.namespace}/{route.name}": list(map(_known, each)) for route, each in filled}
        return [self._declared(route) for route, _ in filled], objects

    def _sorted(self) -> list[tuple[Site, Route]]:
        return sorted(self._written, key=lambda each: (each[1].host, each[1].path.text, each[1].path.match))

    def _backends_of(self, route: Route) -> Sequence[Backend]:
        return self._backends[route.call]

    def _objects(self, site: Site, route: Route) -> list[Object]:
        return self._parent.objects(route, self._backends_of(route), self._releases.release_name(site))

    def _values(self, site: Site, namespace: str, objects: list[Object]) -> Values:
        if self._hook is None:
            return Values.for_objects(objects)
        return self._hook.beside(objects, namespace, self._releases.release_name(site))

    def _refuse(self, route: Route, message: str) -> None:
        self._site.coordinator.report(self._owner, f"{route.call}: {message}")

    def _declared(self, route: Route) -> DeclaredRoute:
        ends_tls = self._parent.listeners.has_https(route.host) and "passthrough" not in route.behaviour
        declared: DeclaredRoute = {
            "content": None,
            "namespace": route.backend.namespace,
            "ingress": route.name,
            "host": route.host,
            "path": route.path.text,
            "service": route.backend.name,
            "tls": {"namespace": self._parent.namespace, "secret": None} if ends_tls else None,
            "redirect": self._parent.listeners.redirecting(route) is not None,
            "call": str(route.call),
        }
        if not route.is_plain:
            declared["behaviour"] = route.behaviour
        return declared


def _known(body: Object) -> Object:
    """Keeps what `verify` compares. A port's number is the only token that a spec can have."""
    spec = json.loads(
        json.dumps(body["spec"]),
        object_hook=lambda each: {k: v for k, v in each.items() if k != "port" or not is_token(v)},
    )
    return {"kind": body["kind"], "name": body["metadata"]["name"], "spec": spec}
