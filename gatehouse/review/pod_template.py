"""Finds the pod template, containers and claims of each kind of workload."""

from typing import Any

from gatehouse.review.documents import at, items
from gatehouse.review.model import Body

TEMPLATE = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"), ("spec", "template")),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "Pod": (),
}


def containers(template: Any) -> list[Body]:
    listed = items(at(template, "spec", "initContainers")) + items(at(template, "spec", "containers"))
    return [container for container in listed if isinstance(container, dict)]


def images(kind: str, body: Any) -> list[str]:
    return [str(container.get("image")) for container in containers(at(body, *TEMPLATE[kind]))]


def claims(kind: str, namespace: str, name: str, body: Any) -> dict[str, str | None]:
    """Maps each mount path to its claim, as namespace/name, or to None for another kind of volume."""
    template = at(body, *TEMPLATE[kind])
    names = {
        str(at(volume, "name")): at(volume, "persistentVolumeClaim", "claimName")
        for volume in items(at(template, "spec", "volumes"))
    }
    for own in (str(at(each, "metadata", "name")) for each in items(at(body, "spec", "volumeClaimTemplates"))):
        names[own] = f"{own}-{name}-0"
    mounts = (mount for container in containers(template) for mount in items(container.get("volumeMounts")))
    found = {str(at(mount, "mountPath")): names.get(str(at(mount, "name"))) for mount in mounts}
    return {path: f"{namespace}/{claim}" if claim else None for path, claim in found.items()}
