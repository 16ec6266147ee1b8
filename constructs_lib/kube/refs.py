"""References to Services and Secrets, ours or other people's."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

from constructs_lib.checks.arguments import MAX_PORT, MAX_SUBDOMAIN_LENGTH, check_data_key, check_name, check_number
from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.checks.tokens import is_token

if TYPE_CHECKING:
    from constructs_lib.synth.cdk import TerraformResource

Protocol = Literal["TCP", "UDP", "SCTP"]


@dataclass(frozen=True)
class ServicePort:
    """One port of a Service, on one protocol."""

    port: int
    protocol: Protocol = "TCP"
    name: str | None = None

    def __post_init__(self) -> None:
        with Problems("ServicePort") as problems:
            check_number(problems, "port", self.port, 1, MAX_PORT)
            problems.choice("protocol", self.protocol, get_args(Protocol))
            if self.name is not None and not is_token(self.name):
                check_name(problems, "name", self.name)


@dataclass(frozen=True, init=False)
class ServiceRef:
    """A Service's name, namespace and ports. `resource` is what deploys it, or None for one that exists already."""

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
        """A bare number in `ports` is a TCP port."""
        with Problems(f"Service {namespace}/{name}") as problems:
            for argument, value in (("name", name), ("namespace", namespace)):
                if not is_token(value):
                    check_name(problems, argument, value)
            if problems.listed("ports", ports):
                ports = tuple(port if isinstance(port, ServicePort) else ServicePort(port) for port in ports)
                if not ports:
                    problems.add("ports is empty; list the ports that the Service has")
        vars(self).update(name=name, namespace=namespace, ports=ports, resource=resource)

    @classmethod
    def from_resource(cls, service: "TerraformResource") -> "ServiceRef":
        """Reads a `ServiceV1` or `Service` of the Kubernetes provider."""
        settings = resource_settings(service, ("kubernetes_service",), "a Service")
        metadata, ports = block(settings, "metadata"), block(settings, "spec").get("port") or []
        if "name" not in metadata or is_token(ports):
            raise ConfigError(f"{service.node.path}: its name or ports are not known at synth; write a ServiceRef")
        return cls(
            _written_name(metadata["name"], service),
            _written_name(metadata.get("namespace", "default"), service),
            [ServicePort(port["port"], port.get("protocol", "TCP"), port.get("name")) for port in ports],
            resource=service,
        )


def _written_name(text: str, user: "TerraformResource") -> str:
    """`text`, or for a token such as `namespace.metadata.name`, the name that the code gives that resource."""
    if not is_token(text):
        return text
    from constructs_lib.synth.terraform import expression  # not at the top, so that a ServiceRef does not start Node

    stack = user.cdktf_stack
    reference = r"\$\{(kubernetes_\w+)\.([-\w]+)\.(?:metadata(?:\[0\]|\.0)\.(name|namespace)|id)\}"
    if match := re.fullmatch(reference, str(expression(stack, text))):
        for other in stack.node.find_all():
            if (getattr(other, "terraform_resource_type", 0), getattr(other, "friendly_unique_id", 0)) == match.group(
                1, 2
            ):
                settings = resource_settings(cast("TerraformResource", other), [resource_kind(other)], "")
                if match[3] or resource_kind(other) == "kubernetes_namespace":
                    return _written_name(block(settings, "metadata").get(match[3] or "name") or "", user) or text
    return text


@dataclass(frozen=True)
class SecretRef:
    """One key of a Secret. Without `namespace`, the Secret is in the namespace of whatever uses it."""

    name: str
    key: str
    _: KW_ONLY
    namespace: str | None = None

    def __post_init__(self) -> None:
        with Problems("SecretRef") as problems:
            if not is_token(self.name):
                check_name(problems, "name", self.name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
            if not is_token(self.key):
                check_data_key(problems, self.key)

    def __format__(self, specification: str) -> str:
        raise ConfigError(
            f"the key {self.key} of Secret {self.name} cannot be part of a text; give it a variable of its own"
        )


def resource_kind(resource: object) -> str:
    """A provider resource's type without its API version, which does not change the blocks that we read."""
    return str(getattr(resource, "terraform_resource_type", type(resource).__name__)).removesuffix("_v1")


def resource_settings(resource: "TerraformResource", kinds: Sequence[str], expected: str) -> dict[str, Any]:
    """What has been set on a user's provider resource, in Terraform's words."""
    if resource_kind(resource) not in kinds:
        raise ConfigError(f"got a {resource_kind(resource)}; pass {expected} of the Kubernetes provider")
    by_id = resource.to_terraform()["resource"][resource.terraform_resource_type]
    return dict(by_id[resource.friendly_unique_id])


def block(settings: dict[str, Any], *path: str) -> dict[str, Any]:
    """A nested Terraform block, which may be written as an object or as a list of one. Empty if it is not there."""
    for name in path:
        found = settings.get(name)
        found = found[0] if isinstance(found, list) and found else found
        settings = found if isinstance(found, dict) else {}
    return settings
