"""A controller's routes, and the checks that span them."""

import json
from dataclasses import replace

from constructs_lib.acme.existing import Issuer
from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import DeclaredRoute, DeclaredTls
from constructs_lib.ingress import hosts
from constructs_lib.ingress.calls import Draft
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.releases import RouteReleases
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.secrets import DefaultCertificate, needed_secrets
from constructs_lib.pods.deployment import Object
from constructs_lib.resources.secret import declared_secret
from constructs_lib.routing.behaviour import behaviour_in, may_be_guarded
from constructs_lib.synth.component import Component
from constructs_lib.synth.site import Site


class Routes:
    def __init__(self, owner: Component, engine: Engine) -> None:
        self._owner, self._site, self._engine = owner, owner._site, engine
        self._releases = RouteReleases(owner, f"{owner.name}.{owner.namespace}")
        self._written: list[tuple[Site, Route]] = []
        self._secured: dict[str, Route] = {}  # by host: the first route that has tls
        self._default = DefaultCertificate(self._site, owner.namespace, engine.settings.default_tls)
        self._by_backend_key: dict[str, Route] = {}

    def add(self, draft: Draft) -> None:
        site, namespace = draft.site, draft.route.backend.namespace
        route, ignored = self._engine.completed(self._releases.named(draft.route, site)), list[str]()
        with Problems() as problems:
            self._engine.check_route(route, problems)
            self._engine.check_annotations(route.annotations, problems, ignored)
            problems.add(*ignored)
        self._releases.claim(route)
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
        self._releases.add(replace(draft, route=route), lambda: self._owner._holding)
        self._written.append((site, route))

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
        self._check([route for _, route in finished])
        for site, route in finished:
            for resource in needed_secrets(self._site, route, self._refuse):
                self._releases.wait_for(site, route, resource)
            if not route.tls and (issued := self._default.issued):
                self._releases.wait_for(site, route, issued)
            if not route.is_plain or self._default.name:  # pods with older settings could not serve it
                self._releases.wait_for(site, route, self._owner.resource)
        filled = self._releases.fill(finished, lambda _, route: self._engine.route_objects(route))
        return [_declared(route, objects[0], self.certificate(route.host)) for route, objects in filled]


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
