"""A controller's routes. They are released from the stack that has their Service, so an app owns its own."""

import json
from dataclasses import replace

from constructs_lib.checks.arguments import release_name
from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import DeclaredRoute, DeclaredTls, Role
from constructs_lib.ingress import hosts, stack_order
from constructs_lib.ingress.calls import Draft
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.handover import Copy, held_values
from constructs_lib.ingress.route import Issuer, Route, ingress_name
from constructs_lib.ingress.secrets import DefaultCertificate, needed_secrets
from constructs_lib.pods.deployment import Object
from constructs_lib.resources.secret import declared_secret
from constructs_lib.routing.behaviour import behaviour_in, may_be_guarded
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.claims import Unique
from constructs_lib.synth.component import Component, Part, holding_of
from constructs_lib.synth.ownership import Holding
from constructs_lib.synth.release import Release, release_settings
from constructs_lib.synth.site import Site
from constructs_lib.synth.terraform import logical_id
from constructs_lib.synth.values import Values

_ROUTE = Unique[str, str]("the route {}{}", "remove one, or change its path=")
_SAFETY = {"atomic": True, "cleanup_on_fail": True}


def _in_stack(route: Route, controller: Component, site: Site) -> Route:
    """Gives a route the name that its Ingress has in a stack."""
    owner = f"{controller.namespace}/{controller.name} {site.stack.node.id}"
    return route.named(ingress_name(route.host, route.path, owner))


def _release_name(controller: Component, site: Site) -> str:
    return release_name("routes", f"{controller.name}.{controller.namespace}.{site.stack.node.id}")


class _RouteRelease:
    """The Ingresses of one controller, in one namespace, from one stack."""

    def __init__(self, site: Site, namespace: str, controller: Component) -> None:
        name = f"{controller.name}.{controller.namespace}"
        part = Part(site, f"routes-{namespace}.{name}", name=name, namespace=namespace)
        self.release = Release(part, _release_name(controller, site), Role.ROUTES, _SAFETY)
        self._site = site
        self._waits_for: set[TerraformResource] = set()
        # Within a stack, plain routes do not wait for the controller: its new pods then start with them.
        site.coordinator.prefer_order(
            site.stack, after=controller.resource.cdktf_stack, rank=stack_order.APP_AFTER_INGRESS
        )

    def wait_for(self, resource: TerraformResource) -> None:
        if resource not in self._waits_for:
            self._waits_for.add(resource)
            if resource.cdktf_stack is self._site.stack:
                self._site.coordinator.order(self.release.resource, after=resource)
            else:
                self._site.coordinator.prefer_order(
                    self._site.stack, after=resource.cdktf_stack, rank=stack_order.APP_AFTER_SECRET
                )


class Routes:
    def __init__(self, owner: Component, engine: Engine) -> None:
        self._owner, self._site, self._engine = owner, owner._site, engine
        self._releases: dict[tuple[Site, str], _RouteRelease] = {}
        self._written: list[tuple[Site, Route]] = []
        self._secured: dict[str, Route] = {}  # by host: the first route that has tls
        self._default = DefaultCertificate(self._site, owner.namespace, engine.settings.default_tls)
        self._by_backend_key: dict[str, Route] = {}
        self._moves_with: dict[str, Holding] = {}  # by the name of a route

    def add(self, draft: Draft) -> None:
        site, namespace = draft.site, draft.route.backend.namespace
        route, ignored = self._engine.completed(_in_stack(draft.route, self._owner, site)), list[str]()
        with Problems() as problems:
            self._engine.check_route(route, problems)
            self._engine.check_annotations(route.annotations, problems, ignored)
            problems.add(*ignored)
        self._site.coordinator.claim(self._owner, self._owner, _ROUTE(route.host, str(route.path)), route.call)
        if route.tls and (first := self._secured.setdefault(route.host, route)).tls != route.tls:
            raise ConfigError(f"{first.call} gives {route.host} another certificate; a host has one, so drop one tls=")
        if isinstance(route.tls, Issuer):
            secret = f"{namespace}/{route.secret_name}"
            filler = self._site.coordinator.shared((site.cluster.identity, "certificate", secret), lambda: route)
            if (filler.host, filler.tls) != (route.host, route.tls):
                raise ConfigError(
                    f"{filler.call} has another certificate put into the Secret {secret}; "
                    "give one Issuer another secret_name="
                )
        if key := self._engine.backend_key(route):
            other = self._by_backend_key.setdefault(key, route)
            if str(other.backend) != str(route.backend):
                raise ConfigError(
                    f"{self._engine.name} would confuse its Service with that of {other.call}, as it calls both {key}; "
                    "rename one"
                )
        if (site, namespace) not in self._releases:
            self._releases[site, namespace] = _RouteRelease(site, namespace, self._owner)
        release = self._releases[site, namespace]
        self._written.append((site, route))
        for service in draft.services:
            if service.resource is not None:
                release.wait_for(service.resource)
        resource = None if route.needs_service else draft.services[0].resource
        if holding := self._owner._holding if resource is None else holding_of(resource):
            self._moves_with[route.name] = holding
            holding.after.add(release.release.resource.node.id)

    def certificate(self, host: str) -> DeclaredTls | None:
        """TLS belongs to the host, because a certificate is chosen before the path is known."""
        if secured := self._secured.get(host):
            namespace, name = secured.backend.namespace, secured.secret_name
        elif self._default.covers(host):
            namespace, name = self._owner.namespace, self._default.name
        else:
            return None
        return {"namespace": namespace, "secret": None if is_token(name) else name}

    def finished(self) -> list[tuple[Site, Route]]:
        """Returns the routes with what each takes from the others, sorted, each with the stack that deploys it."""
        written = sorted(self._written, key=lambda each: (each[1].host, each[1].path.text, each[1].path.match))
        guarded: dict[str, list[Route]] = {}
        for _, route in written:
            guarded.setdefault(route.host, []).extend([route] * may_be_guarded(route.behaviour))
        routes, issued = [], set()
        for site, route in written:
            # Only one Ingress of a release can own the host's Certificate.
            key = (site, route.backend.namespace, route.host)
            is_first = isinstance(route.tls, Issuer) and key not in issued
            issued |= {key} if is_first else set()
            has_https = "passthrough" in route.behaviour or self.certificate(route.host) is not None
            route = replace(route, redirect=route.redirect and has_https, requests_certificate=is_first)
            if ca := route.behaviour.get("client_ca"):
                route = replace(route, has_declared_ca=bool(declared_secret(site, ca["namespace"], ca["name"])))
            routes.append((site, hosts.with_guarded_paths(route, guarded)))
        return routes

    def _refuse(self, route: Route, message: str) -> None:
        self._site.coordinator.report(self._owner, f"{route.call}: {message}")

    def _check(self, routes: list[Route]) -> None:
        by_host: dict[str, list[Route]] = {}
        for route in routes:
            by_host.setdefault(route.host, []).append(route)
        for host, group in by_host.items():
            hosts.check_host(group, self._refuse, has_certificate=self.certificate(host) is not None)
            hosts.check_rewrites(group, self._refuse)
        for _, route in self._written if self._default.name else ():
            if route.redirect and "passthrough" not in route.behaviour and not self.certificate(route.host):
                self._refuse(route, f"{self._default.lacks(route.host)}; pass tls=, or redirect=False for plain HTTP")
        hosts.check_round_trips(routes, self._refuse)
        self._engine.take_routes(routes, self._refuse)

    def render(self, finished: list[tuple[Site, Route]]) -> list[DeclaredRoute]:
        """Fills the releases with the `finished` routes, and returns them as `gatehouse verify` reads them."""
        declared = []
        self._check([route for _, route in finished])
        objects: dict[tuple[Site, str], list[Object]] = {}
        copies: dict[tuple[Site, str], list[Copy]] = {}
        for (site, namespace), group in self._releases.items():
            for route in (route for at, route in finished if (at, route.backend.namespace) == (site, namespace)):
                for secret in needed_secrets(self._site, route, self._refuse):
                    group.wait_for(secret.resource)
                if not route.is_plain or self._default.name:  # pods with older settings could not serve it
                    group.wait_for(self._owner.resource)
                rendered = self._engine.route_objects(route)
                objects.setdefault((site, namespace), []).extend(rendered)
                declared.append(_declared(route, rendered[0], self.certificate(route.host)))
                for other in (other for other in site.peers if other is not site and route.name in self._moves_with):
                    there = _in_stack(route, self._owner, other)
                    copy = Copy(self._moves_with[route.name], route.host, self._engine.route_objects(there))
                    copies.setdefault((other, namespace), []).append(copy)
                    names = (each["metadata"]["name"] for each in copy.objects if each["kind"] == "Ingress")
                    other.declared.setdefault("copies", []).extend(f"{namespace}/{name}" for name in names)
        for site, namespace in {**objects, **copies}:
            self._fill(site, namespace, objects.get((site, namespace), []), copies.get((site, namespace), []))
        return declared

    def _fill(self, site: Site, namespace: str, objects: list[Object], copies: list[Copy]) -> None:
        values = Values.for_objects(objects)
        if copies:
            label = logical_id(Role.ROUTES, namespace, self._owner.name, self._owner.namespace)
            entry, holds_any = held_values(site, label, copies)
            values.more.append(entry)
        if objects:
            self._releases[site, namespace].release.set_values(values)
            return
        # Terraform moves the stack's former release to the first instance by itself.
        settings = {**release_settings(namespace, _release_name(self._owner, site)), **site.objects_chart(), **_SAFETY}
        only_copies = {"count": f"${{{holds_any} ? 1 : 0}}", "depends_on": [site.plan_checks.resource.node.id]}
        site.blocks.resource("helm_release", label, {**settings, "values": [values.text, *values.more], **only_copies})


def _declared(route: Route, ingress: Object, tls: DeclaredTls | None) -> DeclaredRoute:
    content = {"spec": ingress["spec"], "annotations": ingress["metadata"].get("annotations", {})}
    declared: DeclaredRoute = {
        "content": None if is_token(json.dumps(content)) else content,
        "namespace": route.backend.namespace,
        "ingress": route.name,
        "host": route.host,
        "path": route.path.text,
        "service": route.backend.name,
        "tls": None if "passthrough" in route.behaviour else tls,
        "redirect": route.redirect,
        "call": str(route.call),
    }
    if behaviour := behaviour_in(content["annotations"]):
        declared["behaviour"] = behaviour
    return declared
