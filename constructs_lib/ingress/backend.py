"""The Service behind a route or a port."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.tokens import is_token
from constructs_lib.ingress.targets import ExternalService, Split
from constructs_lib.kube.refs import ServicePort
from constructs_lib.synth.service_ref import ServiceRef, chosen_ports
from constructs_lib.synth.site import Site

FindAddress = Callable[[], str | None]
"""Gives a Service's cluster IP, if the controller can be deployed after it. That is known only at synth."""


@dataclass(frozen=True)
class Backend:
    namespace: str
    name: str
    port: ServicePort
    address: FindAddress | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def described(service: object) -> str:
    if isinstance(service, Split):
        return ", ".join(described(each) for each, _ in service.weights)
    if isinstance(service, ExternalService):
        return f"{service.host}:{service.port}"
    return f"{service.namespace}/{service.name}" if isinstance(service, ServiceRef) else "..."


def site_of(service: object, controller: Site) -> Site:
    """The stack that deploys `service`, or the controller's for one that exists already."""
    if not isinstance(service, ServiceRef):
        raise ConfigError(
            f"got {type_of(service)}; pass a construct's .service, a ServiceRef, or ServiceRef.from_resource()"
        )
    if is_token(service.namespace + service.name):
        raise ConfigError("the Service's name or namespace is known only to Terraform; write them as text")
    if service.resource is None:
        return controller
    site, stack = Site.find(service.resource), service.resource.cdktf_stack.node.path
    if site is None:
        raise ConfigError(f"the Service is in the stack {stack}, which has no cluster; call cluster.attach(stack)")
    if site.coordinator is not controller.coordinator or site.cluster.identity != controller.cluster.identity:
        raise ConfigError(
            f"the Service is in another cluster or app (stack {stack}, context {site.cluster.context!r}); "
            "use a controller in that cluster"
        )
    return site


def backends(
    service: ServiceRef, service_port: int | str | None, protocols: Sequence[str], address: FindAddress | None = None
) -> list[Backend]:
    chosen = chosen_ports(service, service_port, protocols)
    return [Backend(service.namespace, service.name, port, address) for port in chosen]
