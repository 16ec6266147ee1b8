"""A component's Service.

The Kubernetes provider manages it, because Helm loses a port that has the same number on two protocols.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import jsii

from constructs_lib.checks.arguments import MAX_PORT, check_name, check_number, is_ip_address
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token, terraform_text
from constructs_lib.contract import Role
from constructs_lib.kube.adoption_rules import MANAGED
from constructs_lib.kube.cluster_settings import ClusterSettings
from constructs_lib.kube.load_balancers import Protocols, check_class, protocols_of
from constructs_lib.kube.refs import ServicePort
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.cdk import (
    IResolvable,
    IResolveContext,
    TerraformDataSource,
    TerraformResource,
    TerraformStack,
    Token,
)
from constructs_lib.synth.claims import CLUSTER_IP, NODE_PORT, OBJECT
from constructs_lib.synth.component import Component
from constructs_lib.synth.own_fields import own_metadata
from constructs_lib.synth.service_ref import ServiceRef
from constructs_lib.synth.site import Site
from constructs_lib.synth.terraform import add_data_source, add_resource, address, logical_id

ServiceType = Literal["ClusterIP", "NodePort", "LoadBalancer"]
_TRAFFIC_POLICIES = {None: None, True: "Local", False: "Cluster"}


@dataclass(frozen=True, kw_only=True)
class ServiceSettings:
    ports: Sequence[ServicePort]
    """Each targets the container port of the same name, which stays valid while pods of two versions run."""
    type: ServiceType = "ClusterIP"
    cluster_ip: str | None = None
    annotations: Mapping[str, str] | None = None
    """None for a construct whose Service is always a plain ClusterIP."""
    load_balancer_class: str | None = None
    """With None, a Service keeps the class that it has, such as one that a webhook set."""
    name: str | None = None
    """None stands for the component's name."""
    node_port: int | None = None
    keeps_client_address: bool | None = None
    """With None, the provider leaves a Service's policy as it is."""

    def checked(self, arguments: Arguments) -> Self:
        if self.name is not None:
            check_name(arguments, "service_name", self.name)
            if re.match(r"\d", str(self.name)):
                arguments.add(f"service_name {shown(self.name)} starts with a digit; start it with a letter")
        elif re.match(r"\d", str(arguments.name)):
            arguments.add(f"name {shown(arguments.name)} starts with a digit, which a Service's may not; pass name=")
        if self.cluster_ip is not None and not is_token(self.cluster_ip) and not is_ip_address(self.cluster_ip):
            arguments.add(f"cluster_ip is {shown(self.cluster_ip)}; give an address in the cluster's Service range")
        arguments.texts("service_annotations", self.annotations or {})
        check_class(arguments, self.load_balancer_class, self.type)
        if not arguments.found:
            protocols = self.protocols(self.ports)
            arguments.add(*filter(None, [protocols.refusal]))
            arguments.warnings.extend(filter(None, [protocols.warning]))
        self.check_node_port(arguments, arguments.cluster, "node_port", self.node_port)
        return self

    def protocols(self, ports: Iterable[ServicePort]) -> Protocols:
        balanced = ports if self.type == "LoadBalancer" else ()
        return protocols_of(balanced, self.load_balancer_class, self.annotations or {})

    @property
    def all_annotations(self) -> dict[str, str]:
        """The user's, and those that a load balancer needs for `ports`."""
        return {**self.protocols(self.ports).annotations, **(self.annotations or {})}

    def check_node_port(
        self, problems: Problems, cluster: ClusterSettings, argument: str, node_port: int | None
    ) -> None:
        if node_port is None:
            return
        low, high = cluster.node_port_range
        if self.type == "ClusterIP":
            problems.add(f"{argument} has no effect on a ClusterIP Service; use service_type='NodePort'")
        elif type(node_port) is not int or not 1 <= node_port <= MAX_PORT:
            check_number(problems, argument, node_port, 1, MAX_PORT)
        elif not low <= node_port <= high:
            problems.add(
                f"{argument} {node_port} is outside the cluster's range, {low} to {high}; pick one inside it, or "
                "widen kube-apiserver's --service-node-port-range and say so in Cluster(node_port_range=)"
            )

    def to_kubernetes(self, name: str) -> dict[str, Any]:
        """Returns the Service as an object, without its selector."""
        ports = [{**vars(port), "nodePort": self.node_port} for port in self.ports]
        policy = {"externalTrafficPolicy": "Local"} if self.keeps_client_address else {}
        policy |= {"loadBalancerClass": self.load_balancer_class} if self.load_balancer_class else {}
        return {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name, "annotations": self.all_annotations},
            "spec": {"type": self.type, "clusterIP": self.cluster_ip, "ports": ports, **policy},
        }


def port_block(port: ServicePort, node_port: int | None) -> dict[str, object]:
    numbers = {"port": port.port, "target_port": port.name, "node_port": node_port}
    return {"name": port.name, "protocol": port.protocol, **numbers}


def add_service(owner: Component, settings: ServiceSettings, selector: Mapping[str, str]) -> ServiceRef:
    name = settings.name or owner.name
    claim_service(owner, name, settings)
    class_name, is_plain = settings.load_balancer_class, settings.annotations is None
    body: dict[str, object] = {
        "metadata": {
            "name": name,
            "namespace": owner.namespace,
            "labels": selector,
            "annotations": None if is_plain else _annotations(settings),
        },
        "spec": {
            "type": settings.type,
            "cluster_ip": settings.cluster_ip,
            "load_balancer_class": class_name and terraform_text(class_name),
            "external_traffic_policy": _TRAFFIC_POLICIES[settings.keeps_client_address],
            "selector": selector,
            "port": [port_block(port, settings.node_port) for port in settings.ports],
        },
        "wait_for_load_balancer": owner.cluster.wait,
        # The provider replaces a Service whose class differs, and AWS's webhook gives each new load balancer one.
        "lifecycle": None if is_plain or class_name else {"ignore_changes": ["spec[0].load_balancer_class"]},
    }
    resource = owner._add_resource("kubernetes_service_v1", "service", body)
    return ServiceRef(name, owner.namespace, settings.ports, resource=resource)


def set_ports(owner: Component, settings: ServiceSettings, node_ports: Mapping[ServicePort, int | None]) -> None:
    """Gives the Service of `add_service`, which must be the owner's `resource`, the ports that it has at synth."""
    owner.resource.add_override("spec.port", [port_block(port, number) for port, number in node_ports.items()])
    protocols = settings.protocols(node_ports)
    if protocols.refusal:
        raise ConfigError(protocols.refusal)
    if protocols.warning:
        owner._warn(protocols.warning)
    if protocols.annotations:
        own_metadata(owner._site, {"annotations": protocols.annotations})
        owner.resource.add_override("metadata.annotations", _annotations(replace(settings, ports=list(node_ports))))


def _annotations(settings: ServiceSettings) -> dict[str, str]:
    return {terraform_text(key): terraform_text(value) for key, value in settings.all_annotations.items()} | MANAGED


def claim_service(owner: Component, name: str, settings: ServiceSettings) -> None:
    owner._claim(OBJECT("Service", owner.namespace, name))
    if settings.node_port is not None and not is_token(settings.node_port):
        owner._claim(NODE_PORT(settings.node_port))
        owner._site.plan_checks.add_node_port(settings.node_port, f"{owner.namespace}/{name}")
    if settings.cluster_ip is not None and not is_token(settings.cluster_ip):
        owner._claim(CLUSTER_IP(settings.cluster_ip))


def service_address(home: Site, service: ServiceRef, fixed: str | None) -> str:
    """Returns a token for the Service's cluster IP that works in any stack of the same cluster."""
    assert service.resource is not None
    return Token.as_string(_Address(home, service, service.resource, fixed))


@jsii.implements(IResolvable)
class _Address:
    """Looks the address up from the stack that uses it. A plain reference would read a state that may not exist yet."""

    def __init__(self, home: Site, service: ServiceRef, resource: TerraformResource, fixed: str | None) -> None:
        self._home, self._service, self._resource, self._fixed = home, service, resource, fixed

    @property
    def creation_stack(self) -> list[str]:
        return []

    def to_string(self) -> str:
        return Token.as_string(self)

    def resolve(self, context: IResolveContext) -> Any:
        stack = TerraformStack.of(context.scope)
        if stack is self._home.stack:
            by_helm = self._resource.terraform_resource_type == "helm_release"
            return (self._lookup(self._home) if by_helm else self._resource).get_string_attribute("spec[0].cluster_ip")
        coordinator, site = self._home.coordinator, Site.find(stack)
        uses = f"uses the address of Service {self._service.namespace}/{self._service.name}"
        if site is None:
            coordinator.report(stack, f"{uses}, but has no cluster; call cluster.attach(stack)")
            return ""
        if site.cluster.identity != self._home.cluster.identity:
            coordinator.report(stack, f"{uses}, which is in another cluster; give an address that reaches it from here")
            return ""
        coordinator.order_stacks(stack, after=self._resource)
        return self._fixed or self._lookup(site).get_string_attribute("spec[0].cluster_ip")

    def _lookup(self, site: Site) -> TerraformDataSource:
        metadata = {"name": self._service.name, "namespace": self._service.namespace}
        name = logical_id(Role.ADDRESS, self._service.namespace, self._service.name)
        if isinstance(found := site.node.try_find_child(f"data.kubernetes_service_v1.{name}"), TerraformDataSource):
            return found
        # Waiting for a resource that is new in the first plan puts off the read until that plan is applied.
        first_use = add_resource(site, "terraform_data", name, {})
        site.coordinator.order(first_use, after=self._resource)
        exists = {
            "condition": '${try(self.spec[0].cluster_ip, "") != ""}',
            "error_message": terraform_text(
                f"Service {metadata['namespace']}/{metadata['name']} does not exist. "
                f"Deploy the stack {self._home.stack.node.id} first."
            ),
        }
        # With a condition, it would also be put off by every change to what that resource waits for.
        lifecycle = None if site is self._home else {"postcondition": [exists]}
        settings = {"metadata": metadata, "depends_on": [address(first_use)], "lifecycle": lifecycle}
        return add_data_source(site, "kubernetes_service_v1", name, settings)
