"""The addresses or the name that a cloud gives a load balancer, which only Terraform can know."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import jsii

from constructs_lib.kube.followed import Followed
from constructs_lib.synth.cdk import IResolvable, IResolveContext, TerraformResource, TerraformStack, Token
from constructs_lib.synth.service_ref import ServiceRef
from constructs_lib.synth.site import Site
from constructs_lib.synth.terraform import add_data_source, add_resource, address, logical_id

_HOST = "^[-_a-z0-9]+([.][-_a-z0-9]+)*$"


@dataclass(frozen=True, kw_only=True)
class LoadBalancer(Followed):
    """Reads the status of a Service or a Gateway by its name, from whichever stack uses the result."""

    home: Site = field(compare=False)
    resource: TerraformResource | None = field(default=None, compare=False)
    """What deploys it, if the app does."""

    @classmethod
    def of_service(cls, home: Site, service: ServiceRef, *, has_name: bool = False) -> Self:
        names = {"kind": "Service", "namespace": service.namespace, "name": service.name}
        return cls(**names, has_name=has_name, home=home, resource=service.resource)

    @classmethod
    def of_gateway(cls, home: Site, namespace: str, name: str) -> Self:
        return cls(kind="Gateway", namespace=namespace, name=name, home=home)

    def token(self, expression: Callable[[str], str]) -> IResolvable:
        """Returns a token that works in any stack of its cluster. `expression` is given the result of `found`."""
        return _InStack(self, expression)

    def found(self, site: Site) -> str:
        """Returns the expression for an object with the sorted lists `A`, `AAAA` and `CNAME`.

        `CNAME` has one name with no final dot, and only if there is no address. All are empty if the status is.
        """
        label = logical_id(self.role, self.namespace, self.name)
        return site.coordinator.shared((site, label), lambda: self._look_up(site, label))

    def _look_up(self, site: Site, label: str) -> str:
        # The read waits for this resource only in a plan that makes it. If it waited for the Service itself, every
        # change to the Service would make the records unknown in the plan.
        is_here = self.resource is not None and self.resource.cdktf_stack is site.stack
        uid = self.resource.get_string_attribute("metadata[0].uid") if self.resource and is_here else None
        first_use = add_resource(site, "terraform_data", label, {"triggers_replace": uid})
        why = f"Stack {site.stack.node.path} follows the address of {self}; with addresses= there, it need not wait"
        site.coordinator.order(first_use, after=self.resource or site.plan_checks.resource, why=why)
        settings: dict[str, Any] = {"depends_on": [address(first_use)]}
        if self.kind == "Service":
            settings["metadata"] = {"name": self.name, "namespace": self.namespace}
            source = address(add_data_source(site, "kubernetes_service_v1", label, settings))
            entries = f"flatten([for each in {source}.status[0].load_balancer[0].ingress : [each.ip, each.hostname]])"
        else:
            # The data source for one object crashes if that is missing, even in a destroy. A list is merely empty.
            settings |= {"api_version": "gateway.networking.k8s.io/v1", "kind": self.kind, "namespace": self.namespace}
            settings["field_selector"] = f"metadata.name={self.name}"
            source = address(add_data_source(site, "kubernetes_resources", label, settings))
            entries = f"[for each in {source}.objects[0].status.addresses : each.value]"
        listed = site.blocks.local(f"{label}--status", f"${{sort(distinct(compact(try({entries}, []))))}}")
        ips = f'[for each in {listed} : each if can(cidrhost(format("%s/32", each), 0))]'
        names = f'[for each in {listed} : trimsuffix(lower(each), ".")]'
        valid = f'[for each in {names} : each if can(regex("{_HOST}", each))]'
        by_type = {
            "A": f'${{[for each in {ips} : each if !can(regex(":", each))]}}',
            "AAAA": f'${{[for each in {ips} : each if can(regex(":", each))]}}',
            "CNAME": f"${{[for index, each in {valid} : each if index + length({ips}) == 0]}}",
        }
        return site.blocks.local(label, by_type)


@jsii.implements(IResolvable)
class _InStack:
    def __init__(self, balancer: LoadBalancer, expression: Callable[[str], str]) -> None:
        self._balancer, self._expression = balancer, expression

    @property
    def creation_stack(self) -> list[str]:
        return []

    def to_string(self) -> str:
        return Token.as_string(self)

    def resolve(self, context: IResolveContext) -> Any:
        stack, home = TerraformStack.of(context.scope), self._balancer.home
        site, uses = Site.find(stack), f"uses the address of {self._balancer}"
        if site is None:
            home.coordinator.report(stack, f"{uses}, but has no cluster; call cluster.attach(stack)")
        elif site.cluster.identity != home.cluster.identity:
            home.coordinator.report(stack, f"{uses}, which is in another cluster; write it out in addresses=")
        else:
            return f"${{{self._expression(self._balancer.found(site))}}}"
        return ""
