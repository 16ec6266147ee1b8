"""The Kubernetes objects of a Headscale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from constructs_lib import contract
from constructs_lib.checks.arguments import short_hash
from constructs_lib.contract import Restart
from constructs_lib.headscale import config
from constructs_lib.headscale.additions import Additions
from constructs_lib.headscale.reloader.names import PREPARING
from constructs_lib.headscale.reloader_objects import Reloader
from constructs_lib.headscale.settings import DATA_FOLDER, HTTP_PORT, Derp
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import SecretRef, ServicePort
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object

CONTAINER = contract.HEADSCALE
HTTP = ServicePort(HTTP_PORT, "TCP", "http")
STUN_PORT_NAME = "stun"


def service_ports(derp: Derp) -> list[ServicePort]:
    return [HTTP, ServicePort(derp.stun_port, "UDP", STUN_PORT_NAME)] if derp.embedded else [HTTP]


@dataclass(frozen=True, kw_only=True)
class ServerPod:
    name: str
    image: Image
    resources: Resources
    derp: Derp
    metrics_address: str
    oidc_secret: SecretRef | None
    database_password: SecretRef | None
    pod_spec: Mapping[str, Any]
    additions: Sequence[Additions] = ()

    @property
    def secrets(self) -> list[SecretRef]:
        added = (secret for each in self.additions for secret in each.secrets)
        return [secret for secret in (self.oidc_secret, self.database_password, *added) if secret]

    @property
    def labels(self) -> dict[str, str]:
        return contract.selector(contract.HEADSCALE, self.name)

    def render(
        self, files: tuple[Lines, Sequence[Lines]], reloader: Reloader, claim: str, secret_versions: str
    ) -> list[Object]:
        """Only the first of `files` restarts the pod when it changes."""
        settings, reloaded = files
        version = short_hash(settings.fingerprint)
        config_map, mounted = deployment.mounted_files(self.name, self.labels, [settings, *reloaded], version)
        volumes: dict[str, Object] = {
            config.FOLDER: mounted,
            DATA_FOLDER: {"name": "data", "persistentVolumeClaim": {"claimName": claim}},
            config.SOCKET_FOLDER: {"name": "socket", "emptyDir": {}},
            "/tmp": {"name": "tmp", "emptyDir": {}},  # SQLite needs it for large migrations
        }
        if self.oidc_secret:
            items = [{"key": self.oidc_secret.key, "path": "client-secret"}]
            volumes[config.OIDC_FOLDER] = {
                "name": "oidc",
                "secret": {"secretName": self.oidc_secret.name, "items": items},
            }
        mounts = [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()]
        # A ReadWriteOnce claim admits every pod of one node. This holds a renamed server back until the old one stops.
        writer = {contract.WRITER_LABEL: short_hash(claim)}
        alone = {"labelSelector": {"matchLabels": writer}, "topologyKey": "kubernetes.io/hostname"}
        spec = {
            **deployment.pod({**self._container(), "volumeMounts": mounts}),
            "volumes": [*volumes.values(), *(volume for each in self.additions for volume in each.volumes)],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [alone]}},
        }
        spec["containers"] += [sidecar for each in self.additions for sidecar in each.sidecars]
        spec["initContainers"] = [container for each in self.additions for container in each.init_containers]
        annotations = {**deployment.token_annotations([settings]), Restart.SECRETS: secret_versions}
        _, _, metrics_port = self.metrics_address.rpartition(":")
        spec = deployment.with_pod_spec(
            reloader.added_to(spec), self.pod_spec, listens=[int(metrics_port)] if metrics_port.isdecimal() else []
        )
        # The user's init containers come first, as they may prepare the volume.
        spec["initContainers"] = sorted(spec["initContainers"], key=lambda each: each.get("name") == PREPARING)
        pod = deployment.single_pod(self.name, self.labels, spec, annotations)
        added = (item for each in self.additions for item in each.objects)
        return [config_map, merged(pod, {"spec": {"template": {"metadata": {"labels": writer}}}}), *added]

    def _container(self) -> Object:
        env: list[Object] = [{"name": "HEADSCALE_CONFIG", "value": f"{config.FOLDER}/{config.CONFIG_FILE}"}]
        if password := self.database_password:
            # Its driver, pgx, reads this. headscale's own key would cut a password at its first space.
            env.append(
                {"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": password.name, "key": password.key}}}
            )
        ports: list[Object] = [
            {"name": port.name, "containerPort": port.port, "protocol": port.protocol}
            for port in service_ports(self.derp)
        ]
        if self.derp.host_port:
            ports[-1]["hostPort"] = self.derp.stun_port
        return {
            **deployment.container(CONTAINER, self.image, self.resources, readOnlyRootFilesystem=True),
            "args": ["serve"],
            "env": env,
            "ports": ports,
            # It logs every HTTP request, /health too. It opens the port only after it has read its database.
            **deployment.probes(ready={"tcpSocket": {"port": HTTP.name}}, alive={"tcpSocket": {"port": HTTP.name}}),
        }
