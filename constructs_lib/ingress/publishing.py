"""A controller's routes. They are released from the stack that has their Service, so an app owns its own."""

import json
from dataclasses import replace

from constructs import Construct

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name, release_name
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import DeclaredRoute, Role
from constructs_lib.ingress import stack_order
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.handover import Copy, held_values
from constructs_lib.ingress.route import Issuer, Route, ingress_name
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods.deployment import Object
from constructs_lib.resources.secret import TLS_KEYS, Secret, declared_secret
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.claims import Unique
from constructs_lib.synth.component import Component, Part, holding_of
from constructs_lib.synth.ownership import Holding
from constructs_lib.synth.release import Release, release_settings
from constructs_lib.synth.service_ref import ServiceRef
from constructs_lib.synth.site import Site
from constructs_lib.synth.terraform import logical_id
from constructs_lib.synth.values import Values

Tls = str | Secret | SecretRef | Issuer
_ROUTE = Unique[str, str]("the route {}{}", "remove one, or change its path=")
_SAFETY = {"atomic": True, "cleanup_on_fail": True}


def route_name(controller: Component, site: Site, host: str, path: str) -> str:
    """Returns the name that a route's Ingress has in a stack."""
    return ingress_name(host, path, f"{controller.namespace}/{controller.name} {site.stack.node.id}")


def _release_name(controller: Component, site: Site) -> str:
    return release_name("routes", f"{controller.name}.{controller.namespace}.{site.stack.node.id}")


class _RouteRelease:
    """The Ingresses of one controller, in one namespace, from one stack."""

    def __init__(self, site: Site, namespace: str, controller: Component) -> None:
        name = f"{controller.name}.{controller.namespace}"
        part = Part(site, f"routes-{namespace}.{name}", name=name, namespace=namespace)
        self.release = Release(part, _release_name(controller, site), Role.ROUTES, _SAFETY)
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
        self._moves_with: dict[str, Holding] = {}  # by the name of a route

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
        if holding := self._owner._holding if service.resource is None else holding_of(service.resource):
            self._moves_with[route.name] = holding
            holding.after.add(release.release.resource.node.id)

    def render(self) -> list[DeclaredRoute]:
        """Fills the releases, and returns the routes as `gatehouse verify` reads them."""
        declared = []
        objects: dict[tuple[Site, str], list[Object]] = {}
        copies: dict[tuple[Site, str], list[Copy]] = {}
        for (site, namespace), group in self._releases.items():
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
                rendered = self._engine.route_objects(route)
                objects.setdefault((site, namespace), []).extend(rendered)
                declared.append(_declared(route, rendered[0], secured))
                for other in (other for other in site.peers if other is not site and route.name in self._moves_with):
                    there = replace(route, name=route_name(self._owner, other, route.host, route.path))
                    copy = Copy(self._moves_with[route.name], route.host, self._engine.route_objects(there))
                    copies.setdefault((other, namespace), []).append(copy)
                    other.declared.setdefault("copies", []).append(f"{namespace}/{there.name}")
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
