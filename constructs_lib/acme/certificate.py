"""A certificate that cert-manager issues and renews."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from constructs import Construct

from constructs_lib import contract
from constructs_lib.acme.arguments import spec_fields
from constructs_lib.acme.existing import Issuer
from constructs_lib.acme.issuer import AcmeIssuer, issuer_of
from constructs_lib.acme.registry import Registry
from constructs_lib.acme.waiting import add_wait, order_softly
from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name, release_name, short_hash
from constructs_lib.checks.errors import Call, ConfigError, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.host_name import parse_host
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.pods import deployment
from constructs_lib.routing.paths import covers
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.claims import OBJECT
from constructs_lib.synth.component import Component
from constructs_lib.synth.release import Release
from constructs_lib.synth.site import Site

MAX_HOSTS = 100  # Let's Encrypt's limit
DEFAULT_TIMEOUT_SECONDS = 600  # cert-manager pauses for a minute in each DNS-01 challenge
_SOLVER_CLASS = "acme.cert-manager.io/http01-override-ingress-class"


class Certificate(Component):
    """A certificate that cert-manager issues into a Secret, and renews. Give it as `tls` or `default_tls`.

    A deploy ends when it is issued. Its Secret stays when it is removed.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace, which must be that of the Service or the controller that uses it.
        hosts: Up to 100 host names, each of which may start with `*.`.
        issuer: An `AcmeIssuer`, or an `Issuer` that exists in the cluster.
        name: The Certificate's name. Default: `id`.
        secret_name: The Secret that gets it. Default: `name`.
        spec: More fields of its `spec`, such as `privateKey` or `renewBefore`. Default: none.
        wait: Whether a deploy waits until it is issued. Turn it off while its zone is not delegated yet. Default: True.
        pod_spec: Where the pod that waits is placed, such as `tolerations`. Default: as the issuer's `pod_spec` says.
        timeout: Seconds for the wait, which fails the deploy after four fifths of them. cert-manager goes on trying.
            Default: 600.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        hosts: Sequence[str],
        issuer: AcmeIssuer | Issuer,
        name: str | None = None,
        secret_name: str | None = None,
        spec: Mapping[str, Any] | None = None,
        wait: bool = True,
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(Certificate, locals(), name_limit=MAX_SUBDOMAIN_LENGTH, dots=True) as arguments:
            self.hosts = _checked_hosts(arguments, hosts)
            self.secret_name = arguments.name if secret_name is None else secret_name
            if secret_name is not None:
                check_name(arguments, "secret_name", secret_name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
            self._issuer = _reference(arguments, issuer)
            self._spec = spec_fields(arguments, spec)
            common = self._spec.get("commonName")
            if isinstance(issuer, AcmeIssuer) and common is not None and common not in self.hosts:
                arguments.add(f"spec.commonName is {shown(common)}, which must be proved too; add it to hosts")
            self._pod_spec = deployment.checked_placement(arguments, pod_spec)
            self._python = arguments.image(deployment.PYTHON_IMAGE)
        self._start(arguments)
        self._registry, self._made = Registry.of(self._site), Call(self.node.path)
        self._waits, self._timeout = wait and self.cluster.wait, timeout
        self._default_of = self._registry.defaults.setdefault((namespace, self.secret_name), [])
        """The controllers whose default certificate it is."""
        self._claim(OBJECT("Secret", namespace, self.secret_name, fix="give one of them another name= or secret_name="))
        for host in self.hosts if self._issuer.kind == "ClusterIssuer" else ():
            self._registry.request(self._issuer.name, host, str(self._made))
        role = contract.Role.CERTIFICATE
        self._release = Release.rolling(self, timeout, name=release_name(role, self.name), role=role)
        self._ends_later = lambda: self._issued
        self._at_synth(self._render)

    def _covers(self, host: str) -> bool:
        return any(covers(each, host) for each in self.hosts)

    @cached_property
    def _acme(self) -> AcmeIssuer | None:
        return issuer_of(self._site, self._issuer)

    @cached_property
    def _needs(self) -> list[Component]:
        """The servers and controllers that must run before it can be issued."""
        if self._acme:
            needs = [each for host in self.hosts for each in self._acme._needs(host)]
        else:
            fronts = filter(None, map(self._registry.public_front, self.hosts))
            needs = [each for front in fronts for each in (*front.servers, front.owner)]
        return list(dict.fromkeys([*needs, *(self._default_of if any(map(_follows, needs)) else ())]))

    @cached_property
    def _issued(self) -> TerraformResource:
        """The resource after which its Secret has a real certificate. Only for use at synth."""
        if not self._waits:
            return self.resource
        pod_spec = self._pod_spec or (self._acme._pod_spec if self._acme else {})
        version = short_hash(json.dumps([self.hosts, self.secret_name, self._issuer.kind, self._issuer.name]))
        return add_wait(self, self._needs, self._default_of, version, self._python, pod_spec, self._timeout)

    def _before(self, controller: Component) -> TerraformResource:
        """What a controller waits for. One that is needed for the challenges starts with a temporary certificate."""
        is_later = self._issued.cdktf_stack is not controller._site.stack and self._issued.cdktf_stack.depends_on(
            controller._site.stack
        )
        return self.resource if controller in self._needs or is_later else self._issued

    def _annotations(self) -> dict[str, str]:
        annotations = {contract.TEMPORARY_CERTIFICATE: "true"} if self._default_of else {}
        classes = {front and front.class_name for front in map(self._registry.public_front, self.hosts)}
        if not self._acme and len(classes) == 1 and (only := classes.pop()):
            annotations[_SOLVER_CLASS] = only  # that issuer's solver may name another controller
        return annotations

    def _render(self) -> None:
        if first := self._acme or self._registry.installed:
            self._site.coordinator.order(self.resource, after=first.resource, why=f"{self.node.path} needs its issuer")
        servers = [each for each in self._needs if isinstance(each, CoreDns)]
        ready = [each for host in self.hosts for each in self._acme._ready_for(host)] if self._acme else servers
        for each in dict.fromkeys(ready):
            if not (self._default_of and _follows(each)):
                order_softly(self.resource, each)
        reference = {"group": "cert-manager.io", "kind": self._issuer.kind, "name": self._issuer.name}
        annotations = self._annotations()
        body = {
            "apiVersion": contract.CERT_MANAGER_API,
            "kind": "Certificate",
            "metadata": {"name": self.name, **({"annotations": annotations} if annotations else {})},
            "spec": {
                **self._spec,
                "dnsNames": list(self.hosts),
                "secretName": self.secret_name,
                "issuerRef": reference,
            },
        }
        self._release.set_objects([body])
        self._site.declared.setdefault("certificates", []).append(
            {
                "namespace": self.namespace,
                "name": self.name,
                "secret": self.secret_name,
                "hosts": list(self.hosts),
                "issuer": None if is_token(self._issuer.name) else self._issuer.name,
                "issuer_kind": self._issuer.kind,
                "waits": self._issued is not self.resource,
                "call": str(self._made),
            }
        )


def declared_certificate(site: Site, namespace: str, secret: str) -> Certificate | None:
    """Returns the construct that fills a Secret, if any stack of the same cluster declares one."""
    found = site.coordinator.owner(site.cluster.identity, OBJECT("Secret", namespace, secret))
    return found if isinstance(found, Certificate) else None


def certificate_for(site: Site, namespace: str, host: str, issuer: AcmeIssuer) -> Certificate:
    """Returns the certificate of a route whose `tls` is an issuer. The routes of one host and namespace share it."""
    name = host.replace("*.", "wildcard--", 1)[:MAX_SUBDOMAIN_LENGTH].rstrip("-.")
    found = declared_certificate(site, namespace, name)
    if found and (found.hosts, found._issuer.name) != ((host,), issuer.issuer_name):
        raise ConfigError(f"{found._made} has another certificate put into the Secret {namespace}/{name}; use that one")
    return found or Certificate(
        site, f"certificate-{namespace}.{name}", name=name, namespace=namespace, hosts=[host], issuer=issuer
    )


def _follows(component: Component) -> bool:
    """A server whose records follow a load balancer deploys after that one's controller."""
    return isinstance(component, CoreDns) and bool(component.published.followed)


def _checked_hosts(arguments: Arguments, given: Sequence[str]) -> tuple[str, ...]:
    hosts, listed = set(), arguments.members("hosts", given)
    if len(listed) > MAX_HOSTS or (not listed and not arguments.found):
        arguments.add(f"hosts has {len(listed)} names; give a certificate from 1 to {MAX_HOSTS}")
    for host in listed[:MAX_HOSTS]:
        with arguments.catching():
            hosts.add(parse_host(host))
    for host in sorted(hosts):
        if wild := next((each for each in hosts if each != host and covers(each, host)), None):
            arguments.add(f"hosts has {host} beside {wild}, which covers it, and Let's Encrypt refuses that; drop it")
    return tuple(sorted(hosts, key=lambda host: host.split(".")[::-1]))


def _reference(arguments: Arguments, issuer: AcmeIssuer | Issuer) -> Issuer:
    if isinstance(issuer, AcmeIssuer):
        if issuer.node.root is not arguments.scope.node.root or issuer.cluster.identity != arguments.cluster.identity:
            arguments.add(f"issuer is {issuer.node.path}, which is in another cluster or app; declare one here")
        return Issuer(issuer.issuer_name)
    if issuer.secret_name is not None:
        arguments.add("issuer has a secret_name, which is for a route; give the Certificate secret_name= instead")
    return issuer
