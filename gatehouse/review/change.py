"""Pairs each object with what it becomes."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from constructs_lib.contract import RESOURCE_POLICY
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.reloader import strip_new_reloader
from gatehouse.review.edge.router import strip_new_router
from gatehouse.review.model import UNKNOWN, Body, Finding, Level, Resource
from gatehouse.review.objects import VERSION_LABELS, Item, items_of
from gatehouse.review.plumbing import GENERATED_SUFFIX, without_plumbing
from gatehouse.review.pod_template import TEMPLATE
from gatehouse.review.secret_text import NEW_SECRET, SECRET
from gatehouse.review.shards import joined


class Change:
    """One object that is created, edited or removed.

    `before` and `after` are the whole object, or None where it does not exist. `old` and `new` are the same without
    Gatehouse's plumbing, and empty where it does not exist. A reader never edits any of them. It marks the fields that
    its findings explain, and `unexplained` returns the others.
    """

    def __init__(self, before: Item | None, after: Item | None, *, replaced: bool = False) -> None:
        either = after or before
        assert either is not None
        self.kind, self.namespace, self.name = either.key
        self.address = either.address
        self.before, self.after = before and before.body, after and after.body
        self.old, self.new = (without_plumbing(self.kind, body or {}) for body in (self.before, self.after))
        self.rendered, self.render_failure = either.rendered, either.render_failure
        """As in `Item`."""
        if self.rendered and self.kind in TEMPLATE:  # the restart is still reported
            for side, label in itertools.product((self.old, self.new), VERSION_LABELS):
                mapping(at(side, *TEMPLATE[self.kind], "metadata", "labels")).pop(label, None)
        if self.edited:
            strip_new_router(self.kind, self.old, self.new)
            strip_new_reloader(self.kind, self.old, self.new)
        self._explained: set[tuple[int, str | int]] = set()  # the id of a dict or a list, and a key in it
        policy = at(self.before, "metadata", "annotations", RESOURCE_POLICY)
        self.kept = bool(before and before.by_helm and policy == "keep")
        """Whether Helm leaves it in the cluster."""
        self.replaced = replaced and not self.kept
        self.reported = False
        """True once a reader has reported that the object is created, removed or replaced."""

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def created(self) -> bool:
        return self.before is None

    @property
    def removed(self) -> bool:
        return self.after is None

    @property
    def edited(self) -> bool:
        return not self.created and not self.removed

    @property
    def destroyed(self) -> bool:
        return self.replaced or (self.removed and not self.kept)

    def get(self, *path: str) -> tuple[Any, Any]:
        return at(self.old, *path), at(self.new, *path)

    def is_unknown(self, *path: str) -> bool:
        """True if the new value at `path` is unknown or secret, so removals cannot be detected."""
        old, new = (len(items(at(side, "unread values"))) for side in (self.before, self.after))
        along = (at(self.after, *path[:end]) for end in range(1, len(path) + 1))
        return new > old or any(
            isinstance(value, str) and value.startswith((UNKNOWN, SECRET, NEW_SECRET)) for value in along
        )

    def explain(self, holder: Any, *keys: str | int) -> None:
        """Marks fields as explained. `holder` is a dict or a list somewhere in `old` or `new`."""
        if holder:
            self._explained |= {(id(holder), key) for key in keys}

    def take(self, *path: str) -> tuple[Any, Any]:
        """Returns the old and the new value at `path`, and marks both as explained."""
        for holder in self.get(*path[:-1]):
            self.explain(mapping(holder), path[-1])
        return self.get(*path)

    def unexplained(self) -> tuple[Body, Body]:
        """Returns copies of `old` and `new` without the explained fields, and without the parents that this empties."""
        return self.unexplained_in(self.old), self.unexplained_in(self.new)

    def unexplained_in(self, value: Any) -> Any:
        """The same for one value somewhere in `old` or `new`."""
        rest = self.unexplained_in
        if isinstance(value, list):
            return [rest(each) for index, each in enumerate(value) if (id(value), index) not in self._explained]
        if isinstance(value, dict):
            kept = {key: rest(each) for key, each in value.items() if (id(value), key) not in self._explained}
            return {key: each for key, each in kept.items() if each or not value[key]}
        return value

    def say(self, level: Level, text: str, details: Iterable[str] = ()) -> Finding:
        return Finding(level, self.subject, text, tuple(details))


class Changes:
    """The changes of one stack. `before` and `after` also list the objects that stay as they are."""

    def __init__(self, before: Iterable[Item], after: Iterable[Item], replaced: Iterable[str] = ()) -> None:
        self.before, self.after = list(before), list(after)
        self.cluster = ""
        """The name of the first stack in its cluster, or "" if all the reviewed stacks are in one."""
        self.everywhere = self.after
        """The objects of all the reviewed stacks in its cluster after the deploy."""
        self.everywhere_before = self.before
        """The same before the deploy."""
        self.siblings: list[Changes] = []
        """The changes of the other reviewed stacks in its cluster."""
        self.explained_elsewhere = False
        """True if a finding that no reader makes, such as a move, explains a change of plumbing."""
        self.all = list(_paired(self.before, self.after, set(replaced)))

    def of(self, *kinds: str) -> list[Change]:
        return [change for change in self.all if change.kind in kinds]


def objects_of(resources: Iterable[Resource]) -> tuple[list[Item], list[Item]]:
    """Returns a stack's objects before and after the deploy."""
    before: list[Item] = []
    after: list[Item] = []
    for resource in resources:
        old = [] if resource.forgotten else items_of(resource, resource.before)
        before += old
        after += old if resource.after == resource.before and old else items_of(resource, resource.after)
    return joined(before), joined(after)


def _paired(before: list[Item], after: list[Item], replaced: set[str]) -> Iterator[Change]:
    groups: dict[tuple[str, str, str], tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for side, found in enumerate((before, after)):
        for item in found:
            name = GENERATED_SUFFIX.sub("", item.name) if item.kind in ("ConfigMap", "Secret") else item.name
            groups[item.kind, item.namespace, name][side].append(item)
    for (_, _, name), (olds, news) in sorted(groups.items()):
        at_address = {item.address: item for item in news}
        pairs = [(old, at_address.pop(old.address, None)) for old in olds]
        spare = list(at_address.values())
        for old, same in pairs:
            new = same or (spare.pop(0) if spare else None)
            # An object that moves to another address is deleted with the old resource and created with the new one.
            again = new is not None and new.name == old.name and (same is None or old.address in replaced)
            if new is None or again or old.body != new.body or old.name != new.name:
                change = Change(old, new, replaced=again)
                change.name = name if new and new.name != old.name else change.name
                yield change
        yield from (Change(None, new) for new in spare)
