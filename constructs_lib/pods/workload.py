"""A small Deployment and its Service."""

from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib import contract
from constructs_lib.checks.arguments import MAX_PORT, check_number
from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import SecretRef, ServicePort
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.pods.dns_config import PodDnsConfig
from constructs_lib.pods.process import Process, mounts_and_volumes
from constructs_lib.resources.config_map import ConfigMapGenerator
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.component import Component
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.service import ServiceSettings, add_service
from constructs_lib.synth.service_ref import ServiceRef

_PORT_NAME = "main"


class Workload(Component):
    """A Deployment of one container that runs as a non-root user, and a Service if it has a port.

    `command`, `args` and `env` reach the process exactly as written, so `$(NAME)` is not expanded.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        image: The container's image.
        name: The name of the Deployment and the Service. Default: `id`.
        port: The TCP port that the container listens on. It adds a Service and probes. Default: none.
        health_path: The HTTP path that the probes ask for. Default: the probes only connect to `port`.
        command: Replaces the image's entry point. Default: the image's own.
        args: The arguments of the command. Default: the image's own.
        env: Environment variables, as text or as `SecretRef`s. Default: none.
        env_from: Generators whose keys all become environment variables. Default: none.
        volumes: The `Volume` or `ConfigMapGenerator` to mount at each path. With a Volume that only one node can mount,
            the old pod stops before the new one starts. Default: none.
        dns_config: The pod's DNS policy and settings. Default: the cluster's DNS, also on the node's network.
        replicas: The number of pods. Default: 1.
        resources: The container's requests and limits. Default: 50m of CPU and 64Mi of memory, with no limits.
        user: The user and group id that the container runs as. Default: 65532, or on OpenShift the namespace's.
        pod_spec: PodSpec fields that are merged over ours, such as `nodeSelector`. Its `containers` and `volumes`
            are merged by name, and a container with no name is the main one. Default: none.
        timeout: Seconds to wait until it is ready. After that the deploy fails and is rolled back. Default: 300.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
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
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(Workload, locals()) as arguments:
            pod_spec = deployment.checked_pod_spec(arguments, pod_spec)
            check_number(arguments, "replicas", replicas, 0)
            check_number(arguments, "user", user, 1)
            if user != deployment.NONROOT_USER:
                pod_spec = deployment.keeping_ids(pod_spec, openshift=arguments.cluster.openshift)
            service = _service(arguments, port, health_path)
            self._process = Process.checked(arguments, env, volumes, env_from, command, args)
            _check_replicas(arguments, replicas, self._process)
            self._dns_config, self._host_network = dns_config, pod_spec.get("hostNetwork") is True
            with arguments.catching():
                self._check_dns(arguments.namespace, arguments.cluster.domain)
            main = deployment.container("main", arguments.image(image), resources)
        self._start(arguments)
        main |= self._process.fields | (_serving(port, health_path) if port is not None else {})
        self._spec = {**deployment.pod(main, user), **(dns_config.to_kubernetes() if dns_config else {})}
        self._pod_spec = pod_spec
        if volumes:
            main["volumeMounts"], self._spec["volumes"] = mounts_and_volumes(volumes)
        self._replicas = replicas
        self._labels = contract.selector("workload", self.name)
        self._release = Release.rolling(self, timeout)
        self._service = add_service(self, service, self._labels) if service else None
        self._at_synth(self._render)

    @property
    def service(self) -> ServiceRef:
        """Its Service, for `publish` and `expose`. It needs a `port`."""
        if self._service is None:
            raise ConfigError(f"{self.node.path}: has no Service; give it a port=")
        return self._service

    def _check_dns(self, namespace: str, domain: str) -> list[str]:
        if not isinstance(self._dns_config, PodDnsConfig):
            return []
        return self._dns_config.check(namespace=namespace, cluster_domain=domain, host_network=self._host_network)

    def _render(self) -> None:
        for warning in self._check_dns(self.namespace, self.cluster.domain):  # its servers' zones are final now
            self._warn(warning)
        rendered = deployment.deployment(
            self.name,
            self._labels,
            deployment.with_pod_spec(self._spec, self._pod_spec),
            replicas=self._replicas,
            annotations=self._process.restart_annotations(self._release),
            strategy=deployment.STOP_FIRST if self._process.single_node_volumes else deployment.START_FIRST,
        )
        self._release.set_objects([rendered])


def _check_replicas(arguments: Arguments, replicas: int, process: Process) -> None:
    if isinstance(replicas, int) and replicas > 1:
        for volume in process.single_node_volumes:
            arguments.add(
                f"replicas is {replicas}, but {volume.node.path} is {volume.access_mode}; "
                "use one replica, or a ReadWriteMany volume"
            )


def _service(arguments: Arguments, port: int | None, health_path: str | None) -> ServiceSettings | None:
    if health_path is not None and (port is None or not (is_token(health_path) or str(health_path).startswith("/"))):
        arguments.add(f"health_path is {shown(health_path)}; it must start with '/', and needs a port=")
    if port is None:
        return None
    if not is_token(port) and not (type(port) is int and 1 <= port <= MAX_PORT):
        check_number(arguments, "port", port, 1, MAX_PORT)
        return None
    return ServiceSettings(ports=[ServicePort(port, "TCP", _PORT_NAME)]).checked(arguments)


def _serving(port: int, health_path: str | None) -> Object:
    target = {"port": _PORT_NAME}
    probe = {"httpGet": {**target, "path": health_path}} if health_path else {"tcpSocket": target}
    return {
        "ports": [{"name": _PORT_NAME, "containerPort": port}],
        "lifecycle": {"preStop": {"sleep": {"seconds": deployment.DRAIN_SECONDS}}},
        **deployment.probes(probe, probe),
    }
