"""Merges a user's `pod_spec` into a pod of ours, as `kubectl patch` would."""

from collections.abc import Mapping
from typing import Any

from constructs_lib.kube.merging import merged, merged_by

_ACTIONS = frozenset({"exec", "grpc", "httpGet", "sleep", "tcpSocket"})  # a probe or a hook has exactly one of these
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


def restricted() -> dict[str, Any]:
    """The securityContext with which a container meets the `restricted` Pod Security level."""
    return {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def patched(ours: Mapping[str, Any], pod_spec: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the merged pod spec, and changes neither argument."""
    result = merged(ours, pod_spec)
    if "containers" in pod_spec:
        names = [each["name"] for each in ours["containers"]]
        named = [{**each, "name": each.get("name") or names[0]} for each in pod_spec["containers"] or ()]
        theirs = [each if each["name"] in names else sidecar(each) for each in named]
        result["containers"] = merged_by("name", ours["containers"], theirs, patched_container)
    for field, merge in (("initContainers", patched_container), ("volumes", merged)):
        if field in ours and field in pod_spec:
            result[field] = merged_by("name", ours[field], pod_spec[field] or (), merge)
    return result


def sidecar(container: Mapping[str, Any]) -> Mapping[str, Any]:
    """An added container. It is as restricted as ours, unless it has a securityContext of its own."""
    return {**container, "securityContext": restricted()} if container.get("securityContext") is None else container


def patched_container(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    result = merged(ours, theirs)
    if "env" in theirs:
        # A variable is replaced whole, because Kubernetes refuses one that has both `value` and `valueFrom`.
        result["env"] = merged_by("name", ours.get("env", ()), theirs["env"] or (), lambda _, given: given)
    if "volumeMounts" in theirs:
        result["volumeMounts"] = merged_by("mountPath", ours.get("volumeMounts", ()), theirs["volumeMounts"] or ())
    for field in ("envFrom", "ports"):
        if field in theirs:
            result[field] = [*ours.get(field, ()), *(theirs[field] or ())]
    if added := list(dict.fromkeys([*_added_capabilities(ours), *_added_capabilities(theirs)])):
        result = merged(result, {"securityContext": {"capabilities": {"add": added}}})
    for probe in _PROBES:
        if ours.get(probe) and theirs.get(probe):
            result[probe] = _with_one_action(ours[probe], theirs[probe])
    for event, hook in (theirs.get("lifecycle") or {}).items():
        if hook and event in ours.get("lifecycle", {}):
            result["lifecycle"][event] = _with_one_action(ours["lifecycle"][event], hook)
    return result


def _added_capabilities(container: Mapping[str, Any]) -> list[str]:
    match container:
        case {"securityContext": {"capabilities": {"add": [*added]}}}:
            return added
    return []


def _with_one_action(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Merges a probe or a lifecycle hook. Another kind of action replaces ours, as Kubernetes refuses two."""
    replaced = _ACTIONS - theirs.keys() if _ACTIONS & theirs.keys() else frozenset()
    return merged({key: value for key, value in ours.items() if key not in replaced}, theirs)
