"""Where each kind of object has its pods, and what in them is only plumbing."""

import re
from typing import Any

from gatehouse.review.change import GENERATED_SUFFIX, Change, Changes
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import Body
from gatehouse.review.readers.ports import STREAM_NAME

TEMPLATE = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"), ("spec", "template")),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "Pod": (),
}
VERSION_KEY = re.compile(r"version-[0-9a-f]{12}")  # in the ConfigMap of a component
CHART_RESTARTS = "its chart decides which pods restart"
COMPANION = "companion.py"  # beside a CoreDNS that has secondaries, of which its Corefile tells
ZONE_VOLUMES = ("gatehouse-keys", "gatehouse-signed", "gatehouse-zones")
_CHECKSUM = re.compile(
    r"(?i)checksum|sha256|[-/]hash$|restartedAt|^gatehouse/(late-values|\w+-versions|headers|writes-to)"
)


def containers(template: Any) -> list[Body]:
    listed = items(at(template, "spec", "initContainers")) + items(at(template, "spec", "containers"))
    return [container for container in listed if isinstance(container, dict)]


def images(kind: str, body: Any) -> list[str]:
    return [str(container.get("image")) for container in containers(at(body, *TEMPLATE[kind]))]


def is_own_hook(change: Change) -> bool:
    hook = change.kind == "Pod" and at(change.after or change.before, "metadata", "annotations", "helm.sh/hook")
    return bool(hook) and (change.name.endswith("-drain") or change.name.startswith("until-"))


def strip_plumbing(template: Any) -> None:
    """Takes out what changes only so that the pods restart, and the ports that a controller's Service tells of."""
    metadata = mapping(at(template, "metadata"))
    annotations = mapping(metadata.get("annotations"))
    for key in [key for key in annotations if _CHECKSUM.search(key)]:
        del annotations[key]
    if not annotations:
        metadata.pop("annotations", None)
    spec = mapping(at(template, "spec"))
    for listed in (spec.get("volumes"), *(container.get("volumeMounts") for container in containers(template))):
        items(listed)[:] = [each for each in items(listed) if at(each, "name") not in ZONE_VOLUMES]
    pods = items(spec.get("containers"))
    pods[:] = [each for each in pods if f"/etc/coredns/{COMPANION}" not in items(at(each, "command"))]
    sources = [at(volume, "configMap") for volume in items(at(template, "spec", "volumes"))]
    for container in containers(template):
        sources += [at(source, "configMapRef") for source in items(container.get("envFrom"))]
        sources += [at(variable, "valueFrom", "configMapKeyRef") for variable in items(container.get("env"))]
        if re.fullmatch(r"traefik(-[0-9a-f]{6})?", str(container.get("name"))):
            container["name"] = "traefik"
            ports = items(container.get("ports"))
            ports[:] = [
                port for port in ports if at(port, "hostPort") or not STREAM_NAME.fullmatch(str(at(port, "name")))
            ]
    for source in map(mapping, sources):
        if "name" in source:
            source["name"] = GENERATED_SUFFIX.sub("", str(source["name"]))
        if any(VERSION_KEY.fullmatch(str(at(item, "key"))) for item in items(source.get("items"))):
            del source["items"]  # every key of the ConfigMap


def workloads(changes: Changes) -> list[Change]:
    return [each for each in changes.of(*TEMPLATE) if not is_own_hook(each)]


def claims(change: Change, body: Any) -> dict[str, str | None]:
    """By mount path: the claim that is there as namespace/name, or None for another kind of volume."""
    template = at(body, *TEMPLATE[change.kind])
    names = {
        str(at(volume, "name")): at(volume, "persistentVolumeClaim", "claimName")
        for volume in items(at(template, "spec", "volumes"))
    }
    for own in (str(at(each, "metadata", "name")) for each in items(at(body, "spec", "volumeClaimTemplates"))):
        names[own] = f"{own}-{change.name}-0"
    mounts = (mount for container in containers(template) for mount in items(container.get("volumeMounts")))
    found = {str(at(mount, "mountPath")): names.get(str(at(mount, "name"))) for mount in mounts}
    return {path: f"{change.namespace}/{name}" if name else None for path, name in found.items()}
