"""Pairs each object with what it becomes."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import UNKNOWN, Body, Finding, Level, Resource
from gatehouse.review.objects import Item, items_of
from gatehouse.review.secret_text import NEW_SECRET, SECRET
from gatehouse.review.shards import joined

GENERATED_SUFFIX = re.compile(r"-[bcdfghkmt2456789]{10}\Z")  # kustomize's


class Change:
    """`before` and `after` are whole, and None where it does not exist. `old` and `new` have what no reader took."""

    def __init__(self, before: Item | None, after: Item | None, *, replaced: bool = False) -> None:
        either = after or before
        assert either is not None
        self.kind, self.namespace, self.name = either.key
        self.address = either.address
        self.before, self.after = before and before.body, after and after.body
        self.old: Body = copy.deepcopy(self.before or {})
        self.new: Body = copy.deepcopy(self.after or {})
        policy = at(self.before, "metadata", "annotations", "helm.sh/resource-policy")
        self.kept = bool(before and before.by_helm and policy == "keep")
        """Whether Helm leaves it in the cluster."""
        self.replaced = replaced and not self.kept
        self.told = False
        """Whether a reader has said that it comes, goes or is replaced."""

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
        """Whether what it has there afterwards cannot be read, so that nothing can be said to leave it."""
        old, new = (len(items(at(side, "unread values"))) for side in (self.before, self.after))
        along = (at(self.after, *path[:end]) for end in range(1, len(path) + 1))
        return new > old or any(
            isinstance(value, str) and value.startswith((UNKNOWN, SECRET, NEW_SECRET)) for value in along
        )

    def take(self, *path: str) -> tuple[Any, Any]:
        return _take(self.old, path), _take(self.new, path)

    def say(self, level: Level, text: str, details: Iterable[str] = ()) -> Finding:
        return Finding(level, self.subject, text, tuple(details))


def _take(body: Body, path: Sequence[str]) -> Any:
    if len(path) == 1:
        return body.pop(path[0], None)
    inner = mapping(body.get(path[0]))
    had = bool(inner)
    taken = _take(inner, path[1:])
    if had and not inner:
        del body[path[0]]
    return taken


class Changes:
    """Those of one stack. `before` and `after` also have the objects that stay as they are."""

    def __init__(self, before: Iterable[Item], after: Iterable[Item], replaced: Iterable[str] = ()) -> None:
        self.before, self.after = list(before), list(after)
        self.everywhere = self.after
        """What every stack of the review has afterwards."""
        self.all = list(_paired(self.before, self.after, set(replaced)))

    @classmethod
    def of_resources(cls, resources: Sequence[Resource]) -> "Changes":
        before: list[Item] = []
        after: list[Item] = []
        for resource in resources:
            old = [] if resource.forgotten else items_of(resource, resource.before)
            before += old
            after += old if resource.after == resource.before and old else items_of(resource, resource.after)
        return cls(joined(before), joined(after), (resource.address for resource in resources if resource.replaced))

    def of(self, *kinds: str) -> list[Change]:
        return [change for change in self.all if change.kind in kinds]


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
            # At another address, it is deleted with the one resource and made with the other.
            again = new is not None and new.name == old.name and (same is None or old.address in replaced)
            if new is None or again or old.body != new.body or old.name != new.name:
                change = Change(old, new, replaced=again)
                change.name = name if new and new.name != old.name else change.name
                yield change
        yield from (Change(None, new) for new in spare)
