"""Reads the owner records in a cluster, and finds the stacks that still run there but have left the code."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from constructs_lib.contract import HELPER_LABEL, NO_PROJECT, SECRET_TYPE, Helper, Owner, Role
from gatehouse.project import DeclaredStack, read_json
from gatehouse.review.documents import at, from_json, mapping
from gatehouse.review.model import Body
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.live import LiveCluster


@dataclass(frozen=True)
class Record:
    """An owner record, as the code declares it or as the cluster has it."""

    namespace: str
    name: str
    stack: str
    stacks: frozenset[str]
    project: str
    resources: dict[str, str]

    @classmethod
    def of(cls, metadata: Body) -> "Record":
        fields = mapping(metadata.get("annotations"))
        return cls(
            metadata["namespace"],
            metadata["name"],
            fields.get(Owner.STACK, ""),
            frozenset(fields.get(Owner.STACKS, "").split()),
            fields.get(Owner.PROJECT, NO_PROJECT),
            mapping(from_json(fields.get(Owner.RESOURCES))),
        )

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.name}"

    def may_share_an_app_with(self, other: "Record") -> bool:
        return self.project == other.project or NO_PROJECT in (self.project, other.project)


@dataclass(frozen=True)
class LeftBehind:
    """What a stack owns in the cluster, although the code says otherwise."""

    id: str
    resources: list[str]
    """Each as namespace/name."""
    in_code: bool = False
    """True if the stack is still in the code, and only these have left it."""

    @property
    def sentence(self) -> str:
        owned = ", ".join(self.resources)
        return f"{'the code no longer has' if self.in_code else 'the stack is not in the code, but still owns'} {owned}"


def declared_records(config: Body) -> dict[str, Record]:
    """Returns the records in a stack's Terraform JSON, by address."""
    secrets = mapping(at(config, "resource", SECRET_TYPE)).items()
    return {
        f"{SECRET_TYPE}.{label}": Record.of(body["metadata"])
        for label, body in secrets
        if label.startswith(f"{Role.OWNER}_") and at(body, "metadata", "labels", HELPER_LABEL) == Helper.OWNER
    }


def live_records(live: LiveCluster, namespaces: Iterable[str]) -> dict[str, Record]:
    """Returns the cluster's records by id. A role that may not list them everywhere gets those in `namespaces`."""
    labels = f"{HELPER_LABEL}={Helper.OWNER}"
    try:
        secrets = live.api.every("v1", "Secret", labels=labels)
    except ForbiddenError:
        secrets = [
            each for name in sorted({*namespaces}) for each in live.api.every("v1", "Secret", name, labels=labels)
        ]
    return {record.id: record for record in (Record.of(each["metadata"]) for each in secrets)}


def find_left_behind(stacks: Sequence[DeclaredStack]) -> list[LeftBehind]:
    """Takes all the stacks of the app, and reads each of their clusters once."""
    clusters = defaultdict(list)
    for stack in stacks:
        if stack.kubeconfig is not None:
            clusters[stack.kubeconfig, stack.context].append(stack)
    removed = []
    for members in clusters.values():
        configs = (read_json(stack.folder / "cdk.tf.json") for stack in members)
        declared = [record for config in configs for record in declared_records(config).values()]
        found = live_records(LiveCluster(members[0]), (record.namespace for record in declared))
        removed += left_behind({stack.id for stack in members}, declared, list(found.values()))
    return removed


def left_behind(ids: set[str], declared: Sequence[Record], found: Sequence[Record]) -> list[LeftBehind]:
    """Returns what the app left behind, and what it declares although a stack that it lacks owns that."""
    ours = {record.id for record in declared}
    owned: dict[str, set[str]] = defaultdict(set)
    for record in found:
        of_this_app = bool(record.stacks & ids) and all(map(record.may_share_an_app_with, declared))
        if record.stack in ids:  # only a move can leave it in no state, and many apps have one stack of the same id
            left = of_this_app and record.id not in ours and record.stacks == ids and len(ids) > 1
        else:
            # Another app may have a stack with one of our ids. Its records then name this stack, and are not ours.
            naming = [other for other in found if other.stack in ids and record.stack in other.stacks]
            named_by_us = any(other.id in ours and other.project == record.project for other in naming)
            left = record.id in ours or (of_this_app and (named_by_us or not naming))
        if left:
            owned[record.stack].add(min(record.resources.values(), default=record.id))
    return [LeftBehind(id, sorted(names), in_code=id in ids) for id, names in sorted(owned.items())]
