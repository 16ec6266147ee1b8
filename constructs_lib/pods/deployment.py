"""The objects that every component with pods has in common, as pure functions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from constructs_lib.checks.arguments import short_hash
from constructs_lib.checks.errors import ConfigError, Problems, nearest, shown
from constructs_lib.checks.tokens import is_token, split_tokens
from constructs_lib.contract import Helper, Restart, version_key
from constructs_lib.kube.admission import IDS, misses_cluster_dns
from constructs_lib.kube.escaping import Encoder, Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import pod_fields, pod_rules
from constructs_lib.pods.patching import patched, restricted
from constructs_lib.synth.arguments import Arguments

Object = dict[str, Any]

PYTHON_IMAGE = "docker.io/library/python:3.13-slim"  # for the programs of ours that run in a pod
NONROOT_USER = 65532  # distroless images' `nonroot`
MAX_STATEFUL_SET_NAME_LENGTH = 52  # its pods get a label of the name and an 11-character suffix
DRAIN_SECONDS = 5  # how long a stopping pod still serves, while each node's kube-proxy learns that it is going

# The fields of PodSpec in Kubernetes 1.34 that no argument sets.
POD_SPEC_FIELDS = pod_fields.fields_of("PodSpec")
_MERGED_BY_NAME = ("containers", "volumes")
# The other fields of PodSpec, each with the way to set it.
_SET_ELSEWHERE = {
    "dnsConfig": "use a Workload's dns_config=",
    "dnsPolicy": "use a Workload's dns_config=PodDnsConfig(policy=...)",
    "serviceAccount": "it is the old name of serviceAccountName; use that",
    **dict.fromkeys(
        ("activeDeadlineSeconds", "restartPolicy"), "Kubernetes does not allow it for pods that keep running; remove it"
    ),
    **dict.fromkeys(("ephemeralContainers", "overhead", "priority"), "Kubernetes fills it in; remove it"),
    "hostnameOverride": "Gatehouse does not support this PodSpec field; use hostname",
    "resources": "use the resources= argument",
}
# The fields that a component's helper pods need too.
PLACEMENT = "imagePullSecrets nodeSelector priorityClassName runtimeClassName securityContext tolerations".split()


def check_pod_spec(problems: Problems, pod_spec: Mapping[str, Any]) -> None:
    """Refuses unknown fields, because Helm would silently drop a misspelt one."""
    if not isinstance(pod_spec, Mapping):
        problems.add(f"pod_spec is {shown(pod_spec)}; pass a dict of PodSpec fields")
        return
    for key in pod_spec:
        if key not in POD_SPEC_FIELDS:
            meant = nearest(str(key), POD_SPEC_FIELDS)
            fix = _SET_ELSEWHERE.get(key) or (f"did you mean {meant}?" if meant else "it is not a PodSpec field")
            problems.add(f"pod_spec cannot set {shown(key)}; {fix}")


def checked_pod_spec(arguments: Arguments, pod_spec: Mapping[str, Any] | None) -> dict[str, Any]:
    """Checks the keys and types of a `pod_spec=` argument. Returns a copy with the images that the cluster runs.

    For OpenShift, the copy also unsets our user and group ids. It reaches every pod of a component, and its hooks.
    """
    fields = arguments.keyed("pod_spec", pod_spec)
    check_pod_spec(arguments, fields)
    fields = {key: value for key, value in fields.items() if key in POD_SPEC_FIELDS}
    if isinstance(containers := fields.get("containers"), list | tuple):
        fields["containers"] = [_with_cluster_image(arguments, index, each) for index, each in enumerate(containers)]
    try:
        Encoder().encode(fields, "pod_spec")
    except ConfigError as error:
        arguments.add(*error.problems)
        return {}
    for key, value in fields.items():
        is_merged = key in _MERGED_BY_NAME
        if value is None or not (value or is_merged):
            continue
        for mistake in pod_fields.mistakes(value, POD_SPEC_FIELDS[key], f"pod_spec.{key}", is_merged=is_merged):
            # The other fields are sent as written, so a program with a stray key there has always deployed.
            (arguments.warnings.append if mistake.is_ignored and not is_merged else arguments.add)(mistake.text)
    if not arguments.found:
        arguments.warnings.extend(_init_warnings(arguments, fields.get("initContainers")))
    if arguments.cluster.openshift and isinstance(given := fields.get("securityContext") or {}, Mapping):
        fields["securityContext"] = {**dict.fromkeys(IDS), **given}
    return fields


def checked_placement(arguments: Arguments, pod_spec: Mapping[str, Any] | None) -> dict[str, Any]:
    """Checks the `pod_spec=` of a construct whose only pod is a hook."""
    fields = checked_pod_spec(arguments, pod_spec)
    for key in sorted(fields.keys() - set(PLACEMENT)):
        arguments.add(f"pod_spec has {key}, but its only pod is a hook; set only {', '.join(PLACEMENT)}")
    return fields


def keeping_ids(pod_spec: Mapping[str, Any], *, openshift: bool) -> dict[str, Any]:
    """Undoes what `checked_pod_spec` adds for OpenShift, for a pod that needs its own ids."""
    context = pod_spec.get("securityContext")
    if not openshift or not isinstance(context, Mapping):
        return dict(pod_spec)
    given = {key: value for key, value in context.items() if value is not None}
    rest = {key: value for key, value in pod_spec.items() if key != "securityContext"}
    return {**rest, "securityContext": given} if given else rest


def _with_cluster_image(arguments: Arguments, index: int, container: Any) -> Any:
    given = container.get("image") if isinstance(container, Mapping) else None
    # A reference that starts with a token may have a registry of its own, so it is left as it is.
    if not isinstance(given, str | Image) or not split_tokens(str(given))[0]:
        return container
    try:
        image = arguments.cluster.image(given)
    except ConfigError as error:
        arguments.add(*(f"pod_spec.containers[{index}]: {problem}" for problem in error.problems))
        return container
    return {**({"imagePullPolicy": image.pull_policy} if image.pull_policy else {}), **container, "image": str(image)}


def _init_warnings(arguments: Arguments, containers: object) -> Iterator[str]:
    """Init containers are sent as written, so this points out what a sidecar would have been spared."""
    mirror = arguments.cluster.image_mirror
    for index, container in enumerate(containers if isinstance(containers, list | tuple) else ()):
        if not isinstance(container, Mapping):
            continue
        place, image = f"pod_spec.initContainers[{index}]", container.get("image")
        yield from (f"{place} {text}" for text in pod_rules.unknown_capabilities(container))
        if isinstance(image, str) and not is_token(image) and not (mirror and image.startswith(mirror)):
            with suppress(ConfigError):
                if str(wanted := arguments.cluster.image(image)) != str(Image.parse(image)):
                    yield f"{place} runs {image} as written, and not the cluster's {wanted}; name that image"


def with_pod_spec(ours: Object, pod_spec: Mapping[str, Any], *, listens: Sequence[int] = ()) -> Object:
    """Merges a `pod_spec` that `checked_pod_spec` returned into a pod spec of ours, as `kubectl patch` would.

    Containers and volumes are merged by name, and an entry of `containers` with no name is the main container.
    `listens` has the TCP ports that ours open without declaring them. Raises ConfigError if the pod could not run.
    """
    if not pod_spec:
        return ours
    if conflicts := list(pod_rules.conflicts(ours, pod_spec)):
        raise ConfigError(*conflicts)
    result = patched(ours, pod_spec)
    if misses_cluster_dns(result):
        result["dnsPolicy"] = "ClusterFirstWithHostNet"
    if faults := list(pod_rules.faults(result, listens)):
        raise ConfigError(*(f"with pod_spec, {fault}" for fault in faults))
    return result


def container(name: str, image: Image, resources: Resources, **security: object) -> Object:
    """A container that meets the `restricted` Pod Security level."""
    return {
        "name": name,
        "image": str(image),
        **({"imagePullPolicy": image.pull_policy} if image.pull_policy else {}),
        "resources": resources.to_kubernetes(),
        "securityContext": {**restricted(), **security},
    }


def pod(main: Object, user: int = NONROOT_USER) -> Object:
    """A pod spec that meets the `restricted` Pod Security level."""
    return {
        "containers": [main],
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": user,
            "runAsGroup": user,
            "fsGroup": user,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def probes(ready: Object, alive: Object) -> Object:
    """Returns the probes.

    Readiness reacts within seconds. Liveness starts after the start-up probe, which allows five minutes.
    """
    return {
        "readinessProbe": {**ready, "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": 2},
        "startupProbe": {**alive, "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": 300},
        "livenessProbe": {**alive, "periodSeconds": 10, "timeoutSeconds": 5, "failureThreshold": 5},
    }


def spread(selector: Mapping[str, str], *, required: bool = False) -> Object:
    """Spreads pods evenly over hosts. Old pods and nodes that take no pod do not count, so no rollout deadlocks."""
    return {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule" if required else "ScheduleAnyway",
        "labelSelector": {"matchLabels": selector},
        "matchLabelKeys": ["pod-template-hash"],
        "nodeTaintsPolicy": "Honor",
    }


def mounted_files(
    name: str, selector: Mapping[str, str], files: Sequence[Lines], version: str | None = None
) -> tuple[Object, Object]:
    """A ConfigMap of `files`, and the pod's volume `config` for it.

    A new `version` restarts the pods. By default, it changes with the text of any file.
    """
    version = version or short_hash(" ".join(file.fingerprint for file in files))
    # Mounting a key named after the content also holds a new pod back until its node has seen that content, as the
    # kubelet reads ConfigMaps from a cache.
    marker = version_key(version)
    data = {marker: "", **{file.name: file for file in files}}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": selector}, "data": data}
    items = [{"key": key, "path": "version" if key == marker else key} for key in data]
    return config_map, {"name": "config", "configMap": {"name": name, "items": items}}


def token_annotations(files: Sequence[Lines]) -> dict[str, str]:
    """The annotation that restarts the pods when a token in their files gets another value."""
    tokens = [token for file in files for token in split_tokens("\n".join(file.lines))[1::2]]
    return {Restart.TOKENS: " ".join(tokens)} if tokens else {}


def rolling(max_surge: int | str, max_unavailable: int | str) -> Object:
    return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": max_surge, "maxUnavailable": max_unavailable}}


# With any maxUnavailable, Helm's wait passes while that many pods are down: all of them, if there is one.
START_FIRST = rolling("100%", 0)
STOP_FIRST: Object = {"type": "Recreate"}


def deployment(
    name: str,
    selector: Mapping[str, str],
    spec: Object,
    *,
    replicas: int,
    annotations: Mapping[str, str],
    strategy: Object = START_FIRST,
) -> Object:
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": selector},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": selector},
            "strategy": strategy,
            "template": _template(selector, {"topologySpreadConstraints": [spread(selector)], **spec}, annotations),
        },
    }


def single_pod(name: str, selector: Mapping[str, str], spec: Object, annotations: Mapping[str, str]) -> Object:
    """A StatefulSet with the one pod `name-0`. Unlike a Deployment, it stops the old pod before it starts a new one."""
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name, "labels": selector},
        "spec": {
            "replicas": 1,
            "serviceName": name,
            "podManagementPolicy": "Parallel",  # the default would never replace a pod that is not ready
            "selector": {"matchLabels": selector},
            "template": _template(selector, spec, annotations),
        },
    }


def _template(selector: Mapping[str, str], spec: Object, annotations: Mapping[str, str]) -> Object:
    given = {key: text for key, text in annotations.items() if text}
    return {"metadata": {"labels": selector, **({"annotations": given} if given else {})}, "spec": spec}


def disruption_budget(name: str, selector: Mapping[str, str], max_unavailable: int) -> Object:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "labels": selector},
        "spec": {
            "maxUnavailable": max_unavailable,
            "selector": {"matchLabels": selector},
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    }


def drain_hook(name: str, exits_at_once: Object, pod_spec: Mapping[str, Any]) -> Object:
    """A pod that holds an upgrade open while the old pods drain.

    Helm's wait ends when the new pods are ready, and the old ones still answer then. The kubelet does the sleeping,
    so the component's own image will do.
    """
    main = {**exits_at_once, "lifecycle": {"postStart": {"sleep": {"seconds": DRAIN_SECONDS}}}}
    return hook_pod(
        f"{name}-drain", Helper.DRAIN, main, pod_spec, events="post-upgrade", deleted="hook-succeeded,hook-failed"
    )


def hook_pod(
    name: str, helper: Helper, main: Object, pod_spec: Mapping[str, Any], *, events: str, deleted: str
) -> Object:
    """A pod that Helm runs to completion on `events`. It is placed like the pods of `pod_spec`."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": helper.labels,
            "annotations": {
                "helm.sh/hook": events,
                "helm.sh/hook-delete-policy": f"before-hook-creation,{deleted}",
            },
        },
        "spec": merged(
            {**pod(main), "restartPolicy": "Never"}, {key: pod_spec[key] for key in PLACEMENT if key in pod_spec}
        ),
    }
