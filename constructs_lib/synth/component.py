"""What every Gatehouse construct has: a name in a namespace, a place in a cluster, and an order."""

from collections.abc import Sequence
from typing import Self, TypeAlias

from constructs import Construct

from constructs_lib.checks.arguments import MAX_RELEASE_NAME_LENGTH, MAX_SUBDOMAIN_LENGTH, check_name
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.synth.cdk import Annotations, TerraformElement, TerraformResource
from constructs_lib.synth.site import Site
from constructs_lib.synth.terraform import add_resource, logical_id

Dependency: TypeAlias = "Component | TerraformElement"


class Arguments(Problems):
    """The check of one construct's arguments. It runs before the construct exists, so a refusal leaves nothing."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str | None,
        namespace: str,
        depends_on: Sequence[Dependency],
        name_limit: int = MAX_RELEASE_NAME_LENGTH,
        dots: bool = False,
    ) -> None:
        place = f"{scope.node.path}/{id}".lstrip("/")
        super().__init__(place)
        site = Site.find(scope)
        if site is None:
            raise ConfigError(f"{place}: its stack has no cluster; use a ClusterStack, or call cluster.attach(stack)")
        site.coordinator.refuse_if_resolved(place)
        self.scope, self.id, self.site = scope, id, site
        self.name = id if name is None else name
        self.namespace = namespace
        self.warnings: list[str] = []
        if scope.node.try_find_child(id) is not None:
            self.add(f"another construct here has the id {id!r}; change the id, and keep the name with name=")
        check_name(self, "name", self.name, limit=name_limit, dots=dots)
        check_name(self, "namespace", namespace)
        self.depends_on: list[Dependency] = list(self.members("depends_on", depends_on))
        for dependency in self.depends_on:
            if not isinstance(dependency, Component | TerraformElement):
                self.add(
                    f"depends_on has {shown(dependency)}; list constructs, Terraform resources, or a CRD's .releases"
                )

    @classmethod
    def for_part(cls, scope: Construct, id: str, *, name: str, namespace: str) -> Self:
        """Those of a component that another construct adds, and that has nothing more to check."""
        with cls(
            scope, id, name=name, namespace=namespace, depends_on=(), name_limit=MAX_SUBDOMAIN_LENGTH, dots=True
        ) as arguments:
            return arguments


class Component(Construct):
    resource: TerraformResource
    """The last of its resources to be applied. A resource of your own can wait for it: `depends_on=[x.resource]`."""

    def __init__(self, arguments: Arguments) -> None:
        super().__init__(arguments.scope, arguments.id)
        self.name = arguments.name
        self.namespace = arguments.namespace
        self.cluster = arguments.site.cluster
        self._site = arguments.site
        self._depends_on = arguments.depends_on
        for warning in arguments.warnings:
            self._warn(warning)

    def _add_resource(self, kind: str, role: str, settings: dict[str, object]) -> TerraformResource:
        """Adds a resource that is applied after the component's earlier ones, and makes it `resource`."""
        resource = add_resource(self, kind, logical_id(role, self.namespace, self.name), settings)
        waits_for: list[Dependency]
        if hasattr(self, "resource"):
            waits_for = [self.resource]
        else:
            waits_for = [self._site.namespace_ready(self.namespace), *self._depends_on]
        for other in waits_for:
            self._site.coordinator.order(resource, after=other.resource if isinstance(other, Component) else other)
        self.resource = resource
        return resource

    def _claim(self, what: str, fix: str = "give one of them another name=") -> None:
        self._site.coordinator.claim(self, self.cluster.identity, what, fix)

    def _warn(self, message: str) -> None:
        Annotations.of(self).add_warning(message)
