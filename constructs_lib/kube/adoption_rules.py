"""Finds what a running object would lose if it were changed to match the code."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from constructs_lib.checks.errors import shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.quantity import amount

Object = Mapping[str, Any]

_IMMUTABLE = {
    "DaemonSet": ["selector"],
    "Deployment": ["selector"],
    "StatefulSet": ["selector", "serviceName"],
    "Service": ["clusterIP", "loadBalancerClass"],
    "PersistentVolumeClaim": ["accessModes", "storageClassName"],
}
# Removing one of these changes where a Service is reached, or who may reach it.
_WAYS_IN = ("externalIPs", "loadBalancerClass", "loadBalancerIP", "loadBalancerSourceRanges")
# The provider overwrites all of an object's annotations when it adds the first of ours, so a Service always has one.
MANAGED = {"gatehouse/managed": "true"}
_BOOKKEEPING = re.compile(r"(meta\.)?helm\.sh/|kubectl\.kubernetes\.io/")


def is_late(value: object) -> bool:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return is_token(text) or "«" in text


def losses(live: Object, new: Object, released: Object | None) -> Iterator[str]:
    """Describes each loss. `released` is the object as it was last applied: an update removes fields only from that."""
    kind, old, spec = live["kind"], live.get("spec") or {}, new.get("spec") or {}
    for field in _IMMUTABLE.get(kind, ()):
        if spec.get(field) not in (None, "", old.get(field)) and not is_late(spec[field]):
            yield f"its {field} is {json.dumps(old.get(field))}, and cannot change to {json.dumps(spec[field])}"
    if kind == "Service":
        yield from _service(old, spec)
        if released:
            yield from _ways_in(released, new)
    elif kind == "PersistentVolumeClaim":
        sizes = [side.get("resources", {}).get("requests", {}).get("storage") for side in (old, spec)]
        if (before := amount(sizes[0])) and (after := amount(sizes[1])) and after < before:
            yield f"its size is {sizes[0]}, and cannot shrink to {sizes[1]}"
    elif kind == "Secret" and released:
        for field in ("data", "stringData"):
            for key, value in (released.get(field) or {}).items():
                if (new.get(field) or {}).get(key) != value:
                    yield f"its key {key} would get another value"
    elif kind in _IMMUTABLE and "template" in old and not released:
        names = [{each["name"] for each in side["template"]["spec"]["containers"]} for side in (old, spec)]
        for name in sorted(names[0] - names[1]):
            yield f"its container {name} would go on running beside those of the code"


def removable(service: Object) -> Object:
    """Returns a live Service without what the Kubernetes provider leaves alone when it takes that over."""
    spec = {key: value for key, value in service["spec"].items() if key != "loadBalancerClass"}
    is_marked = MANAGED.items() <= (service["metadata"].get("annotations") or {}).items()
    return {**service, "spec": spec, "metadata": {} if is_marked else service["metadata"]}


def _service(old: Object, new: Object) -> Iterator[str]:
    if old["type"] != new.get("type", "ClusterIP"):
        yield f"its type is {old['type']}, and would become {new.get('type', 'ClusterIP')}"
    if is_late([port.get("port") for port in new.get("ports", ())]):
        return
    had, has = (
        {(port["port"], port.get("protocol", "TCP")): port for port in side.get("ports", ())} for side in (old, new)
    )
    for (number, protocol), port in had.items():
        if (now := has.get((number, protocol))) is None:
            yield f"its port {number}/{protocol} would close"
        elif now.get("name", "") != port.get("name", ""):
            names = f"{shown(port.get('name', ''))} would become {shown(now.get('name', ''))}"
            yield f"the name of its port {number}/{protocol}, {names}, which refuses requests for a moment"
        elif now.get("nodePort") not in (None, port.get("nodePort")):
            yield f"its node port {port.get('nodePort')} would become {now['nodePort']}"


def added_protocols(live: Object, new: Object) -> Iterator[str]:
    """Finds the ports that Helm would break, because it patches a Service's ports by number alone."""
    had, has = (
        {(port.get("port"), port.get("protocol", "TCP")) for port in side["spec"].get("ports", ())}
        for side in (live, new)
    )
    for number, protocol in sorted(has - had, key=str):
        if any(number == other for other, _ in had & has):
            yield f"Helm would lose one protocol when it adds {number}/{protocol}, so first add that with `--force`"


def _ways_in(old: Object, new: Object) -> Iterator[str]:
    for field in _WAYS_IN:
        if old["spec"].get(field) and not new["spec"].get(field):
            yield f"it would lose its {field}"
    for field, usual in (("sessionAffinity", "None"), ("externalTrafficPolicy", "Cluster")):
        if old["spec"].get(field, usual) not in (usual, new["spec"].get(field)):
            yield f"its {field} would become {usual}"
    if old["spec"].get("type") == "LoadBalancer":
        for key in old["metadata"].get("annotations") or {}:
            if key not in (new["metadata"].get("annotations") or {}) and not _BOOKKEEPING.match(key):
                yield f"it would lose the annotation {key}, which may replace its load balancer"
