"""Reads the owner records in a cluster, and finds the stacks that still run there but have left the code."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from constructs_lib.contract import HELPER_LABEL, Helper, Owner, Role
from gatehouse.project import DeclaredStack, read_json
from gatehouse.review.documents import at, from_json, mapping
from gatehouse.review.model import Body
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.live import LiveCluster

_SECRET = "kubernetes_secret_v1"
_NO_PROJECT = "-"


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
            fields.get(Owner.PROJECT, _NO_PROJECT),
            mapping(from_json(fields.get(Owner.RESOURCES))),
        )

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.name}"

    def may_share_an_app_with(self, other: "Record") -> bool:
        return self.project == other.project or _NO_PROJECT in (self.project, other.project)


@dataclass(frozen=True)
class RemovedStack:
    id: str
    resources: list[str]
    """The namespace/name of what it still owns."""

    @property
    def sentence(self) -> str:
        return f"the stack has left the code, but still runs {', '.join(self.resources)}"


def declared_records(config: Body) -> dict[str, Record]:
    """Returns the records in a stack's Terraform JSON, by address."""
    secrets = mapping(at(config, "resource", _SECRET)).items()
    return {
        f"{_SECRET}.{label}": Record.of(body["metadata"])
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


def removed_stacks(stacks: Sequence[DeclaredStack]) -> list[RemovedStack]:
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


def left_behind(ids: set[str], declared: Sequence[Record], found: Sequence[Record]) -> list[RemovedStack]:
    """Returns the stacks that were last deployed together with one of `ids`, and are not among them."""
    ours = {record.id for record in declared}
    owned: dict[str, set[str]] = defaultdict(set)
    for record in found:
        if record.stack in ids or not all(map(record.may_share_an_app_with, declared)):
            continue
        # Another app may have a stack with one of our ids. That stack's records then name this one, and are not ours.
        naming = [other.id in ours for other in found if other.stack in ids and record.stack in other.stacks]
        if record.stacks & ids and (any(naming) or not naming):
            owned[record.stack].add(min(record.resources.values(), default=record.id))
    return [RemovedStack(id, sorted(names)) for id, names in sorted(owned.items())]
