"""A small Deployment and its Service."""

from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib import contract
from constructs_lib.checks.arguments import MAX_PORT, check_number
from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import Restart
from constructs_lib.kube.image import Image
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import SecretRef, ServicePort, ServiceRef
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.pods.dns_config import PodDnsConfig
from constructs_lib.pods.process import (
    check_env_from,
    check_volumes,
    config_versions,
    mounts_and_volumes,
    process_fields,
)
from constructs_lib.resources.config_map import ConfigMapGenerator
from constructs_lib.resources.secret import order_after_secrets
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.component import Arguments, Dependency
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS
from constructs_lib.synth.service import ServedComponent, ServiceSettings

_PORT_NAME = "main"


class Workload(ServedComponent):
    """One container, run as the non-root `user`.

    With `port` it has a Service and probes: HTTP on `health_path` if that is given, else a TCP connect.
    `command`, `args` and `env` reach the process exactly: `$(NAME)` is not expanded.
    `volumes` maps mount paths to Volumes and ConfigMapGenerators. With a Volume that only one node can mount, the old
    pod stops before the new one starts. Each key of a generator in `env_from` becomes a variable.
    `pod_spec` is the escape hatch: PodSpec fields that are merged over ours.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        image: str | Image,
        name: str | None = None,
        port: int | None = None,
        health_path: str | None = None,
        command: Sequence[str] = (),
        args: Sequence[str] = (),
        env: Mapping[str, str | SecretRef] | None = None,
        env_from: Sequence[ConfigMapGenerator] = (),
        volumes: Mapping[str, Volume | ConfigMapGenerator] | None = None,
        dns_config: PodDnsConfig | None = None,
        replicas: int = 1,
        resources: Resources = Resources(),
        user: int = deployment.NONROOT_USER,
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        with Arguments(scope, id, name=name, namespace=namespace, depends_on=depends_on) as arguments:
            env, volumes = arguments.keyed("env", env), arguments.keyed("volumes", volumes)
            pod_spec = deployment.checked_pod_spec(arguments, pod_spec)
            arguments.typed("resources", resources, Resources)
            check_number(arguments, "replicas", replicas, 0)
            check_number(arguments, "user", user, 1)
            check_number(arguments, "timeout", timeout, 1)
            service = _service(arguments, port, health_path)
            process = process_fields(arguments, command, args, env)
            env_from = arguments.members("env_from", env_from)
            check_env_from(arguments, env_from)
            self._stop_first = check_volumes(arguments, volumes, replicas)
            self._dns_config, self._host_network = dns_config, pod_spec.get("hostNetwork") is True
            arguments.typed("dns_config", dns_config, PodDnsConfig, optional=True)
            if isinstance(dns_config, PodDnsConfig):
                with arguments.catching():
                    self._check_dns(arguments.namespace, arguments.site.cluster.domain)
            running = arguments.site.cluster.image(image)
        arguments.depends_on.extend([*volumes.values(), *env_from])
        super().__init__(arguments)

        main = {**deployment.container("main", running, resources), **process}
        if port is not None:
            main.update(_serving(port, health_path))
        self._spec = merged(
            {**deployment.pod(main, user), **(dns_config.to_kubernetes() if dns_config else {})}, pod_spec
        )
        if volumes:
            main["volumeMounts"], self._spec["volumes"] = mounts_and_volumes(volumes)
        if env_from:
            main["envFrom"] = [{"configMapRef": {"name": generator.name}} for generator in env_from]
        self._contents = config_versions([*volumes.values(), *env_from])
        self._replicas = replicas
        self._secrets = [value for value in env.values() if isinstance(value, SecretRef)]
        self._labels = contract.selector("workload", self.name)
        self._add_rolling_release(timeout)
        self._service = self._add_service(service, self._labels) if service else None
        self._site.coordinator.at_synth(self, self._render)

    @property
    def service(self) -> ServiceRef:
        if self._service is None:
            raise ConfigError(f"{self.node.path}: has no Service; give it a port=")
        return self._service

    def _check_dns(self, namespace: str, domain: str) -> list[str]:
        if self._dns_config is None:
            return []
        return self._dns_config.check(namespace=namespace, cluster_domain=domain, host_network=self._host_network)

    def _render(self) -> None:
        for warning in self._check_dns(self.namespace, self.cluster.domain):  # its servers' zones are final now
            self._warn(warning)
        # A process reads its environment once, so a rotation must restart it.
        versions: dict[str, str] = {
            Restart.SECRETS: order_after_secrets(self._site, self._release, self.namespace, self._secrets),
            Restart.CONFIG: self._contents,
        }
        rendered = deployment.deployment(
            self.name,
            self._labels,
            self._spec,
            replicas=self._replicas,
            annotations=versions,
            strategy=deployment.STOP_FIRST if self._stop_first else deployment.START_FIRST,
        )
        self._set_objects([rendered])


def _service(arguments: Arguments, port: int | None, health_path: str | None) -> ServiceSettings | None:
    if health_path is not None and (port is None or not (is_token(health_path) or str(health_path).startswith("/"))):
        arguments.add(f"health_path is {shown(health_path)}; it must start with '/', and needs a port=")
    if port is None:
        return None
    before = len(arguments.found)
    check_number(arguments, "port", port, 1, MAX_PORT)
    if len(arguments.found) > before:
        return None
    settings = ServiceSettings(ports=[ServicePort(port, "TCP", _PORT_NAME)])
    settings.check(arguments)
    return settings


def _serving(port: int, health_path: str | None) -> Object:
    target = {"port": _PORT_NAME}
    probe = {"httpGet": {**target, "path": health_path}} if health_path else {"tcpSocket": target}
    return {
        "ports": [{"name": _PORT_NAME, "containerPort": port}],
        "lifecycle": {"preStop": {"sleep": {"seconds": deployment.DRAIN_SECONDS}}},
        **deployment.probes(probe, probe),
    }
