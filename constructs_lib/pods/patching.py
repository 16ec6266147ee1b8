"""Merges a user's `pod_spec` into a pod of ours, as `kubectl patch` would."""

from collections.abc import Mapping, Sequence
from typing import Any

from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.merging import merged, merged_by
from constructs_lib.kube.quantity import Resources

_ACTIONS = frozenset({"exec", "grpc", "httpGet", "sleep", "tcpSocket"})  # a probe or a hook has exactly one of these
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
# The lists whose entries of ours stay: a router's way to its relay, and what keeps two servers off one database.
_JOINED = (("hostAliases",), ("affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"))
SIDECAR_RESOURCES = Resources(cpu="10m", memory="16Mi")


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
    if "volumes" in pod_spec:
        result["volumes"] = merged_by("name", ours.get("volumes", ()), pod_spec["volumes"] or ())
    if "initContainers" in ours and "initContainers" in pod_spec:
        given = pod_spec["initContainers"] or ()
        result["initContainers"] = merged_by("name", ours["initContainers"], given, patched_container)
    for path in _JOINED:
        result = _joined(ours, pod_spec, result, path)
    return result


def _joined(ours: Any, theirs: Any, result: Any, path: Sequence[str]) -> Any:
    """Returns `result` with our entries before theirs in the list at `path`. A token's value cannot be added to."""
    if not ours or (not isinstance(theirs, Mapping) and is_token(theirs)):
        return result
    if not path:
        return [*ours, *(theirs or ())]
    key = path[0]
    if key not in ours or key not in (theirs or ours):
        return result
    return {**(result or {}), key: _joined(ours[key], (theirs or {}).get(key), (result or {}).get(key), path[1:])}


def sidecar(container: Mapping[str, Any]) -> Mapping[str, Any]:
    """An added container. It is as restricted as ours, in every setting that it does not make itself."""
    given = {key: value for key, value in container.items() if value is not None}
    return {
        "resources": SIDECAR_RESOURCES.to_kubernetes(),
        **patched_container({"securityContext": restricted()}, given),
    }


def patched_container(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    if (theirs.get("securityContext") or {}).get("privileged") is True:
        # Kubernetes refuses a privileged container that may not gain privileges.
        ours = merged(ours, {"securityContext": {"allowPrivilegeEscalation": True}})
    result = merged(ours, theirs)
    if "env" in theirs:
        # A variable is replaced whole, because Kubernetes refuses one that has both `value` and `valueFrom`.
        result["env"] = merged_by("name", ours.get("env", ()), theirs["env"] or (), lambda _, given: given)
    if "volumeMounts" in theirs:
        result["volumeMounts"] = merged_by("mountPath", ours.get("volumeMounts", ()), theirs["volumeMounts"] or ())
    if "envFrom" in theirs:
        result["envFrom"] = [*ours.get("envFrom", ()), *(theirs["envFrom"] or ())]
    if "ports" in theirs:
        ports = {port_key(port): port for port in ours.get("ports", ())}
        for port in theirs["ports"] or ():
            ports[port_key(port)] = merged(ports.get(port_key(port), {}), port)
        result["ports"] = list(ports.values())
    if added := list(dict.fromkeys([*added_capabilities(ours), *added_capabilities(theirs)])):
        result = merged(result, {"securityContext": {"capabilities": {"add": added}}})
    for probe in PROBES:
        if ours.get(probe) and theirs.get(probe):
            result[probe] = _with_one_action(ours[probe], theirs[probe])
    for event, hook in (theirs.get("lifecycle") or {}).items():
        if hook and event in ours.get("lifecycle", {}):
            result["lifecycle"][event] = _with_one_action(ours["lifecycle"][event], hook)
    return result


def port_key(port: Mapping[str, Any]) -> tuple[Any, str]:
    return port.get("containerPort"), port.get("protocol") or "TCP"


def added_capabilities(container: Mapping[str, Any]) -> list[str]:
    match container:
        case {"securityContext": {"capabilities": {"add": [*added]}}}:
            return added
    return []


def _with_one_action(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Merges a probe or a lifecycle hook. Another kind of action replaces ours, as Kubernetes refuses two."""
    replaced = _ACTIONS - theirs.keys() if _ACTIONS & theirs.keys() else frozenset()
    return merged({key: value for key, value in ours.items() if key not in replaced}, theirs)
