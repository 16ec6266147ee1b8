"""Tells which of the reviewed stacks deploy to the same cluster."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from constructs_lib.contract import PIN
from gatehouse.review.documents import at
from gatehouse.review.model import UNKNOWN, Resource


@dataclass(frozen=True)
class Placement:
    """What one stack says about its cluster. A text is empty if it is not known."""

    name: str
    id: str
    listed: Collection[str]
    """The ids of the stacks that its owner records list for its cluster."""
    context: str
    uid: str


def placement(name: str, id: str, listed: Collection[str], resources: Iterable[Resource]) -> Placement:
    pin = next((each.after or each.before for each in resources if each.address == f"terraform_data.{PIN}"), None)
    context, uid = (str(at(pin, "input", key) or "") for key in ("context", "uid"))
    return Placement(name, id, listed, *("" if UNKNOWN in text else text for text in (context, uid)))


def cluster_names(stacks: Sequence[Placement]) -> list[str]:
    """Names each stack's cluster after the first of its stacks. The names are empty if there is only one cluster."""
    groups = [[stack] for stack in stacks]
    _merge(groups, lambda one, other: one.id in other.listed or other.id in one.listed or "" != one.uid == other.uid)
    # Two kubeconfigs may have the same context, so that only places the stacks of which the records say nothing.
    recorded = [group for group in groups if any(stack.listed for stack in group)]
    others = [group for group in groups if group not in recorded]
    _merge(others, lambda one, other: one.context == other.context)
    groups = list(recorded)
    for group in sorted(others, key=lambda group: not group[0].context):
        alike = [each for each in groups if any(group[0].context in ("", stack.context) for stack in each)]
        if len(alike) == 1:
            alike[0] += group
        else:
            groups.append(group)
    names = {stack.name: min(each.name for each in group) for group in groups for stack in group}
    return [names[stack.name] * (len(groups) > 1) for stack in stacks]


def _merge(groups: list[list[Placement]], together: Callable[[Placement, Placement], bool]) -> None:
    for pair in combinations([stack for group in groups for stack in group], 2):
        if together(*pair):
            one, other = (next(group for group in groups if stack in group) for stack in pair)
            if one is not other:
                groups.remove(other)
                one += other
