"""The values that the official CoreDNS chart 1.46.2 reads. Helm silently accepts any other."""

from collections.abc import Iterator, Mapping

from constructs_lib.checks.errors import nearest, shown

_PROBE = "enabled failureThreshold initialDelaySeconds periodSeconds successThreshold timeoutSeconds"
_IMAGE = "pullPolicy pullSecrets repository tag"
_KEYS = {
    "": "affinity automountServiceAccountToken autoscaler clusterRole customAnnotations customLabels deployment env "
    "extraConfig extraContainers extraSecrets extraVolumeMounts extraVolumes fullnameOverride global hpa image "
    "initContainers isClusterService k8sAppLabelOverride livenessProbe nameOverride nodeSelector podAnnotations "
    "podDisruptionBudget podLabels podSecurityContext priorityClassName prometheus rbac readinessProbe replicaCount "
    "resources rollingUpdate securityContext servers service serviceAccount serviceType "
    "terminationGracePeriodSeconds tolerations topologySpreadConstraints zoneFiles",
    "autoscaler": "affinity configmap coresPerReplica customFlags enabled extraContainers image "
    "includeUnschedulableNodes livenessProbe max min nodeSelector nodesPerReplica podAnnotations podSecurityContext "
    "preventSinglePointFailure priorityClassName resources securityContext tolerations",
    "autoscaler.configmap": "annotations",
    "autoscaler.image": _IMAGE,
    "autoscaler.livenessProbe": _PROBE,
    "clusterRole": "nameOverride",
    "deployment": "annotations dnsConfig dnsPolicy enabled name selector skipConfig",
    "hpa": "behavior enabled maxReplicas metrics minReplicas",
    "image": _IMAGE,
    "livenessProbe": _PROBE,
    "podDisruptionBudget": "maxUnavailable minAvailable selector unhealthyPodEvictionPolicy",
    "prometheus": "monitor service",
    "prometheus.monitor": "additionalLabels enabled honorLabels interval metricRelabelings namespace relabelings "
    "scheme scrapeTimeout selector tlsConfig",
    "prometheus.service": "annotations enabled selector",
    "rbac": "create multiclusterEnable pspEnable",
    "readinessProbe": _PROBE,
    "resources": "claims limits requests",
    "rollingUpdate": "maxSurge maxUnavailable",
    "service": "annotations clusterIP clusterIPs externalIPs externalTrafficPolicy ipFamilyPolicy loadBalancerClass "
    "loadBalancerIP name selector trafficDistribution",
    "serviceAccount": "annotations create name",
}


def unknown_keys(values: object, section: str = "") -> Iterator[str]:
    if not isinstance(values, Mapping):
        yield f"values has {shown(values)} at {section}; pass a dict"
        return
    known = _KEYS[section].split()
    for key, value in values.items():
        path = f"{section}.{key}".removeprefix(".")
        if key not in known:
            fix = f"did you mean {meant}?" if (meant := nearest(str(key), known)) else f"it takes {', '.join(known)}"
            yield f"values has {shown(path)}, which the chart would ignore; {fix}"
        elif path in _KEYS:
            yield from unknown_keys(value, path)
