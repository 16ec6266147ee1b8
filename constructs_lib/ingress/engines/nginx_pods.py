"""Turns a controller's `pod_spec` into values of the ingress-nginx chart."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.ingress.engines.nginx_config import given_values
from constructs_lib.ingress.settings import Settings
from constructs_lib.pods import deployment

_NAME = "controller"
# The fields that the chart can set, each with its key under `controller`.
_POD = {
    **{
        field: field
        for field in (
            "affinity hostAliases hostname nodeSelector priorityClassName runtimeClassName shareProcessNamespace "
            "terminationGracePeriodSeconds tolerations topologySpreadConstraints"
        ).split()
    },
    "initContainers": "extraInitContainers",
    "securityContext": "podSecurityContext",
    "volumes": "extraVolumes",
}
_CONTAINER = {
    "env": "extraEnvs",
    "resources": "resources",
    "securityContext": "containerSecurityContext",
    "volumeMounts": "extraVolumeMounts",
}
_TEMPLATES = ("affinity", "hostAliases", "initContainers", "topologySpreadConstraints")  # the chart runs these
_CHART_SECURITY = {  # a containerSecurityContext replaces the chart's whole
    "runAsNonRoot": True,
    "runAsUser": 101,
    "runAsGroup": 82,
    "allowPrivilegeEscalation": False,
    "seccompProfile": {"type": "RuntimeDefault"},
    "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]},
    "readOnlyRootFilesystem": False,
}


def pod_values(settings: Settings, listens: list[int]) -> dict[str, Any]:
    """Merges `pod_spec` into a model of the chart's pod, and returns the values that give the result.

    `listens` has the controller's TCP ports. Raises ConfigError for what the chart would drop.
    """
    if not (pod_spec := settings.pod_spec):
        return {}
    if beyond := list(_beyond_the_chart(pod_spec)):
        raise ConfigError(*beyond)
    main = {**deployment.container(_NAME, settings.image, settings.resources), "securityContext": _CHART_SECURITY}
    pod = deployment.with_pod_spec({"containers": [main]}, pod_spec, listens=listens)
    merged_main, *sidecars = pod["containers"]
    changed = {field: value for field, value in merged_main.items() if value != main.get(field)}
    controller = {key: pod[field] for field, key in _POD.items() if field in pod}
    controller |= {key: changed[field] for field, key in _CONTAINER.items() if field in changed}
    controller |= {"extraContainers": sidecars} if sidecars else {}
    values = {"imagePullSecrets": pod["imagePullSecrets"]} if "imagePullSecrets" in pod else {}
    twice = (controller.keys() & given_values(settings, "controller").keys()) | (values.keys() & settings.values.keys())
    if twice:
        raise ConfigError(*(f"pod_spec and values both set the chart's {key}; keep one" for key in sorted(twice)))
    return {**values, "controller": controller}


def _beyond_the_chart(pod_spec: Mapping[str, Any]) -> Iterator[str]:
    fix = "which the ingress-nginx chart cannot take from it; drop it, or look for it in values="
    for field in sorted(pod_spec.keys() - {*_POD, "containers", "imagePullSecrets"}):
        yield f"pod_spec has {field}, {fix}"
    for field in _TEMPLATES:
        if "{{" in json.dumps(pod_spec.get(field), default=str):
            yield f"pod_spec.{field} has '{{{{', which the ingress-nginx chart would run as a template; remove it"
    for index, container in enumerate(pod_spec.get("containers") or ()):
        if (container.get("name") or _NAME) == _NAME:
            for field in sorted(container.keys() - {*_CONTAINER, "image", "name"}):
                yield f"pod_spec.containers[{index}] has {field}, {fix}"
