"""cert-manager itself, from its chart."""

from collections.abc import Mapping
from typing import Any

from constructs_lib.kube.chart import Chart
from constructs_lib.kube.cluster_settings import ClusterSettings
from constructs_lib.kube.image import Image
from constructs_lib.kube.merging import merged

CHART = Chart.repository("https://charts.jetstack.io", "cert-manager", "v1.21.1")
RELEASE = "cert-manager"
_PROGRAMS = ("controller", "webhook", "cainjector", "acmesolver", "startupapicheck")


def chart_values(cluster: ClusterSettings, given: Mapping[str, Any]) -> dict[str, Any]:
    """The CRDs outlive the release, as deleting them would delete every certificate's request and issuer."""
    ours: dict[str, Any] = {"crds": {"enabled": True, "keep": True}}
    for program in _PROGRAMS:
        official = Image.parse(f"quay.io/jetstack/cert-manager-{program}")
        if (image := cluster.image(official)) != official:
            settings = {"repository": image.full_name, "tag": image.tag, "digest": image.digest}
            section = {"image": {key: value for key, value in settings.items() if value}}
            ours |= section if program == "controller" else {program: section}
    return merged(ours, given)
