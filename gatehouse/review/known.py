"""The kinds and fields that the review knows to be harmless. Whatever no reader explains, and is not here, is to check.

A path is that of `rest`: it lacks a leading `spec.`, `values.` or `data.`, and the way to a pod's spec.
"""

import re

from constructs_lib.contract import HEADSCALE, NAME_LABEL, PLUMBING, Role
from constructs_lib.headscale.reconciler.names import KIND
from gatehouse.review.change import Change
from gatehouse.review.documents import at
from gatehouse.review.edge.controller import is_traefiks
from gatehouse.review.edge.subnet_router import is_subnet_router
from gatehouse.review.fields import Difference
from gatehouse.review.objects import OWN_RELEASE, RELEASE
from gatehouse.review.pod_template import TEMPLATE, images


def _any_of(words: str) -> str:
    return rf"(?:{'|'.join(words.split())})(?![^.\[])"


_METADATA = r"(?:template\.)?metadata\.(?:labels\b|annotations\.(?:prometheus\.io/|gatehouse/|helm\.sh/|description$))"
_PLACEMENT = (
    "affinity nodeSelector tolerations topologySpreadConstraints priorityClassName terminationGracePeriodSeconds "
    "imagePullSecrets revisionHistoryLimit minReadySeconds progressDeadlineSeconds strategy updateStrategy"
)
_RUNNING = "resources livenessProbe readinessProbe startupProbe imagePullPolicy"
_CONTAINER = r"(?:initC|c)ontainers\[[^\]]*\]\."
_USER = r"securityContext\.(?:runAsUser|runAsGroup|fsGroup|fsGroupChangePolicy)$"
_POD = (
    rf"{_any_of(f'{_PLACEMENT} schedule suspend backoffLimit hostname enableServiceLinks')}|{_USER}"
    rf"|volumes\[[^\]]*\]\.{_any_of('name configMap secret emptyDir persistentVolumeClaim')}"
    rf"|{_CONTAINER}(?:{_any_of(f'{_RUNNING} name ports lifecycle volumeMounts restartPolicy')}|{_USER})"
)
_PROCESS = re.compile(_CONTAINER + _any_of("env envFrom command args workingDir"))
_HOW_HELM_RUNS = _any_of(
    "timeout wait wait_for_jobs atomic cleanup_on_fail max_history description create_namespace upgrade_install "
    r"take_ownership set_wo_revision lint render_subchart_notes"
)
# The values that most charts name alike, also in a section such as `controller`.
_USUAL_VALUES = _any_of(
    f"{_PLACEMENT} {_RUNNING} replicaCount replicas podLabels podDisruptionBudget pdb minAvailable maxUnavailable "
    r"autoscaling logLevel log\.level image\.(?:tag|digest|pullPolicy) persistence\.size"
).replace("resources", r"resources\.(?:requests|limits)")
_FIELDS = {
    **dict.fromkeys(TEMPLATE, _POD),
    "Service": _any_of("sessionAffinity sessionAffinityConfig clusterIPs? healthCheckNodePort"),
    "PodDisruptionBudget": "",
    "HorizontalPodAutoscaler": _any_of("minReplicas maxReplicas metrics behavior"),
    "ServiceAccount": _any_of("imagePullSecrets"),
    "output": "",
    OWN_RELEASE: rf"{_HOW_HELM_RUNS}|version$",
    RELEASE: rf"{_HOW_HELM_RUNS}|(?:[-\w]+\.){{0,2}}{_USUAL_VALUES}",
}
_PATTERNS = {kind: re.compile(f"{_METADATA}|{fields}") for kind, fields in _FIELDS.items()}
_LOGIN_SERVER = re.compile("oauth2-proxy|authelia|authentik|keycloak|pomerium|vouch-proxy|forward-auth")
_OTHERS = re.compile(_METADATA)
_KINDS = {
    *_FIELDS,
    *"ConfigMap Secret Ingress IngressClass Namespace PersistentVolumeClaim PersistentVolume EndpointSlice".split(),
    *"Role ClusterRole RoleBinding ClusterRoleBinding CustomResourceDefinition StorageClass".split(),
    *("variable", "data", KIND),
}
_OUR_DATA = (*(f"terraform_data.{role}{joint}" for role in Role for joint in "_-"), f"terraform_data.{PLUMBING}")


def knows_kind(change: Change) -> bool:
    """True if the review can tell what it means that such an object is added or deleted."""
    return change.kind in _KINDS or change.name.startswith(_OUR_DATA)


def is_harmless(change: Change, field: Difference) -> bool:
    if change.name.startswith(_OUR_DATA) or _PATTERNS.get(change.kind, _OTHERS).match(field.path):
        return True
    if change.kind == RELEASE and not field.old and field.new == [] and field.path.startswith("extra"):
        return True  # a list such as `extraObjects`, whose objects are reviewed by themselves
    return _is_an_apps(change) and (change.kind == "ConfigMap" or bool(_PROCESS.match(field.path)))


def _is_an_apps(change: Change) -> bool:
    """What the team's own app is told is its own affair. Any setting of another project's program may open it."""
    body = change.after or change.before
    of_the_edge = is_traefiks(body) or at(body, "metadata", "labels", NAME_LABEL) == HEADSCALE
    of_the_edge |= change.kind in TEMPLATE and any(map(_LOGIN_SERVER.search, images(change.kind, body)))
    of_the_edge |= change.kind in TEMPLATE and is_subnet_router(body)
    of_others = of_the_edge or change.rendered or change.namespace == "kube-system"
    return change.kind in ("ConfigMap", *TEMPLATE) and not of_others
