"""The one step at synth that resolves the whole app, and the checks that span constructs."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jsii
from constructs import Construct, IConstruct, IValidation

from constructs_lib.checks.errors import Call, ConfigError, Problems, print_refusals_plainly
from constructs_lib.synth.cdk import Annotations, Aspects, IAspect, TerraformElement, TerraformResource, TerraformStack
from constructs_lib.synth.terraform import address

_ID = "gatehouse.coordinator"
_Claimant = tuple[Construct, Call | None]
_T = TypeVar("_T")


class Coordinator(Construct):
    """Lives under the App. Constructs hand it the work that needs the whole app, and it runs that once."""

    def __init__(self, app: Construct) -> None:
        super().__init__(app, _ID)
        self._steps: list[tuple[Construct, Callable[[], None]]] = []
        self._last_steps: list[tuple[Construct, Callable[[], None]]] = []
        self._owners: dict[Hashable, _Claimant] = {}
        self._clashes: set[tuple[_Claimant, _Claimant]] = set()
        self._shared: dict[Hashable, Any] = {}
        self._preferences: dict[tuple[TerraformStack, TerraformStack], int] = {}
        self._triggers: list[_Trigger] = []
        self.problems: list[str] = []
        self.resolved = False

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
        """Keeps the mistakes of a method's call for synth, to be listed with all the others. Raising one ends it."""
        problems = Problems(str(call))
        with problems.catching():
            yield problems
        for problem in problems.found:
            self.report(owner, problem)

    def claim(self, owner: Construct, within: Hashable, what: str, fix: str, call: Call | None = None) -> None:
        """Records that `owner` has `what`, of which there can be only one `within` a cluster or an app."""
        this = (owner, call)
        first = self._owners.setdefault((within, what), this)
        if first != this and (first, this) not in self._clashes:
            self._clashes.add((first, this))
            other = ", ".join(filter(None, (first[0].node.path, str(first[1] or ""))))
            self.report(owner, f"{f'{call}: ' if call else ''}{what} is also declared by {other}; {fix}")

    def owner(self, within: Hashable, what: str) -> Construct | None:
        return self._owners.get((within, what), (None,))[0]

    def shared(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """The app's one object for `key`."""
        if key not in self._shared:
            self._shared[key] = make()
        found: _T = self._shared[key]
        return found

    def prefer_order(self, stack: TerraformStack, *, after: TerraformStack, rank: int) -> None:
        """An order that is dropped where it would close a cycle: with a needed one, or with one of lower `rank`."""
        if stack is not after:
            self._preferences[stack, after] = min(rank, self._preferences.get((stack, after), rank))

    def order(self, resource: TerraformResource, *, after: TerraformElement) -> None:
        """Has `resource` applied after another element, in whichever stack that is."""
        if after.cdktf_stack is resource.cdktf_stack:
            resource.depends_on = sorted({*(resource.depends_on or ()), address(after)})
        else:
            self.order_stacks(resource.cdktf_stack, after=after)

    def order_stacks(self, stack: TerraformStack, *, after: TerraformElement) -> None:
        other = after.cdktf_stack
        if other.depends_on(stack):
            self.report(
                stack,
                f"needs {_construct_path(after)}, but stack {other.node.path} already waits for this one; "
                "move one of the constructs, so that the stacks depend one way",
            )
        else:
            stack.add_dependency(other)

    def resolve_app(self) -> None:
        if self.resolved:
            return
        self.resolved = True
        stacks = [node for node in self.node.root.node.find_all() if isinstance(node, TerraformStack)]
        for stack in stacks:
            self.claim(stack, None, f"the stack id {stack.node.id!r}", "they would share one folder, so rename one")
        self._run(self._steps)
        # CDKTF finds references between stacks while it prepares them, and may have done that before those steps.
        for stack in stacks:
            stack.prepare_stack()
        for stack, other in sorted(self._preferences, key=self._preferences.__getitem__):
            if not other.depends_on(stack):
                stack.add_dependency(other)
        self._run(self._last_steps)
        if self.problems:
            # For an app that skips validation: its plan would otherwise lack whatever was refused.
            for trigger in self._triggers:
                Annotations.of(trigger).add_error("\n".join(self.problems))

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
    """The path of the construct that the user wrote, for one of our resources; else the element's own."""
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
        """Every stack's problems, as CDKTF stops at the first stack that has any."""
        self._coordinator.resolve_app()
        if self._coordinator.problems:
            print_refusals_plainly()
        return self._coordinator.problems
