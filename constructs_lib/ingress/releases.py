"""The releases that hold routes. A route is released from the stack that has its Service, so an app owns its own."""

from collections.abc import Callable, Mapping, Sequence

from constructs import Construct

from constructs_lib.checks.arguments import release_name
from constructs_lib.contract import Role
from constructs_lib.ingress import stack_order
from constructs_lib.ingress.calls import Draft
from constructs_lib.ingress.handover import Copy, held_values
from constructs_lib.ingress.route import Route, ingress_name
from constructs_lib.pods.deployment import Object
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.claims import Unique
from constructs_lib.synth.component import Component, Part, holding_of
from constructs_lib.synth.ownership import Holding
from constructs_lib.synth.release import Release, release_settings
from constructs_lib.synth.site import Site
from constructs_lib.synth.terraform import logical_id
from constructs_lib.synth.values import Values, object_key

_ROUTE = Unique[str, str]("the route {}{}", "remove one, or change its path=")
_SAFETY = {"atomic": True, "cleanup_on_fail": True}
_Place = tuple[Site, str]  # a stack and a namespace


class RouteReleases:
    """Those of one controller or gateway. It has one for each stack and namespace that has routes."""

    def __init__(
        self,
        owner: Component,
        name: str,
        *,
        salt: str = "",
        settings: Mapping[str, object] | None = None,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        """`name` goes into the releases' names and addresses, and `salt` into the hash in each route's name."""
        self._owner, self._name, self._salt, self._depends_on = owner, name, salt, depends_on
        self._settings = {**_SAFETY, **(settings or {})}
        self._releases: dict[_Place, Release] = {}
        self._waits: set[tuple[_Place, TerraformResource]] = set()
        self._moves_with: dict[str, Holding] = {}  # by the name of a route

    def release_name(self, site: Site) -> str:
        return release_name("routes", f"{self._name}.{site.stack.node.id}")

    def named(self, route: Route, site: Site) -> Route:
        """Gives a route the name that its object has in a stack."""
        owner = f"{self._salt}{self._owner.namespace}/{self._owner.name} {site.stack.node.id}"
        return route.named(ingress_name(route.host, route.path, owner))

    def claim(self, route: Route) -> None:
        self._owner._site.coordinator.claim(self._owner, self._owner, _ROUTE(route.host, str(route.path)), route.call)

    def add(self, draft: Draft, home: Callable[[], Holding | None]) -> None:
        """Takes a route that is `named`. `home` gives what it moves with if the app does not deploy its Service."""
        site, route, namespace = draft.site, draft.route, draft.route.backend.namespace
        if (site, namespace) not in self._releases:
            part = Part(site, f"routes-{namespace}.{self._name}", name=self._name, namespace=namespace)
            part._depends_on = list(self._depends_on)
            self._releases[site, namespace] = Release(part, self.release_name(site), Role.ROUTES, self._settings)
            # Within a stack, plain routes do not wait for the controller: its new pods then start with them.
            site.coordinator.prefer_order(site.stack, after=self._owner._site.stack, rank=stack_order.APP_AFTER_INGRESS)
        for service in draft.services:
            if service.resource is not None:
                self.wait_for(site, route, service.resource)
        resource = None if route.needs_service else draft.services[0].resource
        if holding := home() if resource is None else holding_of(resource):
            self._moves_with[route.name] = holding
            holding.after.add(self._releases[site, namespace].resource.node.id)

    def wait_for(self, site: Site, route: Route, resource: TerraformResource) -> None:
        place = site, route.backend.namespace
        if (place, resource) not in self._waits:
            self._waits.add((place, resource))
            if resource.cdktf_stack is site.stack:
                site.coordinator.order(self._releases[place].resource, after=resource)
            else:
                site.coordinator.prefer_order(site.stack, after=resource.cdktf_stack, rank=stack_order.APP_AFTER_SECRET)

    def fill(
        self,
        finished: Sequence[tuple[Site, Route]],
        render: Callable[[Site, Route], list[Object]],
        values_of: Callable[[Site, str, list[Object]], Values] = lambda _, __, objects: Values.for_objects(objects),
    ) -> list[tuple[Route, list[Object]]]:
        """Sets the values of the releases, with the copies that other stacks keep. Returns each route's objects."""
        filled = []
        objects: dict[_Place, dict[str, Object]] = {}
        copies: dict[_Place, list[Copy]] = {}
        for site, namespace in self._releases:
            for route in (route for at, route in finished if (at, route.backend.namespace) == (site, namespace)):
                filled.append((route, rendered := render(site, route)))
                objects.setdefault((site, namespace), {}).update({object_key(each): each for each in rendered})
                for other in (other for other in site.peers if other is not site and route.name in self._moves_with):
                    copy = Copy(self._moves_with[route.name], route.host, render(other, self.named(route, other)))
                    copies.setdefault((other, namespace), []).append(copy)
                    names = (each["metadata"]["name"] for each in copy.objects if _is_route(each))
                    other.declared.setdefault("copies", []).extend(f"{namespace}/{name}" for name in names)
        for site, namespace in {**objects, **copies}:
            own = list(objects.get((site, namespace), {}).values())
            values = values_of(site, namespace, own) if own else Values.for_objects([])
            self._set(site, namespace, values, copies.get((site, namespace), []))
        return filled

    def _set(self, site: Site, namespace: str, values: Values, copies: list[Copy]) -> None:
        if copies:
            label = logical_id(Role.ROUTES, namespace, self._name)
            entry, holds_any = held_values(site, label, copies)
            values.more.append(entry)
        if values.objects:
            self._releases[site, namespace].set_values(values)
            return
        # Terraform moves the stack's former release to the first instance by itself.
        settings = {**release_settings(namespace, self.release_name(site)), **site.objects_chart(), **self._settings}
        only_copies = {"count": f"${{{holds_any} ? 1 : 0}}", "depends_on": [site.plan_checks.resource.node.id]}
        site.blocks.resource("helm_release", label, {**settings, "values": [values.text, *values.more], **only_copies})


def _is_route(body: Object) -> bool:
    return bool(body["kind"] == "Ingress" or body["kind"].endswith("Route"))
