"""A controller's routes. They are released from the stack that has their Service, so an app owns its own."""

import json
from collections.abc import Sequence
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name, release_name
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.ingress import stack_order
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.route import Issuer, Route, issuer_annotation
from constructs_lib.kube.refs import SecretRef, ServiceRef
from constructs_lib.pods.deployment import Object
from constructs_lib.resources.secret import TLS_KEYS, Secret, declared_secret
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.component import Arguments, Component
from constructs_lib.synth.release import ReleasedComponent
from constructs_lib.synth.site import Site

Tls = str | Secret | SecretRef | Issuer


class _RouteRelease(ReleasedComponent):
    """The Ingresses of one controller, in one namespace, from one stack."""

    def __init__(self, site: Site, namespace: str, controller: Component) -> None:
        name = f"{controller.name}.{controller.namespace}"
        super().__init__(Arguments.for_part(site, f"routes-{namespace}.{name}", name=name, namespace=namespace))
        self.routes: list[Route] = []
        self._waits_for: set[TerraformResource] = set()
        settings = {**site.objects_chart(), "atomic": True, "cleanup_on_fail": True}
        self._add_release(release_name("routes", f"{name}.{site.stack.node.id}"), "routes", settings)
        # Within a stack they do not wait for the controller: its new pods then start with them, and serve them at once.
        site.coordinator.prefer_order(
            site.stack, after=controller.resource.cdktf_stack, rank=stack_order.APP_AFTER_INGRESS
        )

    def wait_for(self, resource: TerraformResource) -> None:
        if resource not in self._waits_for:
            self._waits_for.add(resource)
            if resource.cdktf_stack is self._site.stack:
                self._site.coordinator.order(self.resource, after=resource)
            else:
                self._site.coordinator.prefer_order(
                    self._site.stack, after=resource.cdktf_stack, rank=stack_order.APP_AFTER_SECRET
                )

    def hold(self, ingresses: Sequence[Object]) -> None:
        self._set_objects(ingresses)


class Routes:
    def __init__(self, owner: Component, site: Site, engine: Engine) -> None:
        self._owner, self._site, self._engine = owner, site, engine
        self._releases: dict[tuple[Site, str], _RouteRelease] = {}
        self._secured: dict[str, Route] = {}  # by host: the first route that has tls
        self._by_backend_key: dict[str, Route] = {}

    def add(self, route: Route, service: ServiceRef, site: Site) -> None:
        """`site` is the stack that has `service`."""
        what = f"the route {route.host}{route.path}"
        self._site.coordinator.claim(self._owner, self._owner, what, "remove one, or change its path=", route.call)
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

    def render(self) -> list[dict[str, Any]]:
        """Fills the releases, and returns the routes as `gatehouse verify` reads them."""
        declared = []
        for (_, namespace), release in self._releases.items():
            ingresses, issued = {}, set()
            for route in sorted(release.routes, key=lambda route: (route.host, route.path)):
                # TLS belongs to the host: a certificate is chosen before the path is known.
                secured = self._secured.get(route.host)
                redirect = route.redirect and secured is not None
                annotations = self._engine.annotations(route, redirect=redirect)
                if isinstance(route.tls, Issuer) and route.host not in issued:  # only one can own the Certificate
                    issued.add(route.host)
                    annotations |= issuer_annotation(route.tls)
                if isinstance(route.tls, str) and (secret := declared_secret(self._site, namespace, route.tls)):
                    release.wait_for(secret.resource)
                    if missing := TLS_KEYS - set(secret.keys):
                        lacks = f"{secret.node.path} has no key {' or '.join(sorted(missing))}"
                        self._site.coordinator.report(self._owner, f"{route.call}: {lacks}; add it for tls=")
                ingresses[route.name] = route.ingress(self._engine.settings.class_name, annotations)
                declared.append(_declared(route, ingresses[route.name], secured, redirect))
            release.hold(list(ingresses.values()))
        return declared


def _declared(route: Route, ingress: Object, secured: Route | None, redirect: bool) -> dict[str, Any]:
    secret = None if secured is None or is_token(secured.secret_name) else secured.secret_name
    content = {"spec": ingress["spec"], "annotations": ingress["metadata"].get("annotations", {})}
    return {
        "content": None if is_token(json.dumps(content)) else content,
        "namespace": route.backend.namespace,
        "ingress": route.name,
        "host": route.host,
        "path": route.path,
        "service": route.backend.name,
        "tls": secured and {"namespace": secured.backend.namespace, "secret": secret},
        "redirect": redirect,
    }


def certificate_source(tls: object, service: ServiceRef, site: Site) -> str | Issuer | None:
    """The issuer, or the name of the Secret."""
    if tls is None or isinstance(tls, Issuer):
        return tls
    with Problems() as problems:
        if isinstance(tls, Secret | SecretRef):
            elsewhere = isinstance(tls, Construct) and tls.cluster.identity != site.cluster.identity
            if elsewhere or tls.namespace not in (None, service.namespace):
                problems.add(
                    f"tls is the Secret {tls.namespace}/{tls.name}, but a route reads only those beside its Service; "
                    f"declare it in the namespace {service.namespace} of the same cluster"
                )
            return tls.name
        if not isinstance(tls, str) or "\n" in tls:  # not quoted back, as it may be a key
            got = shown(tls) if isinstance(tls, bool) else f"a {type(tls).__name__}"
            raise ConfigError(f"tls is {got}; pass a Secret, the name of one, or an Issuer")
        if not is_token(tls):
            check_name(problems, "tls", tls, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
    return tls
