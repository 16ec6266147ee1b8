"""The labels that decide something: which pods a Service reaches, a network policy covers, or a role takes in."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from gatehouse.review.documents import at, items, mapping
from gatehouse.review.fields import Difference
from gatehouse.review.objects import Item

SELECTS = ", by which a Service, a network policy or a role picks it"
_LABEL = re.compile(r"(?:(?:jobTemplate\.spec\.)?template\.)?metadata\.labels\.(.+)")
_AGGREGATES = "rbac.authorization.k8s.io/aggregate-to-"


def selecting(objects: Iterable[Item]) -> set[str]:
    """Returns the keys that a selector among `objects` looks at."""
    keys: set[str] = set()
    for item in objects:
        if item.kind == "Service":
            keys.update(mapping(at(item.body, "spec", "selector")))
        elif item.kind in ("NetworkPolicy", "ClusterRole"):
            keys.update(_selected([item.body.get("spec"), item.body.get("aggregationRule")]))
    return keys


def _selected(value: Any) -> Iterator[str]:
    yield from mapping(at(value, "matchLabels"))
    yield from (str(at(each, "key")) for each in items(at(value, "matchExpressions")))
    for member in (*mapping(value).values(), *items(value)):
        yield from _selected(member)


def is_selected(kind: str, field: Difference, keys: set[str]) -> bool:
    label = _LABEL.fullmatch(field.path)
    is_pickable = kind in ("Pod", "Namespace", "ClusterRole") or not field.path.startswith("metadata")
    return bool(label and is_pickable and (label[1] in keys or label[1].startswith(_AGGREGATES)))
