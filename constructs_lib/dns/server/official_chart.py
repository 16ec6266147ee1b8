"""Renders a CoreDns as values of the official chart."""

from collections.abc import Iterator, Mapping, Sequence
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
from constructs_lib.kube import admission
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
_CONFIG_VOLUME = "config-volume"
# The fields of the chart's own container that values can set, and the value for each.
_CONTAINER = {
    "env": "env",
    "resources": "resources",
    "securityContext": "securityContext",
    "volumeMounts": "extraVolumeMounts",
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
        if not problems.found:
            problems.add(*self._beyond_the_chart())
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

    def openshift_warnings(self) -> Iterator[str]:
        given, values = self.pods.pod_spec, self.values
        main = {"securityContext": values.get("securityContext")}
        pod = {
            "securityContext": merged(given, {"securityContext": values.get("podSecurityContext", {})})[
                "securityContext"
            ],
            "containers": [main, *(given.get("containers") or ()), *values.get("extraContainers", ())],
            "initContainers": values.get("initContainers", given.get("initContainers")),
            "volumes": [*(given.get("volumes") or ()), *values.get("extraVolumes", ())],
        }
        account = self.full_name if self.pods.reads_cluster else "default"
        return admission.openshift_warnings(pod, "its pod", self.pods.namespace, account)

    def _beyond_the_chart(self) -> Iterator[str]:
        """Yields the parts of `pod_spec` that the chart would drop."""
        pod_spec, fix = self.pods.pod_spec, "which the chart cannot set; drop it, or look for it in values="
        for field in sorted(pod_spec.keys() - {*_POD_SPEC, "containers", "imagePullSecrets", "volumes"}):
            yield f"pod_spec has {field}, {fix}"
        for index, container in enumerate(pod_spec.get("containers") or ()):
            if (container.get("name") or _NAME) == _NAME:
                place = f"pod_spec.containers[{index}]"
                for field in sorted(container.keys() - {*_CONTAINER, "image", "name"}):
                    yield f"{place} has {field}, {fix}"
                for field in sorted(container.keys() & self.values.keys() & {"resources", "securityContext"}):
                    yield f"{place} and values both have {field}; set it in one of them"
                paths = {str(mount["mountPath"]).rstrip("/") for mount in container.get("volumeMounts") or ()}
                for path in paths & {contract.COREDNS_FOLDER}:
                    yield f"{place} has a mount at {path}, where the chart has its own; use another path"
        for index, volume in enumerate(pod_spec.get("volumes") or ()):
            if volume["name"] in self._chart_volumes:
                yield f"pod_spec.volumes[{index}] is named {volume['name']}, as is one of the chart's; use another name"

    @property
    def _chart_volumes(self) -> list[str]:
        """The names of the chart's own volume, and of those in `values`."""
        lists = (self.values.get(key) for key in ("extraSecrets", "extraVolumes"))
        members = (each for listed in lists if isinstance(listed, list | tuple) for each in listed)
        return [_CONFIG_VOLUME, *(str(each.get("name") if isinstance(each, Mapping) else each) for each in members)]

    def _containers(self, more: Mounts) -> dict[str, Any]:
        """Merges `pod_spec` into a model of the chart's pod, and returns the values that give the result."""
        pods, theirs = self.pods, self._chart_volumes
        main = {
            **pods.container(),
            "name": _NAME,
            "env": pods.env,
            "volumeMounts": more.mounts,
            "ports": [{"name": each.name, "containerPort": each.port, "protocol": each.protocol} for each in PORTS],
        }
        model = {
            **deployment.pod(main),
            "containers": [main, *pods.companions(_CONFIG_VOLUME, more)],
            "volumes": [*({"name": name} for name in theirs), *more.volumes],
        }
        pod_spec = pods.pod_spec
        if pod_spec and "podSecurityContext" in self.values:  # it decides whether a container may be root
            pod_spec = merged(pod_spec, {"securityContext": self.values["podSecurityContext"]})
        pod = deployment.with_pod_spec(
            model, pod_spec, listens=[*pods.undeclared_ports, *[config.METRICS_PORT] * pods.metrics]
        )
        server, *others = pod["containers"]
        values = {key: server[field] for field, key in _CONTAINER.items()}
        # Ours is the chart's default too, so only the difference is sent.
        if (security := _difference(main["securityContext"], values.pop("securityContext"))) != {}:
            values["securityContext"] = security
        # None removes the chart's own limits.
        values["resources"] = merged({"limits": {"cpu": None, "memory": None}}, server["resources"] or {})
        return values | {"extraContainers": others, "extraVolumes": pod["volumes"][len(theirs) :]}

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
            **self._containers(more),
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
            "annotations": self.service.all_annotations,
            "loadBalancerClass": self.service.load_balancer_class,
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


def _difference(default: Any, wanted: Any) -> Any:
    """Returns the value that Helm must merge over `default` to get `wanted`, which has all of its keys."""
    if not (isinstance(default, Mapping) and isinstance(wanted, Mapping)):
        return wanted
    return {key: _difference(default.get(key), value) for key, value in wanted.items() if value != default.get(key)}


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
    if arguments.cluster.openshift and not arguments.found:
        arguments.warnings.extend(official.openshift_warnings())
    return official
