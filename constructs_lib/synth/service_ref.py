"""A reference to a Service, whether the app deploys it or it exists already."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from constructs_lib.checks.arguments import check_name
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.refs import ServicePort

if TYPE_CHECKING:
    from constructs_lib.synth.cdk import TerraformResource


@dataclass(frozen=True, init=False)
class ServiceRef:
    """A Service to publish or expose. Constructs that have a Service offer one as `.service`.

    Args:
        name: The Service's name.
        namespace: The Service's namespace.
        ports: Its ports. A bare number is a TCP port.
        resource: The Terraform resource that deploys it. Default: none, for a Service that exists already.
    """

    name: str
    namespace: str
    ports: tuple[ServicePort, ...]
    resource: "TerraformResource | None" = field(compare=False, repr=False)

    def __init__(
        self,
        name: str,
        namespace: str,
        ports: Sequence[int | ServicePort],
        *,
        resource: "TerraformResource | None" = None,
    ) -> None:
        with Problems(f"Service {namespace}/{name}").check_types(ServiceRef, locals()) as problems:
            for argument, value in (("name", name), ("namespace", namespace)):
                if not is_token(value):
                    check_name(problems, argument, value)
            if resource is not None and not hasattr(resource, "cdktf_stack"):
                problems.add("resource is not a Terraform resource; pass the one that deploys the Service")
            if problems.listed("ports", ports):
                ports = tuple(port if isinstance(port, ServicePort) else ServicePort(port) for port in ports)
                if not ports:
                    problems.add("ports is empty; list the ports that the Service has")
        vars(self).update(name=name, namespace=namespace, ports=ports, resource=resource)

    @classmethod
    def from_resource(cls, service: "TerraformResource") -> "ServiceRef":
        """Refers to a Service that you declared with the Kubernetes provider.

        Args:
            service: A `ServiceV1` or a `Service`.
        """
        # Imported here, so that making a ServiceRef does not start Node.
        from constructs_lib.synth.provider_resources import block, resource_settings, written_name

        settings = resource_settings(service, ("kubernetes_service",), "a Service")
        metadata, ports = block(settings, "metadata"), block(settings, "spec").get("port") or []
        if "name" not in metadata or is_token(ports):
            raise ConfigError(f"{service.node.path}: its name or ports are not known at synth; write a ServiceRef")
        return cls(
            written_name(metadata["name"], service),
            written_name(metadata.get("namespace", "default"), service),
            [ServicePort(port["port"], port.get("protocol", "TCP"), port.get("name")) for port in ports],
            resource=service,
        )


def chosen_ports(service: ServiceRef, service_port: int | str | None, protocols: Sequence[str]) -> list[ServicePort]:
    """Picks one port of `service` by number or name. It is returned once for each of `protocols` that it has."""
    usable = [port for port in service.ports if port.protocol in protocols]
    chosen = [port for port in usable if service_port is None or service_port in (port.port, port.name)]
    listed = ", ".join(f"{p.port}/{p.protocol}" + (f" ({p.name})" if p.name else "") for p in service.ports)
    what = f"Service {service.namespace}/{service.name}"
    if not chosen:
        wanted = " or ".join(protocols) + " port" + ("" if service_port is None else f" {shown(service_port)}")
        raise ConfigError(f"{what} has no {wanted}; it has {listed}")
    if len({port.port for port in chosen}) > 1:
        raise ConfigError(f"{what} has several ports; pass service_port= one of {listed}")
    return chosen
