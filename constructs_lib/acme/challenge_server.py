"""The Knot server that holds the DNS-01 challenges of one CoreDns, for every issuer that uses it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from constructs_lib import contract
from constructs_lib.acme.knot import RUN_FOLDER, config_lines
from constructs_lib.acme.programs import start
from constructs_lib.acme.running import running
from constructs_lib.checks.arguments import short_hash
from constructs_lib.contract import DeclaredChallenges
from constructs_lib.dns.server.challenges import Challenges
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import ServicePort
from constructs_lib.pods import access, deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.synth.component import Part
from constructs_lib.synth.release import Release
from constructs_lib.synth.service import ServiceSettings, add_service, service_address
from constructs_lib.synth.values import Values

DEFAULT_IMAGE = "docker.io/cznic/knot:v3.5.5"
CONFIG_FOLDER = "/etc/gatehouse"
_PORTS = (ServicePort(53, "UDP", "dns"), ServicePort(53, "TCP", "dns-tcp"))
_MAX_READABLE_NAME = 45  # with its suffix, the name must fit a StatefulSet


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    namespace: str
    name_servers: Sequence[str]
    image: Image
    python: Image
    pod_spec: Mapping[str, Any]
    timeout: int = field(compare=False)


class ChallengeServer:
    """It deploys with its CoreDns, which needs its address."""

    def __init__(self, dns: CoreDns, settings: ServerSettings) -> None:
        self.settings, self._dns = settings, dns
        self.clients: list[Callable[[], Mapping[str, str]]] = []
        """For each issuer, what returns its hosts."""
        readable = f"acme-{dns.name}"[:_MAX_READABLE_NAME]
        self.name = f"{readable}-{short_hash(f'{dns.namespace}/{dns.name}')[:6]}"
        self.part = Part(dns, "challenges", name=self.name, namespace=settings.namespace)
        self._labels = contract.selector(contract.CHALLENGE_SERVER, self.name)
        self._release = Release.rolling(self.part, settings.timeout)
        service = add_service(self.part, ServiceSettings(ports=_PORTS), self._labels)
        self._nameserver = f"{self.name}.{settings.namespace}.svc.{dns.cluster.domain}:53"
        address = service_address(dns._site, service, None)
        dns._challenges = self._challenges = Challenges(address, settings.name_servers, self._hosts)
        self.part._at_synth(self._render)

    @classmethod
    def of(cls, dns: CoreDns, settings: ServerSettings) -> "ChallengeServer":
        """Returns the one that a CoreDns has, which is made with `settings` if it has none yet."""
        return dns._site.coordinator.shared((dns, "challenges"), lambda: cls(dns, settings))

    @property
    def solver(self) -> Object:
        """What cert-manager needs to send it a challenge."""
        updates = {
            "nameserver": self._nameserver,
            "tsigKeyName": start.KEY_NAME,
            "tsigAlgorithm": "HMACSHA256",
            "tsigSecretSecretRef": {"name": self.name, "key": start.KEY_FIELD},
        }
        return {"cnameStrategy": "Follow", "rfc2136": updates}

    @property
    def declared(self) -> DeclaredChallenges:
        return {
            "dns": f"{self._dns.namespace}/{self._dns.name}",
            "namespace": self.settings.namespace,
            "name": self.name,
            "zones": {zone.origin: dict(zone.names) for zone in self._challenges.zones},
        }

    def _hosts(self) -> dict[str, str]:
        return {host: place for client in self.clients for host, place in client().items()}

    def _render(self) -> None:
        name, namespace, labels, zones = self.name, self.settings.namespace, self._labels, self._challenges.zones
        settings: start.Settings = {
            "secret": f"/api/v1/namespaces/{namespace}/secrets/{name}",
            "nameserver": self._nameserver,
            "zones": {
                zone.origin: {"name_servers": list(zone.name_servers), "names": dict(zone.names)} for zone in zones
            },
        }
        files = [
            Lines(contract.KNOT_CONFIG, tuple(config_lines({zone.origin: zone.names.values() for zone in zones}))),
            Lines(contract.KNOT_SETTINGS, tuple(json.dumps(settings, indent=1).split("\n"))),
        ]
        config_map, config = deployment.mounted_files(name, labels, files)
        arguments = [f"{CONFIG_FOLDER}/{contract.KNOT_SETTINGS}", RUN_FOLDER]
        starter, program, source = running("start", f"{name}-program", labels, self.settings.python, arguments)
        spec = deployment.with_pod_spec(self._pod(starter, [config, program]), self.settings.pod_spec)
        own_key = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": [name], "verbs": ["patch"]}
        under_way = {"apiGroups": ["acme.cert-manager.io"], "resources": ["challenges"], "verbs": ["list"]}
        objects = [
            config_map,
            deployment.single_pod(name, labels, spec, {}),
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}},
            access.account(name, labels),
            *access.granted(name, namespace, labels, [own_key]),
            *access.granted(name, namespace, labels, [under_way], everywhere=True),
        ]
        self._release.set_values(Values.for_objects(objects).with_program(source))

    def _pod(self, starter: Object, volumes: list[Object]) -> Object:
        mounts = [{"name": "config", "mountPath": CONFIG_FOLDER}, {"name": "run", "mountPath": RUN_FOLDER}]
        listening = {"tcpSocket": {"port": start.PORT}}
        resources = Resources(cpu="10m", memory="32Mi")
        main = {
            **deployment.container("knot", self.settings.image, resources, readOnlyRootFilesystem=True),
            "command": ["knotd", "--config", f"{CONFIG_FOLDER}/{contract.KNOT_CONFIG}"],
            "ports": [{"name": port.name, "containerPort": start.PORT, "protocol": port.protocol} for port in _PORTS],
            "volumeMounts": [*mounts, {"name": "run", "mountPath": "/tmp"}],  # it parses its configuration into there
            **deployment.probes(listening, listening),
        }
        address = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
        return {
            **deployment.pod(main),
            "initContainers": [{**starter, "env": [address], "volumeMounts": [*starter["volumeMounts"], *mounts]}],
            "serviceAccountName": self.name,
            "automountServiceAccountToken": True,
            "volumes": [*volumes, {"name": "run", "emptyDir": {"medium": "Memory"}}],
        }
