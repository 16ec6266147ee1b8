"""The Kubernetes objects of a CoreDns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from constructs_lib import contract
from constructs_lib.checks.arguments import MAX_CONFIG_MAP_BYTES, check_number
from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.contract import COMPANION, COREDNS_FOLDER, KEY_FOLDER, SHARD_FOLDER, ZoneVolume
from constructs_lib.dns.server import config
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.pods.rolling import RollingUpdate

UDP_PORT_NAME = "dns"
TCP_PORT_NAME = "dns-tcp"
_RBAC = "rbac.authorization.k8s.io"


@dataclass
class Mounts:
    """The pod's volumes other than its ConfigMap, and where CoreDNS mounts them."""

    mounts: list[Object] = field(default_factory=list)
    volumes: list[Object] = field(default_factory=list)

    def add(self, name: str, path: str, source: Object, *, read_only: bool = True) -> None:
        self.mounts.append({"name": name, "mountPath": path, "readOnly": read_only})
        self.volumes.append({"name": name, **source})

    def add_shards(self, names: Sequence[str]) -> None:
        if names:
            sources = [{"configMap": {"name": name}} for name in names]
            self.add(ZoneVolume.SHARDS, SHARD_FOLDER, {"projected": {"sources": sources}})

    def add_keys(self, secrets: Mapping[str, str], *, signs_ahead: bool) -> None:
        """`secrets` has the name of each key's Secret, by the base name of the key's files."""
        sources = [
            {
                "secret": {
                    "name": secret,
                    "items": [{"key": half, "path": f"{base}.{half}"} for half in ("key", "private")],
                }
            }
            for base, secret in secrets.items()
        ]
        if sources:
            self.add(ZoneVolume.KEYS, KEY_FOLDER, {"projected": {"sources": sources}})
        if signs_ahead:
            self.add(ZoneVolume.SIGNED, config.SIGNED_FOLDER, {"emptyDir": {}}, read_only=False)


@dataclass(frozen=True, kw_only=True)
class Pods:
    name: str
    namespace: str
    image: Image
    companion_image: Image | None
    port: int
    resources: Resources
    replicas: int
    rolling_update: RollingUpdate
    max_unavailable: int | None
    metrics: bool
    reads_cluster: bool
    env: Sequence[Object]
    pod_spec: Mapping[str, Any]

    def check(self, problems: Problems, warnings: list[str]) -> None:
        check_number(problems, "replicas", self.replicas, 1)
        if self.max_unavailable is not None:
            check_number(problems, "max_unavailable", self.max_unavailable, 0)
        if not problems.found:
            warnings.extend(self.rolling_update.warnings(self.replicas))

    @property
    def labels(self) -> dict[str, str]:
        return contract.selector("coredns", self.name)

    @property
    def undeclared_ports(self) -> list[int]:
        """The ports that its containers open only for their probes."""
        return [config.HEALTH_PORT, config.READY_PORT, *([config.COMPANION_PORT] if self.companion_image else ())]

    def all_files(self, files: Sequence[Lines]) -> list[Lines]:
        """Adds the companion's program to `files`, and checks that they fit into a ConfigMap."""
        program = Path(__file__).with_name(COMPANION).read_text(encoding="utf-8")
        files = [*files, *([Lines(COMPANION, tuple(program.splitlines()))] if self.companion_image else ())]
        if (size := sum(file.size for file in files)) > MAX_CONFIG_MAP_BYTES:
            raise ConfigError(
                f"its Corefile, SOA records and records with tokens take {size:,} bytes, and a ConfigMap holds "
                f"{MAX_CONFIG_MAP_BYTES:,}; split its zones over several CoreDns"
            )
        return files

    def annotations(self, files: Sequence[Lines]) -> dict[str, str]:
        scraping = {"prometheus.io/scrape": "true", "prometheus.io/port": str(config.METRICS_PORT)}
        return deployment.token_annotations(files) | (scraping if self.metrics else {})

    def render(self, files: Sequence[Lines], more: Mounts, versions: Mapping[str, str], *, drain: bool) -> list[Object]:
        """Returns the objects. `files` starts with the Corefile, which has the fingerprints of the zones."""
        config_map, volume = deployment.mounted_files(
            self.name, self.labels, self.all_files(files), files[0].fingerprint
        )
        spec = {
            **deployment.pod(self._server(more.mounts)),
            "dnsPolicy": "Default",  # so that /etc/resolv.conf is the node's, and never leads back here
            "volumes": [volume, *more.volumes],
        }
        spec["containers"] += self.companions(volume["name"], more)
        objects = [config_map]
        if self.reads_cluster:
            spec |= {"serviceAccountName": self.name, "automountServiceAccountToken": True}
            objects += self._permissions()
        objects.append(
            deployment.deployment(
                self.name,
                self.labels,
                deployment.with_pod_spec(spec, self.pod_spec, listens=self.undeclared_ports),
                replicas=self.replicas,
                annotations={**self.annotations(files), **versions},
                strategy=deployment.rolling(self.rolling_update.max_surge, self.rolling_update.max_unavailable),
            )
        )
        if self.max_unavailable is not None:
            objects.append(deployment.disruption_budget(self.name, self.labels, self.max_unavailable))
        return [*objects, self.drain_hook()] if drain else objects

    def drain_hook(self) -> Object:
        return deployment.drain_hook(self.name, {**self.container(), "args": ["-version"]}, self.pod_spec)

    def container(self) -> Object:
        # The official binary carries NET_BIND_SERVICE as a file capability, and cannot be started without it.
        capabilities = {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}
        # Helm patches ports by number, and would lose one of the two protocols.
        # So a container with other ports gets another name, which makes Helm replace it whole.
        name = "coredns" if self.port == config.DNS_PORT else f"coredns-{self.port}"
        return deployment.container(
            name, self.image, self.resources, capabilities=capabilities, readOnlyRootFilesystem=True
        )

    def companions(self, config_volume: str, more: Mounts) -> list[Object]:
        if self.companion_image is None:
            return []
        resources = Resources(cpu="10m", memory="16Mi")
        files = [f"{COREDNS_FOLDER}/{name}" for name in (COMPANION, "Corefile")]
        probe = {"tcpSocket": {"port": config.COMPANION_PORT}}
        mounts = [{"name": config_volume, "mountPath": COREDNS_FOLDER, "readOnly": True}]
        mounts += [dict(mount) for mount in more.mounts if mount["name"] == ZoneVolume.SIGNED]
        return [
            {
                **deployment.container("companion", self.companion_image, resources, readOnlyRootFilesystem=True),
                "command": ["python3", "-I", *files, str(config.COMPANION_PORT)],
                "volumeMounts": mounts,
                **deployment.probes(probe, probe),
            }
        ]

    def _server(self, mounts: Sequence[Object]) -> Object:
        return {
            **self.container(),
            "args": ["-conf", f"{COREDNS_FOLDER}/Corefile"],
            **({"env": self.env} if self.env else {}),
            "ports": [
                {"name": UDP_PORT_NAME, "containerPort": self.port, "protocol": "UDP"},
                {"name": TCP_PORT_NAME, "containerPort": self.port, "protocol": "TCP"},
                {"name": "metrics", "containerPort": config.METRICS_PORT, "protocol": "TCP"},
            ],
            "volumeMounts": [{"name": "config", "mountPath": COREDNS_FOLDER, "readOnly": True}, *mounts],
            **deployment.probes(
                ready={"httpGet": {"path": "/ready", "port": config.READY_PORT}},
                alive={"httpGet": {"path": "/health", "port": config.HEALTH_PORT}},
            ),
        }

    def _permissions(self) -> list[Object]:
        """Returns the permissions that the kubernetes plugin needs."""
        role = {"name": f"gatehouse:coredns:{self.namespace}:{self.name}", "labels": self.labels}
        watched = {"": ["endpoints", "namespaces", "pods", "services"], "discovery.k8s.io": ["endpointslices"]}
        rules = [
            {"apiGroups": [group], "resources": kinds, "verbs": ["list", "watch"]} for group, kinds in watched.items()
        ]
        return [
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": self.name, "labels": self.labels}},
            {"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRole", "metadata": role, "rules": rules},
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": "ClusterRoleBinding",
                "metadata": role,
                "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role["name"]},
                "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
            },
        ]
