"""Reports the objects that hold data: claims, volumes, namespaces and CRDs."""

import copy
from collections.abc import Iterator

from constructs_lib.contract import RESOURCE_POLICY
from constructs_lib.kube.quantity import amount
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items
from gatehouse.review.fields import arrow, show
from gatehouse.review.model import Finding, Level

_LOSES = {
    "PersistentVolumeClaim": ("volume", "its data"),
    "PersistentVolume": ("persistent volume", "its data"),
    "Namespace": ("namespace", "everything in it"),
    "CustomResourceDefinition": ("CRD", "every resource of its kind"),
}
_SIZE = ("spec", "resources", "requests", "storage")


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.all:
        if change.kind in _LOSES:
            yield from _holder(change, *_LOSES[change.kind])
        elif change.kind == "StatefulSet":
            yield from _stateful_set(change)


def _fate(change: Change) -> str:
    return "deleted and made again" if change.replaced else "deleted"


def _holder(change: Change, noun: str, content: str) -> Iterator[Finding]:
    size = at(change.before or change.after, *_SIZE)
    name = f"{noun} {change.subject}"
    sized = f"{name} ({size})" if size else name
    change.reported = True
    keeps = [policy == "keep" for policy in change.get("metadata", "annotations", RESOURCE_POLICY)]
    if change.destroyed:
        yield Finding(Level.BLOCKED, "", f"{sized} is {_fate(change)}, with {content}")
    elif change.removed:
        yield Finding(Level.ROUTINE, "", f"{sized} leaves the code, and stays with {content}")
    elif change.created:
        yield Finding(Level.ROUTINE, "", f"{sized} is added")
    elif keeps[0] != keeps[1]:
        change.take("metadata", "annotations", RESOURCE_POLICY)
        retained = "is now retained" if keeps[1] else f"is no longer retained: removing it will delete {content}"
        yield Finding(Level.ROUTINE if keeps[1] else Level.CHECK, "", f"{sized} {retained}")
    if change.edited and change.kind == "PersistentVolumeClaim":
        yield from _claim(change, name)
    elif change.edited and change.kind == "CustomResourceDefinition":
        old, new = (
            {str(at(v, "name")) for v in items(side) if at(v, "served")} for side in change.get("spec", "versions")
        )
        if old - new:
            yield Finding(Level.CHECK, "", f"{name} no longer serves {', '.join(sorted(old - new))}")


def _stateful_set(change: Change) -> Iterator[Finding]:
    templates = [
        {str(at(each, "metadata", "name")): each for each in items(side)}
        for side in change.get("spec", "volumeClaimTemplates")
    ]
    policy = at(change.before, "spec", "persistentVolumeClaimRetentionPolicy")
    if templates[0] and change.destroyed and at(policy, "whenDeleted") == "Delete":
        yield Finding(Level.BLOCKED, "", f"the volumes of StatefulSet {change.subject} are deleted, with their data")
    old, new = (str(number) for number in change.get("spec", "replicas"))
    if (
        templates[0]
        and at(policy, "whenScaled") == "Delete"
        and old.isdecimal()
        and new.isdecimal()
        and int(new) < int(old)
    ):
        yield change.say(Level.BLOCKED, f"going from {old} to {new} pods deletes their volumes, with their data")
    for name in sorted(templates[0].keys() & templates[1].keys()):
        claim = copy.copy(change)  # a view of one template; what it explains counts for the StatefulSet
        claim.old, claim.new, claim.replaced = templates[0][name], templates[1][name], False
        yield from _claim(claim, f"volume {name} of StatefulSet {change.subject}")


def _claim(change: Change, name: str) -> Iterator[Finding]:
    old, new = change.take(*_SIZE)
    before, after = amount(old), amount(new)
    if before and after and after < before:
        yield Finding(Level.BLOCKED, "", f"{name} shrinks from {old} to {new}, which Kubernetes refuses")
    elif before and after and after > before:
        yield Finding(Level.ROUTINE, "", f"{name} grows from {old} to {new}")
    elif old != new and not (before and after):
        yield Finding(Level.CHECK, "", f"{name}: size {arrow(old, new)}")
    old, new = change.take("spec", "storageClassName")
    if old != new and not change.replaced:
        classes = f"from {show(old or 'the default')} to {show(new or 'the default')}"
        yield Finding(Level.BLOCKED, "", f"{name} gets another class, {classes}, which needs a new, empty volume")
    elif old != new:
        yield Finding(Level.CHECK, "", f"{name}: class {arrow(old, new)}")
