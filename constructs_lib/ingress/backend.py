"""The Service behind a route or a port."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.refs import ServicePort, ServiceRef

if TYPE_CHECKING:
    from constructs_lib.synth.site import Site


@dataclass(frozen=True)
class Backend:
    namespace: str
    name: str
    port: ServicePort
    address: str | None = None
    """Its cluster IP, where the controller may wait for that."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def described(service: object) -> str:
    return f"{service.namespace}/{service.name}" if isinstance(service, ServiceRef) else "..."


def site_of(service: object, controller: "Site") -> "Site":
    """The stack that deploys `service`, or the controller's for one that exists already."""
    if not isinstance(service, ServiceRef):
        raise ConfigError(
            f"got a {type(service).__name__}; pass a construct's .service, a ServiceRef, or ServiceRef.from_resource()"
        )
    if is_token(service.namespace + service.name):
        raise ConfigError("the Service's name or namespace is known only to Terraform; write them as text")
    if service.resource is None:
        return controller
    site, stack = controller.find(service.resource), service.resource.cdktf_stack.node.path
    if site is None:
        raise ConfigError(f"the Service is in the stack {stack}, which has no cluster; call cluster.attach(stack)")
    if site.coordinator is not controller.coordinator or site.cluster.identity != controller.cluster.identity:
        raise ConfigError(
            f"the Service is in another cluster or app (stack {stack}, context {site.cluster.context!r}); "
            "use a controller beside it"
        )
    return site


def backends(
    service: ServiceRef, service_port: int | str | None, protocols: Sequence[str], address: str | None = None
) -> list[Backend]:
    """One port of `service`, by number or name, once for each of `protocols` that it has."""
    usable = [port for port in service.ports if port.protocol in protocols]
    chosen = [port for port in usable if service_port is None or service_port in (port.port, port.name)]
    listed = ", ".join(f"{p.port}/{p.protocol}" + (f" ({p.name})" if p.name else "") for p in service.ports)
    if not chosen:
        wanted = " or ".join(protocols) + " port" + ("" if service_port is None else f" {shown(service_port)}")
        raise ConfigError(f"Service {described(service)} has no {wanted}; it has {listed}")
    if len({port.port for port in chosen}) > 1:
        raise ConfigError(f"Service {described(service)} has several ports; pass service_port= one of {listed}")
    return [Backend(service.namespace, service.name, port, address) for port in chosen]
