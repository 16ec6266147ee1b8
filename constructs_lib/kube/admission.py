"""Finds what a cluster would refuse in a pod, or silently change. The messages are warnings."""

from collections.abc import Iterator, Mapping
from typing import Any

from constructs_lib.checks.tokens import is_token

Fields = Mapping[str, Any]

IDS = ("runAsUser", "runAsGroup", "fsGroup")
# What OpenShift's constraint restricted-v2 allows. Its admission is in openshift/apiserver-library-go.
_VOLUMES = "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret".split()
_SYSCTLS = frozenset(
    "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_local_reserved_ports "
    "net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout "
    "net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_keepalive_time net.ipv4.tcp_rmem "
    "net.ipv4.tcp_syncookies net.ipv4.tcp_wmem".split()
)
_IN_TEMPLATE = ("spec", "template", "spec")
_POD_PATHS = {
    **dict.fromkeys(("DaemonSet", "Deployment", "Job", "ReplicaSet", "StatefulSet"), _IN_TEMPLATE),
    "CronJob": ("spec", "jobTemplate", *_IN_TEMPLATE),
    "Pod": ("spec",),
}


def pod_of(item: Fields) -> Fields:
    """Returns the pod spec of an object, or an empty dict if it has none."""
    return _at(item, *_POD_PATHS[item["kind"]]) if item["kind"] in _POD_PATHS else {}


def object_warnings(item: Fields, namespace: str, *, openshift: bool) -> Iterator[str]:
    pod, place = pod_of(item), f"the {item['kind']} {item['metadata']['name']}"
    if misses_cluster_dns(pod):
        yield (
            f"{place} is on its node's network, where it cannot resolve Services; "
            "set its dnsPolicy to ClusterFirstWithHostNet, or to Default if it needs none"
        )
    if openshift:
        account = pod.get("serviceAccountName") or "default"
        yield from openshift_warnings(pod, place, item["metadata"].get("namespace") or namespace, account)


def misses_cluster_dns(pod: Fields) -> bool:
    """The kubelet takes ClusterFirst for Default on a host-network pod."""
    return bool(pod.get("hostNetwork")) and (pod.get("dnsPolicy") or "ClusterFirst") == "ClusterFirst"


def openshift_warnings(pod: Fields, place: str, namespace: str, account: str) -> Iterator[str]:
    """It is no error, because an administrator may have granted another constraint."""
    if found := list(dict.fromkeys(_beyond_restricted(pod))):
        yield (
            f"{place} has {', '.join(found)}, which OpenShift's restricted-v2 refuses; leave that out, or grant a "
            f"constraint that allows it: oc adm policy add-scc-to-user CONSTRAINT -n {namespace} -z {account}"
        )


def _beyond_restricted(pod: Fields) -> Iterator[str]:
    yield from (key for key in ("hostNetwork", "hostPID", "hostIPC") if pod.get(key) is True)
    for volume in _members(pod, "volumes"):
        yield from (f"a {key} volume" for key, value in volume.items() if key not in _VOLUMES and value is not None)
    for name in (each.get("name") for each in _members(_at(pod, "securityContext"), "sysctls")):
        if not is_token(name) and str(name).replace("/", ".") not in _SYSCTLS:
            yield f"the sysctl {name}"
    containers = [*_members(pod, "containers"), *_members(pod, "initContainers")]
    for context in (_at(each, "securityContext") for each in (pod, *containers)):
        # It does not check runAsGroup. An id from the namespace's own range passes, but synth cannot know that range.
        yield from (f"a fixed {key}" for key in ("runAsUser", "fsGroup") if context.get(key) is not None)
        yield from (key for key in ("privileged", "allowPrivilegeEscalation") if context.get(key) is True)
        yield from ["seLinuxOptions"] * bool(context.get("seLinuxOptions"))
        if (profile := _at(context, "seccompProfile").get("type")) in ("Localhost", "Unconfined"):
            yield f"the seccomp profile {profile}"
        added = _at(context, "capabilities").get("add")
        for name in added if isinstance(added, list | tuple) else ():
            if name != "NET_BIND_SERVICE" and not is_token(name):
                yield f"the capability {name}"
    if any(port.get("hostPort") for container in containers for port in _members(container, "ports")):
        yield "host ports"


def _at(value: Any, *path: str) -> Fields:
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, Mapping) else {}


def _members(holder: Fields, key: str) -> list[Fields]:
    listed = holder.get(key)
    return [each for each in listed if isinstance(each, Mapping)] if isinstance(listed, list | tuple) else []
