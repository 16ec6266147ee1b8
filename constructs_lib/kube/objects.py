"""Checks on the Kubernetes objects that a user hands to the bundled chart."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from constructs_lib.checks.errors import Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import KEEP

_HAS_OWN_CONSTRUCT = {
    "Namespace": "destroying the release would delete everything in it; leave it out, as namespace= makes it",
    "PersistentVolumeClaim": "a rename or a failed upgrade would delete its data; use a Volume",
    "Secret": "its values would be stored in the plan and the state; use a Secret construct",
}


def checked_objects(
    problems: Problems, objects: Sequence[Mapping[str, Any]], namespace: str, warnings: list[str]
) -> list[Mapping[str, Any]]:
    """Returns the objects that can be released. A CustomResourceDefinition is marked to outlive the release."""
    if isinstance(objects, Mapping) or not problems.listed("objects", objects):
        problems.add("objects must be a list of dicts, one for each object")
        return []
    good: dict[tuple[str, str, str], Mapping[str, Any]] = {}
    for index, item in enumerate(objects):
        match item:
            case {"apiVersion": str(), "kind": str(kind), "metadata": {"name": str(name)} as metadata}:
                identity = (kind, metadata.get("namespace") or namespace, name)
            case _:
                problems.add(f"objects[{index}] needs apiVersion, kind and metadata.name")
                continue
        if any(map(is_token, identity)):
            problems.add(f"objects[{index}] has a CDKTF token in its kind, name or namespace; write those as text")
        elif kind in _HAS_OWN_CONSTRUCT and item["apiVersion"] == "v1":
            problems.add(f"objects[{index}] is a {kind}: {_HAS_OWN_CONSTRUCT[kind]}")
        elif kind.endswith("List") and "items" in item:
            problems.add(f"objects[{index}] is a {kind}; pass its items themselves")
        elif identity in good:
            problems.add(f"objects[{index}] is a second {kind} named {name!r}; remove or rename one")
        elif kind == "CustomResourceDefinition":
            annotations = {**KEEP, **(metadata.get("annotations") or {})}
            good[identity] = {**item, "metadata": {**metadata, "annotations": annotations}}
        else:
            good[identity] = item
            if kind == "Service" and _repeats_a_port(item):
                warnings.append(
                    f"Service {name} has one port number twice. Helm drops one of them when the ports change; "
                    "declare it with the Kubernetes provider"
                )
    return list(good.values())


def _repeats_a_port(service: Mapping[str, Any]) -> bool:
    match service:
        case {"spec": {"ports": [*ports]}}:
            numbers = Counter(str(port.get("port")) for port in ports if isinstance(port, Mapping))
            return any(count > 1 for count in numbers.values())
    return False


class ObjectId(NamedTuple):
    """Names one Kubernetes object."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, item: Mapping[str, Any], default_namespace: str) -> "ObjectId":
        return cls(item["kind"], item["metadata"].get("namespace") or default_namespace, item["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"
