"""The Kubernetes objects of a CoreDns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from constructs_lib.core.checks import MAX_CONFIG_MAP_BYTES
from constructs_lib.core.errors import ConfigError
from constructs_lib.core.exact import Lines
from constructs_lib.core.image import Image
from constructs_lib.core.merging import merged
from constructs_lib.core.quantity import Resources
from constructs_lib.dns import config
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object

UDP_PORT_NAME = "dns"
TCP_PORT_NAME = "dns-tcp"

# Never vary this list: Helm patches it by number, and would lose one of the two protocols.
_PORTS = [
    {"name": UDP_PORT_NAME, "containerPort": config.DNS_PORT, "protocol": "UDP"},
    {"name": TCP_PORT_NAME, "containerPort": config.DNS_PORT, "protocol": "TCP"},
    {"name": "metrics", "containerPort": config.METRICS_PORT, "protocol": "TCP"},
]


@dataclass(frozen=True, kw_only=True)
class Pods:
    name: str
    image: Image
    resources: Resources
    replicas: int
    max_unavailable: int | None
    metrics: bool
    pod_spec: Mapping[str, Any]

    @property
    def labels(self) -> dict[str, str]:
        return deployment.labels("coredns", self.name)

    def render(self, files: Sequence[Lines], *, drain: bool) -> list[Object]:
        """`files` starts with the Corefile, which has the fingerprints of the rest."""
        size = sum(file.size for file in files)
        if size > MAX_CONFIG_MAP_BYTES:
            raise ConfigError(
                f"its zones take {size:,} bytes, and a ConfigMap holds {MAX_CONFIG_MAP_BYTES:,}; "
                "split them over several CoreDns"
            )
        config_map, volume = deployment.mounted_files(self.name, self.labels, files, files[0].fingerprint)
        spec = {
            **deployment.pod(self._server()),
            "dnsPolicy": "Default",  # so that /etc/resolv.conf is the node's, and never leads back here
            "volumes": [volume],
        }
        spec = merged(spec, self.pod_spec)
        annotations = deployment.late_values(files)
        if self.metrics:
            annotations |= {"prometheus.io/scrape": "true", "prometheus.io/port": str(config.METRICS_PORT)}
        objects = [
            config_map,
            deployment.deployment(self.name, self.labels, spec, replicas=self.replicas, annotations=annotations),
        ]
        if self.max_unavailable is not None:
            objects.append(deployment.disruption_budget(self.name, self.labels, self.max_unavailable))
        if drain:
            objects.append(deployment.drain_hook(self.name, {**self._container(), "args": ["-version"]}, self.pod_spec))
        return objects

    def _container(self) -> Object:
        # The official binary carries NET_BIND_SERVICE as a file capability, and cannot be started without it.
        capabilities = {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}
        return deployment.container(
            "coredns", self.image, self.resources, capabilities=capabilities, readOnlyRootFilesystem=True
        )

    def _server(self) -> Object:
        return {
            **self._container(),
            "args": ["-conf", f"{config.FOLDER}/Corefile"],
            "ports": _PORTS,
            "volumeMounts": [{"name": "config", "mountPath": config.FOLDER, "readOnly": True}],
            **deployment.probes(
                ready={"httpGet": {"path": "/ready", "port": config.READY_PORT}},
                alive={"httpGet": {"path": "/health", "port": config.HEALTH_PORT}},
            ),
        }
