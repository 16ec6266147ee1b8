"""The one step at synth that resolves the whole app, and the checks that span constructs."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

import jsii
from constructs import Construct, IConstruct, IValidation

from constructs_lib.checks.errors import VALIDATION_FAILED, Call, ConfigError, Problems
from constructs_lib.synth.cdk import (
    Annotations,
    Aspects,
    IAspect,
    TerraformDataSource,
    TerraformElement,
    TerraformModule,
    TerraformResource,
    TerraformStack,
)
from constructs_lib.synth.claims import STACK_ID, Claim
from constructs_lib.synth.terraform import address

_ID = "gatehouse.coordinator"
_Claimant = tuple[Construct, Call | None]
_T = TypeVar("_T")
Applied = TerraformResource | TerraformDataSource | TerraformModule
"""The elements that Terraform puts in order."""


class Coordinator(Construct):
    """Lives under the App. Constructs hand it the work that needs the whole app, and it runs that once."""

    def __init__(self, app: Construct) -> None:
        super().__init__(app, _ID)
        self._steps: list[tuple[Construct, Callable[[], None]]] = []
        self._last_steps: list[tuple[Construct, Callable[[], None]]] = []
        self._owners: dict[tuple[Hashable, Claim], _Claimant] = {}
        self._clashes: set[tuple[_Claimant, _Claimant]] = set()
        self._shared: dict[Hashable, Any] = {}
        self._reasons: dict[tuple[TerraformStack, TerraformStack], str] = {}
        self._preferences: dict[tuple[TerraformStack, TerraformStack], int] = {}
        self._order: TopologicalSorter[TerraformElement] = TopologicalSorter()
        self._triggers: list[_Trigger] = []
        self.problems: list[str] = []
        self.resolved = False
        self.for_deploy = True
        """False in a unit test's synth, which must not write files or read a cluster."""

    @classmethod
    def of(cls, scope: Construct) -> "Coordinator":
        app = scope.node.root
        found = app.node.try_find_child(_ID)
        assert isinstance(app, Construct)
        return found if isinstance(found, cls) else cls(app)

    def watch(self, scope: Construct) -> None:
        """Makes a synth of `scope`'s stack resolve the app and report its problems."""
        self._triggers.append(_Trigger(scope, self))

    def at_synth(self, owner: Construct, step: Callable[[], None], *, last: bool = False) -> None:
        """Runs `step` when every construct exists. A ConfigError from it becomes a validation error."""
        (self._last_steps if last else self._steps).append((owner, step))

    def report(self, owner: Construct, message: str) -> None:
        problem = f"{owner.node.path}: {message}"
        if problem not in self.problems:
            self.problems.append(problem)

    @contextmanager
    def checking(self, owner: Construct, call: Call) -> Iterator[Problems]:
        """Collects the mistakes of a method's call, to be listed at synth. A ConfigError ends the block early."""
        try:
            with Problems(str(call)) as problems:
                yield problems
        except ConfigError as error:
            for problem in error.problems:
                self.report(owner, problem)

    def claim(self, owner: Construct, within: Hashable, claim: Claim, call: Call | None = None) -> None:
        """Records that `owner` declares something of which there can be only one `within` a cluster or an app."""
        this = (owner, call)
        first = self._owners.setdefault((within, claim), this)
        if first != this and (first, this) not in self._clashes:
            self._clashes.add((first, this))
            other = ", ".join(filter(None, (first[0].node.path, str(first[1] or ""))))
            self.report(owner, f"{f'{call}: ' if call else ''}{claim.phrase} is also declared by {other}; {claim.fix}")

    def owner(self, within: Hashable, claim: Claim) -> Construct | None:
        return self._owners.get((within, claim), (None,))[0]

    def shared(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Returns the app's one object for `key`, and makes it on first use."""
        if key not in self._shared:
            self._shared[key] = make()
        found: _T = self._shared[key]
        return found

    def prefer_order(self, stack: TerraformStack, *, after: TerraformStack, rank: int) -> None:
        """Deploys `stack` after another, unless that would close a cycle with a needed order or one of lower `rank`."""
        if stack is not after:
            self._preferences[stack, after] = min(rank, self._preferences.get((stack, after), rank))

    def order(self, resource: Applied, *, after: TerraformElement, why: str = "") -> None:
        """Has `resource` applied after another element, in whichever stack that is.

        `why` explains an order that the user's code does not show, if the stacks then wait for each other.
        """
        if after.cdktf_stack is resource.cdktf_stack:
            resource.depends_on = sorted({*(resource.depends_on or ()), address(after)})
            self._order.add(resource, after)
        else:
            self.order_stacks(resource.cdktf_stack, after=after, why=why)

    def order_stacks(self, stack: TerraformStack, *, after: TerraformElement, why: str = "") -> None:
        other = after.cdktf_stack
        if why:
            self._reasons[stack, other] = why
        if other.depends_on(stack):
            reason = why or self._reasons.get((other, stack))
            self.report(
                stack,
                f"needs {_construct_path(after)}, but stack {other.node.path} already waits for this one; "
                f"move one of the constructs, so that the stacks depend one way{f'. {reason}' if reason else ''}",
            )
        else:
            stack.add_dependency(other)

    def resolve_app(self) -> None:
        if self.resolved:
            return
        self.resolved = True
        stacks = [node for node in self.node.root.node.find_all() if isinstance(node, TerraformStack)]
        for stack in stacks:
            self.claim(stack, None, STACK_ID(stack.node.id))
        self._run(self._steps)
        # CDKTF finds references between stacks while it prepares them, and may have done that before those steps.
        for stack in stacks:
            stack.prepare_stack()
        for stack, other in sorted(self._preferences, key=self._preferences.__getitem__):
            if not other.depends_on(stack):
                stack.add_dependency(other)
        self._run(self._last_steps)
        self._refuse_cycle()
        if self.problems:
            # For an app that skips validation: its plan would otherwise lack whatever was refused.
            for trigger in self._triggers:
                Annotations.of(trigger).add_error("\n".join(self.problems))

    def _refuse_cycle(self) -> None:
        try:
            self._order.prepare()
        except CycleError as error:
            cycle: list[TerraformElement] = error.args[1][::-1]
            paths = " -> ".join(dict.fromkeys(map(_construct_path, cycle)))
            self.report(cycle[0].cdktf_stack, f"these wait for each other in a circle: {paths}; remove one depends_on")

    def _run(self, steps: list[tuple[Construct, Callable[[], None]]]) -> None:
        for owner, step in steps:
            problems = Problems(owner.node.path)
            with problems.catching():
                step()
            self.problems.extend(problems.found)

    def refuse_if_resolved(self, place: str) -> None:
        if self.resolved:
            raise ConfigError(f"{place}: the app has already been synthesized; add this before app.synth()")


def _construct_path(element: TerraformElement) -> str:
    """Returns the path of the construct that owns one of our resources, or else the element's own path."""
    return element.node.path.removesuffix(f"/{address(element)}")


class _Trigger(TerraformElement):
    """Renders as nothing. `app.synth()` renders every element before it writes any stack, which is when we resolve."""

    def __init__(self, scope: Construct, coordinator: Coordinator) -> None:
        super().__init__(scope, "checks")
        self._coordinator = coordinator
        hooks = _Hooks(coordinator)
        Aspects.of(self).add(hooks)  # Testing.synth renders only once, after the aspects
        self.node.add_validation(hooks)

    def to_terraform(self) -> Any:
        self._coordinator.resolve_app()
        return {}


@jsii.implements(IAspect, IValidation)
class _Hooks:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def visit(self, node: IConstruct) -> None:
        self._coordinator.resolve_app()

    def validate(self) -> list[str]:
        """Raises the problems of every stack. If it returned them, CDKTF would advise skipping validation."""
        self._coordinator.resolve_app()
        if self._coordinator.problems:
            raise ConfigError("\n  ".join([VALIDATION_FAILED, *self._coordinator.problems]))
        return []
