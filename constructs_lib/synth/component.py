"""The base of every construct that has a name in a namespace of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from constructs import Construct

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH
from constructs_lib.checks.errors import Call
from constructs_lib.contract import Role
from constructs_lib.synth import user_checks
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.cdk import Annotations, TerraformElement, TerraformResource
from constructs_lib.synth.claims import Claim, Unique
from constructs_lib.synth.coordinator import Applied
from constructs_lib.synth.own_fields import own_metadata
from constructs_lib.synth.ownership import Holding
from constructs_lib.synth.service_ref import ServiceRef
from constructs_lib.synth.terraform import add_resource, logical_id

_MARKER = Unique[str, str]("the `.resource` of the component {}/{}")


class Component(Construct):
    """The base class for a construct of your own, and of most of the built-in ones.

    It has a checked `name` and `namespace`, and the `cluster` of its stack. Add other constructs to it, and call
    `add_check` to have `gatehouse verify` test it.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        name: Its Kubernetes name. Default: `id`.
        depends_on: Constructs or Terraform resources to apply before everything in it. Default: none.
    """

    # What a user's subclass runs touches no name with one underscore, so the subclass is free to use any of those.
    __built_in = False

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        name: str | None = None,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(Component, locals()) as arguments:
            pass
        self.__join(arguments)
        self.__site.coordinator.at_synth(self, lambda: self.__order(list(_applied_in(self)), arguments.depends_on))

    @cached_property
    def resource(self) -> TerraformResource:
        """The last of its resources to be applied. A Terraform resource can wait for it: `depends_on=[x.resource]`."""
        # A built-in construct sets this to a resource that it has anyway. Any other gets an empty one on first use.
        self.__site.coordinator.claim(self, self.__site, _MARKER(self.namespace, self.name))
        marker = add_resource(self, "terraform_data", logical_id(Role.COMPONENT, self.namespace, self.name), {})
        self.__order_after_groups([marker], [self])
        return marker

    def add_check(
        self,
        title: str,
        check: Callable[[str, int], str | None],
        *,
        service: ServiceRef,
        service_port: int | str | None = None,
    ) -> None:
        """Adds a check that `gatehouse verify` runs against the live cluster. Mistakes in the call are listed at synth.

        Args:
            title: What the check shows, as it should read in the report.
            check: A function that takes the host and the port at which the Service can be reached. It returns None if
                all is well, and otherwise a sentence that says what is wrong. An exception also fails the check.
            service: The Service to check.
            service_port: The number or name of one of its ports. Default: its only port.
        """
        call = Call("add_check")
        self.__site.coordinator.refuse_if_resolved(str(call))
        with self.__site.coordinator.checking(self, call) as problems:
            if not problems.check_types(Component.add_check, locals()).found:
                user_checks.add(self, self.__site, call, title, check, service, service_port)

    def __join(self, arguments: Arguments) -> None:
        super().__init__(arguments.scope, arguments.id)
        self.name = arguments.name
        self.namespace = arguments.namespace
        self.cluster = arguments.cluster
        self.__site = arguments.site

    def __order(self, elements: Sequence[Applied], dependencies: Sequence[Construct]) -> None:
        """Has `elements` applied after `dependencies`. A user's construct stands for all that it holds at synth."""
        groups = []
        for each in dependencies:
            last = vars(each).get("resource") if isinstance(each, Component) and each.__built_in else each
            if isinstance(each, Component) and each.__built_in and each._ends_later:
                self.__order_at_synth(elements, each._ends_later)
            elif isinstance(last, TerraformElement):
                for element in elements:
                    self.__site.coordinator.order(element, after=last)
            else:
                groups.append(each)
        if groups:
            self.__order_after_groups(elements, groups)

    def __order_at_synth(self, elements: Sequence[Applied], last: Callable[[], TerraformResource]) -> None:
        self.__site.coordinator.at_synth(self, lambda: self.__order(elements, [last()]))

    def __order_after_groups(self, elements: Sequence[Applied], groups: Sequence[Construct]) -> None:
        def step() -> None:
            self.__order(elements, [each for group in groups for each in _applied_in(group) if each not in elements])

        self.__site.coordinator.at_synth(self, step)

    # The members below are for the library's own constructs, and for the objects that those are composed of.

    def _start(self, arguments: Arguments) -> None:
        """Adds the construct to the tree. A built-in construct calls this instead of `Component.__init__`."""
        self.__join(arguments)
        self.__built_in = True
        self._site = arguments.site
        self._depends_on = arguments.depends_on
        self._holding: Holding | None = None
        """What moves with it to another stack."""
        self._ends_later: Callable[[], TerraformResource] | None = None
        """Returns the resource that `depends_on` waits for, if that is not `resource` and is known only at synth."""
        for warning in arguments.warnings:
            self._warn(warning)

    def _add_resource(self, kind: str, role: str, settings: dict[str, object], version: str = "") -> TerraformResource:
        """Adds a resource that is applied after the component's earlier ones, and makes it `resource`.

        Each `version` of it has an address of its own.
        """
        label = logical_id(f"{role}-{version}" if version else role, self.namespace, self.name)
        resource = add_resource(self, kind, label, settings)
        own_metadata(self._site, settings.get("metadata"))
        if role != Role.ROUTES:  # each stack has a release of its own at that address
            self._holding = self._holding or self._site.ownership.holding(role, self.namespace, self.name)
            self._holding.add(resource, settings)
        if "resource" in vars(self):
            self.__order([resource], [self.resource])
        else:
            self.__order([resource], [self._site.namespace_ready(self.namespace), *self._depends_on])
        self.resource = resource
        return resource

    def _claim(self, claim: Claim, call: Call | None = None) -> None:
        self._site.coordinator.claim(self, self.cluster.identity, claim, call)

    def _at_synth(self, step: Callable[[], None]) -> None:
        self._site.coordinator.at_synth(self, step)

    def _warn(self, message: str) -> None:
        Annotations.of(self).add_warning(message)


class Part(Component):
    """An internal child of another construct. Only its name and namespace are checked."""

    def __init__(self, scope: Construct, id: str, *, name: str, namespace: str) -> None:
        with Arguments(Part, locals(), name_limit=MAX_SUBDOMAIN_LENGTH, dots=True, at_synth=True) as arguments:
            pass
        self._start(arguments)


def holding_of(resource: TerraformResource) -> Holding | None:
    """Returns what a resource moves with, or None if it is the user's own."""
    holding = vars(owner).get("_holding") if isinstance(owner := resource.node.scope, Component) else None
    return holding if isinstance(holding, Holding) else None


def _applied_in(construct: Construct) -> Iterator[Applied]:
    return (each for each in construct.node.find_all() if isinstance(each, Applied))
