"""Renders a CoreDns as values of the official chart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from constructs_lib import contract
from constructs_lib.checks.errors import Problems
from constructs_lib.dns.corefile.rules import NODE_RESOLVERS
from constructs_lib.dns.corefile.syntax import Block
from constructs_lib.dns.server import config
from constructs_lib.dns.server.chart_keys import unknown_keys
from constructs_lib.dns.server.config import Servers
from constructs_lib.dns.server.objects import Mounts, Pods
from constructs_lib.kube.chart import Chart, check_chart
from constructs_lib.kube.escaping import Encoder, Lines
from constructs_lib.kube.merging import merged
from constructs_lib.kube.refs import ServicePort
from constructs_lib.pods import deployment
from constructs_lib.pods.rolling import RollingUpdate
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.service import ServiceSettings

CHART = Chart.repository("https://coredns.github.io/helm", "coredns", "1.46.2")
PORTS = (ServicePort(53, "UDP", "udp-53"), ServicePort(53, "TCP", "tcp-53"))
_NAME = "coredns"
_ADDED_TO = ("env", "extraContainers", "extraVolumeMounts", "extraVolumes")  # lists that `values` would replace
_POD_SPEC = {
    **{name: name for name in "affinity initContainers nodeSelector priorityClassName tolerations".split()},
    **{name: name for name in ("terminationGracePeriodSeconds", "topologySpreadConstraints")},
    "securityContext": "podSecurityContext",
}
_NOT_THROUGH_VALUES = {
    "servers": "plugins= or corefile=",
    "zoneFiles": "zones=",
    "deployment.skipConfig": "corefile=",
    "service.name": "service_name=",
    "service.clusterIP": "cluster_ip=",
    "serviceType": "service_type=",
}


@dataclass(frozen=True)
class OfficialChart:
    pods: Pods
    service: ServiceSettings
    values: Mapping[str, Any]
    adopts: bool

    def check(self, problems: Problems, warnings: list[str], blocks: Sequence[Block]) -> None:
        for block in blocks:
            if not block.has_braces:
                problems.add(f"{block.place}: with a chart, a server block needs its braces; add them")
        is_cluster_service = self.values.get("isClusterService", self.pods.reads_cluster)
        if not is_cluster_service and any(
            NODE_RESOLVERS in line.arguments for each in blocks for line in each.of("forward")
        ):
            warnings.append(
                f"the chart makes {NODE_RESOLVERS} the cluster's DNS, and not the node's; "
                "for the node's, pass values={'isClusterService': True}"
            )
        for field in self.pods.pod_spec.keys() - {*_POD_SPEC, "imagePullSecrets"}:
            problems.add(f"pod_spec has {field}, which the chart cannot set; drop it, or look for it in values=")
        with problems.catching():
            Encoder(chart_values=True).encode(self.values, "values")
        if unknown := list(unknown_keys(self.values)):
            problems.add(*unknown)
            return
        for path, argument in _NOT_THROUGH_VALUES.items():
            section, _, key = path.rpartition(".")
            if (self.values.get(section, {}) if section else self.values).get(key):
                problems.add(f"values has {path}, which Gatehouse must set itself; use {argument}")
        if self.values.get("deployment", {}).get("enabled") is False:
            problems.add("values has deployment.enabled False, so nothing would be served; remove it")
        for key in _ADDED_TO:
            problems.listed(f"values[{key!r}]", self.values.get(key, []))
        if "rollingUpdate" in self.values or "replicaCount" in self.values:
            rolling = merged(self._rolling(), self.values.get("rollingUpdate", {}))
            with problems.catching():
                update = RollingUpdate(max_surge=rolling["maxSurge"], max_unavailable=rolling["maxUnavailable"])
                if type(replicas := self.values.get("replicaCount", self.pods.replicas)) is int:
                    warnings.extend(warning for warning in update.warnings(replicas) if warning not in warnings)

    @property
    def full_name(self) -> str:
        """The name of the chart's objects. It follows the chart's own rule, so an adopted release keeps its objects."""
        release, name = self.pods.name, str(self.values.get("nameOverride") or _NAME)
        full = self.values.get("fullnameOverride") or (release if name in release else f"{release}-{name}")
        return str(full)[:63].removesuffix("-")

    def _rolling(self) -> dict[str, Any]:
        return {
            "maxSurge": self.pods.rolling_update.max_surge,
            "maxUnavailable": self.pods.rolling_update.max_unavailable,
        }

    def _identity(self) -> dict[str, Any]:
        """A selector cannot change, so this keeps the chart's default even if it is not the cluster's DNS."""
        labels = contract.selector(str(self.values.get("nameOverride") or _NAME), self.pods.name)
        values: dict[str, Any] = {"isClusterService": self.pods.reads_cluster}
        if self.values.get("isClusterService", True):
            labels["k8s-app"] = str(self.values.get("k8sAppLabelOverride") or _NAME)
            if not self.values.get("isClusterService", self.pods.reads_cluster):
                values["podLabels"] = {"k8s-app": labels["k8s-app"]}
        values["deployment"] = {"selector": {"matchLabels": labels}}
        return values | {"service": {"selector": labels}, "topologySpreadConstraints": [deployment.spread(labels)]}

    def _workload(self, more: Mounts) -> dict[str, Any]:
        pods, image, main = self.pods, self.pods.image, self.pods.container()
        values = {
            "image": {
                "repository": image.full_name,
                "tag": "@".join(filter(None, (image.tag or "latest", image.digest))),
                "pullSecrets": pods.pod_spec.get("imagePullSecrets", []),
                **({"pullPolicy": image.pull_policy} if image.pull_policy else {}),
            },
            "replicaCount": pods.replicas,
            # None removes the chart's own limits.
            "resources": merged({"limits": {"cpu": None, "memory": None}}, main["resources"]),
            "rollingUpdate": self._rolling(),
            "podSecurityContext": deployment.pod(main)["securityContext"],
            "readinessProbe": {
                "initialDelaySeconds": 0,
                "periodSeconds": 1,
                "timeoutSeconds": 3,
                "failureThreshold": 2,
            },
            "rbac": {"create": pods.reads_cluster or self.adopts},
            "serviceAccount": {"create": pods.reads_cluster},
            "automountServiceAccountToken": pods.reads_cluster,
            "env": pods.env,
            "extraContainers": pods.companions("config-volume"),
            "extraVolumes": more.volumes,
            "extraVolumeMounts": more.mounts,
        }
        if pods.max_unavailable is not None and "minAvailable" not in self.values.get("podDisruptionBudget", {}):
            values["podDisruptionBudget"] = {
                "maxUnavailable": pods.max_unavailable,
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
            }
        return values

    def render(
        self,
        servers: Servers,
        head: Sequence[str],
        files: Sequence[Lines],
        more: Mounts,
        versions: Mapping[str, str],
    ) -> dict[str, Any]:
        """`files` are the zones, and the user's own Corefile."""
        files = self.pods.all_files(files)
        whole = Lines(
            "Corefile",
            (*head, *config.corefile_lines(servers, config.STANDARD_PORT), *(f.fingerprint for f in files)),
        )
        service = {
            "name": self.service.name,
            "clusterIP": self.service.cluster_ip,
            "annotations": self.service.annotations,
            "externalTrafficPolicy": "Local" if self.service.keeps_client_address else None,
        }
        # The chart's toYaml deletes this text, so it is written with an escape that means the same in a zone file.
        texts = {file.name: "\n".join(file.lines).replace("<no value>", r"\060no value>") + "\n" for file in files}
        texts[contract.version_key(whole.fingerprint)] = (
            ""  # holds a new pod back until its node has seen this ConfigMap
        )
        values = {
            "servers": [self._server(zone, plugins) for zone, plugins in servers.items()],
            "extraConfig": {line: {} for line in head},
            "zoneFiles": [{"filename": name, "contents": text} for name, text in texts.items()],
            "serviceType": self.service.type,
            "service": {key: value for key, value in service.items() if value},
            "podAnnotations": {**self.pods.annotations(()), **{key: text for key, text in versions.items() if text}},
        }
        values = merged(merged(self._workload(more), self._identity()), values)
        values = merged(
            values, {key: self.pods.pod_spec[field] for field, key in _POD_SPEC.items() if field in self.pods.pod_spec}
        )
        return merged(values, self.values) | {key: [*values[key], *self.values.get(key, ())] for key in _ADDED_TO}

    def _server(self, zone: str, plugins: Sequence[config.Plugin]) -> dict[str, Any]:
        listed = [
            {
                "name": each.name,
                "parameters": each.line.removeprefix(each.name).strip(),
                "configBlock": "\n".join(each.options),
            }
            for each in plugins
        ]
        return {
            "zones": [{"zone": zone, "use_tcp": True}],
            "port": config.STANDARD_PORT,
            **({"nodePort": self.service.node_port} if self.service.node_port else {}),
            "plugins": [{key: text for key, text in plugin.items() if text} for plugin in listed],
        }


def checked(
    arguments: Arguments,
    chart: Chart | None,
    values: Mapping[str, Any] | None,
    pods: Pods,
    service: ServiceSettings,
    blocks: Sequence[Block],
    *,
    adopt: bool,
) -> OfficialChart | None:
    """Returns None if the CoreDns has no chart."""
    if chart is None:
        if values is not None:
            arguments.add("values are for a chart; pass chart=CoreDns.OFFICIAL_CHART, or use pod_spec=")
        return None
    check_chart(arguments, chart)
    official = OfficialChart(pods, service, arguments.keyed("values", values), adopt)
    official.check(arguments, arguments.warnings, blocks)
    return official
