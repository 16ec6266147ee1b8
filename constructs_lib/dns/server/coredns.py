"""CoreDNS as an authoritative server, a caching forwarder, the cluster's DNS, or any mix of them."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import dns.name
from constructs import Construct

from constructs_lib.checks.errors import Problems, checks_types
from constructs_lib.dns.corefile.reader import Corefile
from constructs_lib.dns.server import arguments as checked
from constructs_lib.dns.server import config, objects, official_chart
from constructs_lib.dns.server import transfer_keys as tsig
from constructs_lib.dns.server.answers import Answers
from constructs_lib.dns.server.challenges import Challenges
from constructs_lib.dns.server.renderers import ChartRenderer, ObjectsRenderer
from constructs_lib.dns.server.resources import ServerResources
from constructs_lib.dns.server.served_zones import ServedZones, lost_answers
from constructs_lib.dns.server.whole_config import checked_config
from constructs_lib.dns.zones.dnssec import DnssecKey
from constructs_lib.dns.zones.published import PublishedRecords
from constructs_lib.dns.zones.view import View
from constructs_lib.dns.zones.zone import Zone
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.followed import Followed
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import SecretRef, ServicePort
from constructs_lib.pods import deployment
from constructs_lib.pods.process import Process, mounts_and_volumes
from constructs_lib.pods.rolling import RollingUpdate
from constructs_lib.resources.config_map import ConfigMapGenerator
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.adoption import Adoption
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.component import Component
from constructs_lib.synth.load_balancer import LoadBalancer
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.service import ServiceSettings, ServiceType, service_address

_PORTS = (ServicePort(53, "UDP", objects.UDP_PORT_NAME), ServicePort(53, "TCP", objects.TCP_PORT_NAME))


class SharedVolume(Protocol):
    """A claim with zone files that others write, which a DnsZoneManager's pods mount."""

    @property
    def claim_name(self) -> str: ...

    def checked_folder(self, arguments: Arguments) -> str:
        """Checks its settings, and returns where it is mounted."""


class CoreDns(Component):
    """A CoreDNS server on port 53, over UDP and TCP. It can serve zones, forward, answer for the cluster, or mix these.

    `.service` is its Service, and `.address` that Service's cluster IP, which is a token unless `cluster_ip` fixes it.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        name: The name of its release and objects. Default: `id`.
        zones: The zones to serve. They are read at synth, so records can still be added afterwards. Default: none.
        forward: The upstreams for all other names. Each is an IP address with an optional port, another CoreDns, or
            "/etc/resolv.conf" for the node's resolvers. Default: none, so other names are refused.
        stub_domains: The upstreams of particular domains. Default: none.
        cache_seconds: The longest time for which a forwarded answer is cached. 0 turns the cache off. Default: 30.
        cluster_dns: Whether it answers for the cluster's Services and pods. Default: False.
        hosts: The address, or addresses, of single names. Default: none.
        rewrites: Answers one name as another, or every name under `*.domain` as the same name under another. Default:
            none.
        dnssec_keys: Keys that sign its zones. Default: none.
        secondaries: The addresses of servers that are notified of changes and may transfer every zone. Default: none.
        transfer_clients: More addresses or networks that may transfer the zones. Default: none.
        transfer_keys: The base64 secret of each TSIG key, by the key's name. A transfer must then be signed with one of
            them. Default: none, so only its address is checked.
        plugins: Extra Corefile lines for the server block of each zone, with "*" for every block. Default: none.
        corefile: Whole server blocks of your own. Default: none.
        env: Environment variables, as text or as `SecretRef`s. Default: none.
        volumes: The `Volume` or `ConfigMapGenerator` to mount at each path. Default: none.
        replicas: The number of pods. Default: 2.
        rolling_update: How pods are replaced. Default: all the new pods start before an old one stops.
        max_unavailable: How many pods a node drain may stop at once. None leaves out the disruption budget. Default: 1.
        resources: Each pod's requests and limits. Default: 50m of CPU and 128Mi of memory, with no limits.
        image: The CoreDNS image. Default: "docker.io/coredns/coredns:1.14.7".
        metrics: Whether it serves Prometheus metrics, on port 9153. Default: True.
        service_name: The Service's name. Default: `name`, or the name that the chart gives it.
        service_type: "ClusterIP", "NodePort" or "LoadBalancer". Default: "ClusterIP".
        cluster_ip: A fixed cluster IP for the Service. Default: Kubernetes picks one.
        node_port: A fixed node port, for UDP and TCP. Default: Kubernetes picks one.
        load_balancer_class: The `loadBalancerClass` of a LoadBalancer Service. Changing it replaces the load balancer.
            Default: the Service keeps the class that the cluster gives it, if any.
        service_annotations: The Service's annotations. Default: none.
        pod_spec: PodSpec fields that are merged over ours, such as `nodeSelector`. Its `containers` and `volumes`
            are merged by name, and a container with no name is the main one. Default: none.
        chart: Deploys through the official chart, such as `CoreDns.OFFICIAL_CHART`. Default: Gatehouse's own objects.
        values: Values of that chart, which are merged over ours. Default: none.
        adopt: Takes over the existing release or Service of this name, if synth finds that nothing would be lost.
            Default: False.
        timeout: Seconds to wait until it is ready. After that the deploy fails and is rolled back. Default: 300.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
    """

    OFFICIAL_CHART: ClassVar[Chart] = official_chart.CHART
    _shared: SharedVolume | None = None
    _challenges: Challenges | None = None
    _served = View(())
    """Its zones with every record, once it has been rendered."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        name: str | None = None,
        zones: Sequence[Zone] = (),
        forward: Sequence["str | CoreDns"] = (),
        stub_domains: Mapping[str, Sequence["str | CoreDns"]] | None = None,
        cache_seconds: int = 30,
        cluster_dns: bool = False,
        hosts: Mapping[str, str | Sequence[str]] | None = None,
        rewrites: Mapping[str, str] | None = None,
        dnssec_keys: Sequence[DnssecKey] = (),
        secondaries: Sequence[str] = (),
        transfer_clients: Sequence[str] = (),
        transfer_keys: Mapping[str, SecretRef] | None = None,
        plugins: Mapping[str, Sequence[str]] | None = None,
        corefile: Corefile | None = None,
        env: Mapping[str, str | SecretRef] | None = None,
        volumes: Mapping[str, Volume | ConfigMapGenerator] | None = None,
        replicas: int = 2,
        rolling_update: RollingUpdate = RollingUpdate(),
        max_unavailable: int | None = 1,
        resources: Resources = Resources(memory="128Mi"),
        image: str | Image = config.DEFAULT_IMAGE,
        metrics: bool = True,
        service_name: str | None = None,
        service_type: ServiceType = "ClusterIP",
        cluster_ip: str | None = None,
        node_port: int | None = None,
        load_balancer_class: str | None = None,
        service_annotations: Mapping[str, str] | None = None,
        pod_spec: Mapping[str, Any] | None = None,
        chart: Chart | None = None,
        values: Mapping[str, Any] | None = None,
        adopt: bool = False,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(CoreDns, locals()) as arguments:
            service = ServiceSettings(
                ports=official_chart.PORTS if chart else _PORTS,
                name=service_name,
                type=service_type,
                cluster_ip=cluster_ip,
                node_port=node_port,
                annotations=service_annotations or {},
                load_balancer_class=load_balancer_class,
                keeps_client_address=True if secondaries and service_type == "LoadBalancer" else None,
            ).checked(arguments)
            self.zones = arguments.members("zones", zones)
            origins = checked.origins(arguments, self.zones)
            answers = Answers(
                origins=origins,
                upstreams=checked.upstreams(arguments, forward, stub_domains, origins),
                cache_seconds=cache_seconds,
                cluster_domain=arguments.cluster.domain if cluster_dns else None,
                hosts=checked.hosts(arguments, hosts),
                rewrites=checked.rewrites(arguments, rewrites),
                plugins=checked.plugins(arguments, plugins),
                keys=checked.keys(arguments, dnssec_keys, origins),
                secondaries=checked.secondaries(arguments, secondaries),
                transfer_clients=checked.networks(arguments, transfer_clients),
                transfer_keys=checked.transfer_keys(arguments, transfer_keys, namespace),
                metrics=metrics,
                zone_folder=self._shared.checked_folder(arguments) if self._shared else None,
            )
            variables = {**arguments.keyed("env", env), **tsig.variables(answers.transfer_keys)}
            self._process = Process.checked(arguments, variables, volumes)
            self._config = checked_config(
                arguments, answers, corefile, self._process, service, chart, image, (pod_spec, values)
            )
            pods = objects.Pods(
                name=arguments.name,
                namespace=namespace,
                image=arguments.image(image),
                companion_image=arguments.image(deployment.PYTHON_IMAGE) if secondaries and zones else None,
                port=self._config.port,
                resources=resources,
                replicas=replicas,
                rolling_update=rolling_update,
                max_unavailable=max_unavailable,
                metrics=metrics,
                reads_cluster=self._config.reads_cluster,
                env=self._process.fields.get("env", []),
                pod_spec=deployment.checked_pod_spec(arguments, pod_spec),
            )
            pods.check(arguments, arguments.warnings)
            official = official_chart.checked(arguments, chart, values, pods, service, self._config.blocks, adopt=adopt)
        self._start(arguments)
        self._site.plan_checks.add_server("CoreDns", f"{namespace}/{self.name}")
        release = self._release = Release.rolling(self, timeout, chart)
        self._renderer = (
            ChartRenderer(release, official, timeout) if official else ObjectsRenderer(release, pods, service)
        )
        self.service = self._renderer.service
        servers = self._site.coordinator.shared(PublishedRecords, list[PublishedRecords])
        self.published = PublishedRecords(self.zones, servers, self._can_follow)
        """The records that ingress controllers add to its zones."""
        self.cluster_ip = cluster_ip
        self.address = service_address(self._site, self.service, cluster_ip)
        """A token for its cluster IP, which works in any stack of the same cluster."""
        self._at_synth(lambda: self._render(adopt=adopt))

    @checks_types
    def has_wildcard_under(self, domain: str) -> bool:
        """True if one of its zones has a wildcard record directly under a domain.

        Args:
            domain: A domain such as "example.com".
        """
        labels = domain.rstrip(".").encode().split(b".")
        return all(labels) and any(zone.final().has(dns.name.Name((b"*", *labels, b""))) for zone in self.zones)

    def _can_follow(self, source: Followed) -> bool:
        return isinstance(source, LoadBalancer) and source.home.cluster.identity == self.cluster.identity

    def _render(self, *, adopt: bool) -> None:
        answers = self._config.answers
        with Problems() as problems:
            problems.add(*tsig.file_problems(self._site, self.namespace, answers.transfer_keys))
        zones = ServedZones(self.published, self._config, ServerResources(self._release), self._warn, self._challenges)
        self._served = zones.view
        mounts = objects.Mounts(*mounts_and_volumes(self._process.volumes))
        if self._shared and answers.zone_folder:
            mounts.add(
                "zone-configs", answers.zone_folder, {"persistentVolumeClaim": {"claimName": self._shared.claim_name}}
            )
        mounts.add_shards(zones.shards)
        mounts.add_keys(zones.key_secrets, signs_ahead=answers.signs_ahead)
        values = self._renderer.render(self._config, zones, mounts, self._process.restart_annotations(self._release))
        if adopt and Adoption.is_possible(self._site):
            adoption = self._renderer.adopt(values)
            adoption.problems.add(*lost_answers(adoption.found | adoption.behind, self._config.blocks))
            adoption.finish()
        else:
            self._release.set_values(values)
        self._site.declared.setdefault("dns", []).append(
            {
                "namespace": self.namespace,
                "name": self.name,
                "service": self.service.name,
                "config_map": self._renderer.config_map,
                "zones": zones.declared,
                "transfer_keys": tsig.declared(answers.transfer_keys),
            }
        )
