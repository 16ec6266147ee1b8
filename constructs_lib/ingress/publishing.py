"""A controller's routes. They are released from the stack that has their Service, so an app owns its own."""

import json
from dataclasses import replace

from constructs import Construct

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name, release_name
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import DeclaredRoute
from constructs_lib.ingress import stack_order
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.route import Issuer, Route
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods.deployment import Object
from constructs_lib.resources.secret import TLS_KEYS, Secret, declared_secret
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.claims import Unique
from constructs_lib.synth.component import Component, Part
from constructs_lib.synth.release import Release
from constructs_lib.synth.service_ref import ServiceRef
from constructs_lib.synth.site import Site

Tls = str | Secret | SecretRef | Issuer
_ROUTE = Unique[str, str]("the route {}{}", "remove one, or change its path=")


class _RouteRelease:
    """The Ingresses of one controller, in one namespace, from one stack."""

    def __init__(self, site: Site, namespace: str, controller: Component) -> None:
        name = f"{controller.name}.{controller.namespace}"
        part = Part(site, f"routes-{namespace}.{name}", name=name, namespace=namespace)
        settings = {"atomic": True, "cleanup_on_fail": True}
        self.release = Release(part, release_name("routes", f"{name}.{site.stack.node.id}"), "routes", settings)
        self.routes: list[Route] = []
        self._site = site
        self._waits_for: set[TerraformResource] = set()
        # Within a stack they do not wait for the controller: its new pods then start with them, and serve them at once.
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
        self._secured: dict[str, Route] = {}  # by host: the first route that has tls
        self._by_backend_key: dict[str, Route] = {}

    def add(self, route: Route, service: ServiceRef, site: Site) -> None:
        """`site` is the stack that has `service`."""
        self._site.coordinator.claim(self._owner, self._owner, _ROUTE(route.host, route.path), route.call)
        if route.tls and (first := self._secured.setdefault(route.host, route)).tls != route.tls:
            raise ConfigError(f"{first.call} gives {route.host} another certificate; a host has one, so drop one tls=")
        if isinstance(route.tls, Issuer):
            secret = f"{service.namespace}/{route.secret_name}"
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
        if (site, service.namespace) not in self._releases:
            self._releases[site, service.namespace] = _RouteRelease(site, service.namespace, self._owner)
        release = self._releases[site, service.namespace]
        release.routes.append(route)
        if service.resource is not None:
            release.wait_for(service.resource)

    def render(self) -> list[DeclaredRoute]:
        """Fills the releases, and returns the routes as `gatehouse verify` reads them."""
        declared = []
        for (_, namespace), group in self._releases.items():
            objects: dict[str, list[Object]] = {}
            issued = set()
            for written in sorted(group.routes, key=lambda route: (route.host, route.path)):
                # TLS belongs to the host, because a certificate is chosen before the path is known.
                secured = self._secured.get(written.host)
                # Only one Ingress can own the host's Certificate.
                is_first = isinstance(written.tls, Issuer) and written.host not in issued
                issued |= {written.host} if is_first else set()
                route = replace(
                    written, redirect=written.redirect and secured is not None, requests_certificate=is_first
                )
                if isinstance(route.tls, str) and (secret := declared_secret(self._site, namespace, route.tls)):
                    group.wait_for(secret.resource)
                    if missing := TLS_KEYS - set(secret.keys):
                        lacks = f"{secret.node.path} has no key {' or '.join(sorted(missing))}"
                        self._site.coordinator.report(self._owner, f"{route.call}: {lacks}; add it for tls=")
                objects[route.name] = self._engine.route_objects(route)
                declared.append(_declared(route, objects[route.name][0], secured))
            group.release.set_objects([item for items in objects.values() for item in items])
        return declared


def _declared(route: Route, ingress: Object, secured: Route | None) -> DeclaredRoute:
    secret = None if secured is None or is_token(secured.secret_name) else secured.secret_name
    content = {"spec": ingress["spec"], "annotations": ingress["metadata"].get("annotations", {})}
    return {
        "content": None if is_token(json.dumps(content)) else content,
        "namespace": route.backend.namespace,
        "ingress": route.name,
        "host": route.host,
        "path": route.path,
        "service": route.backend.name,
        "tls": {"namespace": secured.backend.namespace, "secret": secret} if secured else None,
        "redirect": route.redirect,
    }


def certificate_source(tls: object, service: ServiceRef, site: Site) -> str | Issuer | None:
    """Checks the `tls` argument, and returns the Issuer or the name of the Secret."""
    if tls is None or isinstance(tls, Issuer):
        return tls
    with Problems() as problems:
        if isinstance(tls, Secret | SecretRef):
            elsewhere = isinstance(tls, Construct) and tls.cluster.identity != site.cluster.identity
            if elsewhere or tls.namespace not in (None, service.namespace):
                problems.add(
                    f"tls is the Secret {tls.namespace}/{tls.name}, but it must be where the Service is; "
                    f"declare it in the namespace {service.namespace} of the same cluster"
                )
            return tls.name
        if not isinstance(tls, str) or "\n" in tls:  # not quoted back, as it may be a key
            got = shown(tls) if isinstance(tls, bool) else f"{type_of(tls)}"
            raise ConfigError(f"tls is {got}; pass a Secret, the name of one, or an Issuer")
        if not is_token(tls):
            check_name(problems, "tls", tls, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
    return tls
