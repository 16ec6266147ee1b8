"""CoreDNS as an authoritative server, a caching forwarder, the cluster's DNS, or any mix of them."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import dns.name
from constructs import Construct

from constructs_lib.checks.arguments import check_number, release_name
from constructs_lib.contract import COREDNS_FOLDER, Restart, Role
from constructs_lib.dns.corefile import rules
from constructs_lib.dns.corefile.reader import Corefile
from constructs_lib.dns.server import arguments as checked
from constructs_lib.dns.server import config, objects, official_chart
from constructs_lib.dns.server.answers import Answers
from constructs_lib.dns.server.official_chart import OfficialChart
from constructs_lib.dns.server.resources import ServerResources
from constructs_lib.dns.server.served_zones import ServedZones, lost_answers
from constructs_lib.dns.zones.dnssec import DnssecKey
from constructs_lib.dns.zones.published import PublishedRecords
from constructs_lib.dns.zones.zone import Zone
from constructs_lib.kube.chart import Chart, check_chart
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image, as_image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import SecretRef, ServicePort, ServiceRef
from constructs_lib.pods import deployment, process
from constructs_lib.pods.rolling import RollingUpdate
from constructs_lib.resources.config_map import ConfigMapGenerator
from constructs_lib.resources.secret import order_after_secrets
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.adoption import Adoption
from constructs_lib.synth.component import Arguments, Dependency
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, ReleasedComponent
from constructs_lib.synth.service import ServedComponent, ServiceSettings, ServiceType
from constructs_lib.synth.values import Values

_PORTS = (ServicePort(53, "UDP", objects.UDP_PORT_NAME), ServicePort(53, "TCP", objects.TCP_PORT_NAME))
_OFFICIAL_IMAGES = ("docker.io/coredns/coredns", "registry.k8s.io/coredns/coredns")


class CoreDns(ServedComponent):
    """Serves `zones` on port 53, over UDP and TCP. They are read at synth, so records can still be added.

    Other names go to `forward`, and are cached for up to `cache_seconds`; with no `forward` they are refused. An
    upstream is an IP address with an optional port, another CoreDns, or "/etc/resolv.conf" for the node's resolvers.
    `stub_domains` gives domains upstreams of their own. `cluster_dns` answers for the cluster's Services and pods.
    `hosts` gives names addresses, and `rewrites` answers one name, or `*.domain`, as another.

    `dnssec_keys` sign their zones. `secondaries` are notified of changes and may transfer every zone, as may the
    networks in `transfer_clients`. `max_unavailable` is the disruption budget, and None leaves that out.

    The escape hatches: `plugins` has lines of a Corefile by zone, with "*" for every zone; `corefile` has whole server
    blocks; `env` and `volumes` are as for a Workload; `pod_spec` has PodSpec fields that are merged over ours.

    With `chart`, such as `CoreDns.OFFICIAL_CHART`, that makes the objects, and `values` are merged over ours.
    With `adopt`, it takes over the release or the Service of its name, if synth finds that this loses nothing.
    """

    OFFICIAL_CHART: ClassVar[Chart] = official_chart.CHART
    _zone_folder: str | None = None
    """Where a DnsZoneManager's pods have its volume."""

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
        service_annotations: Mapping[str, str] | None = None,
        pod_spec: Mapping[str, Any] | None = None,
        chart: Chart | None = None,
        values: Mapping[str, Any] | None = None,
        adopt: bool = False,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        self._service = ServiceSettings(
            ports=official_chart.PORTS if chart else _PORTS,
            name=service_name,
            type=service_type,
            cluster_ip=cluster_ip,
            annotations=service_annotations or {},
            keeps_client_address=bool(secondaries) and service_type == "LoadBalancer",
        )
        with Arguments(scope, id, name=name, namespace=namespace, depends_on=depends_on) as arguments:
            cluster = arguments.site.cluster
            self._service.check(arguments)
            self._service.check_node_port(arguments, cluster, "node_port", node_port)
            self._check_more(arguments)
            self.zones = arguments.members("zones", zones)
            origins = checked.origins(arguments, self.zones)
            self._answers = Answers(
                origins=origins,
                upstreams=checked.upstreams(arguments, forward, stub_domains, origins),
                cache_seconds=cache_seconds,
                cluster_domain=cluster.domain if cluster_dns else None,
                hosts=checked.hosts(arguments, hosts),
                rewrites=checked.rewrites(arguments, rewrites),
                plugins=checked.plugins(arguments, plugins),
                keys=checked.keys(arguments, dnssec_keys, origins),
                secondaries=checked.secondaries(arguments, secondaries),
                transfer_clients=checked.networks(arguments, transfer_clients),
                metrics=metrics,
                zone_folder=self._zone_folder,
            )
            if not any((zones, forward, stub_domains, cluster_dns, hosts, plugins, corefile, self._zone_folder)):
                arguments.add("has nothing to answer; give it zones=, forward= or both")
            checked.check_together(arguments, self._answers, service_type)
            for argument, value, kind in (
                ("resources", resources, Resources),
                ("rolling_update", rolling_update, RollingUpdate),
                ("metrics", metrics, bool),
                ("cluster_dns", cluster_dns, bool),
                ("adopt", adopt, bool),
            ):
                arguments.typed(argument, value, kind)
            arguments.typed("corefile", corefile, Corefile, optional=True)
            check_number(arguments, "cache_seconds", cache_seconds, 0)
            check_number(arguments, "replicas", replicas, 1)
            check_number(arguments, "timeout", timeout, 1)
            if max_unavailable is not None:
                check_number(arguments, "max_unavailable", max_unavailable, 0)
            self._env, self._volumes = arguments.keyed("env", env), arguments.keyed("volumes", volumes)
            if process.check_volumes(arguments, self._volumes, 1):
                arguments.add("volumes has a claim for one node, but a rollout runs two pods; use ReadWriteMany")
            pod_spec = deployment.checked_pod_spec(arguments, pod_spec)
            variables = process.process_fields(arguments, (), (), self._env).get("env", [])
            running = cluster.image(image)
            if chart is not None:
                check_chart(arguments, chart)
            elif values is not None:
                arguments.add("values are for a chart; pass chart=CoreDns.OFFICIAL_CHART, or use pod_spec=")
            port = config.STANDARD_PORT if chart or corefile or self._zone_folder else config.DNS_PORT
            self._corefile = corefile if isinstance(corefile, Corefile) else None
            with arguments.catching():
                mounted = {**self._volumes, **({self._zone_folder: None} if self._zone_folder else {})}
                self._blocks = checked.server_blocks(arguments, self._answers, port, self._corefile, self._env, mounted)
                arguments.add(*dict.fromkeys(rules.fatal(self._blocks, cluster_ip)))
                is_official = as_image(image).full_name in _OFFICIAL_IMAGES
                unknown = dict.fromkeys(rules.unknown(self._blocks))
                arguments.add(*(unknown if is_official else ()))
                reads_cluster = any(block.of("kubernetes") for block in self._blocks)
            if not arguments.found:
                arguments.warnings.extend(rolling_update.warnings(replicas))
                self._pods = objects.Pods(
                    name=arguments.name,
                    namespace=namespace,
                    image=running,
                    companion_image=cluster.image(deployment.PYTHON_IMAGE) if secondaries and zones else None,
                    port=port,
                    resources=resources,
                    replicas=replicas,
                    rolling_update=rolling_update,
                    max_unavailable=max_unavailable,
                    metrics=metrics,
                    reads_cluster=reads_cluster,
                    env=variables,
                    pod_spec=pod_spec,
                )
                self._official = chart and OfficialChart(
                    pods=self._pods,
                    service=self._service,
                    node_port=node_port,
                    values=arguments.keyed("values", values),
                    adopts=adopt,
                )
                if self._official:
                    self._official.check(arguments, arguments.warnings, self._blocks)
        arguments.depends_on.extend(self._volumes.values())
        super().__init__(arguments)
        self._adopt, self._node_port = adopt, node_port
        self._add_rolling_release(timeout, chart)
        self.service = self._add_own_service()
        self.published = PublishedRecords(self.zones)
        """What ingress controllers add to its zones."""
        self.cluster_ip = cluster_ip
        self.address = self._service_address(self.service, cluster_ip)
        """A token for its cluster IP, in any stack of the same cluster."""
        self._drain = _Drain(self, timeout) if chart and self.cluster.wait else None
        if self._drain:
            self.resource = self._drain.resource
        self._site.coordinator.at_synth(self, self._render)

    def has_wildcard_under(self, domain: str) -> bool:
        return any(
            zone.final().has(dns.name.Name((b"*", *domain.rstrip(".").encode().split(b"."), b"")))
            for zone in self.zones
            if domain != "."
        )

    def _check_more(self, arguments: Arguments) -> None:
        """For a subclass's own arguments."""

    def _add_own_service(self) -> ServiceRef:
        if not self._official:
            return self._add_service(self._service, self._pods.labels, self._node_port)
        name = self._service.name or self._official.full_name
        self._claim_service(name, self._service, self._node_port)
        return ServiceRef(name, self.namespace, self._service.ports, resource=self._release)

    def _mounts(self) -> objects.Mounts:
        return objects.Mounts(*process.mounts_and_volumes(self._volumes))

    def _render(self) -> None:
        served = ServedZones(self.published, self._answers, ServerResources(self, self._release), self._warn)
        mounts = self._mounts()
        mounts.add_shards(served.shards)
        mounts.add_keys(served.key_secrets, signs_ahead=self._answers.signs_ahead)
        secrets = [value for value in self._env.values() if isinstance(value, SecretRef)]
        versions: dict[str, str] = {
            Restart.SECRETS: order_after_secrets(self._site, self._release, self.namespace, secrets),
            Restart.CONFIG: process.config_versions(self._volumes.values()),
        }
        servers = self._answers.servers(served.fingerprints)
        head = self._answers.head(servers)
        own = self._corefile.render().split("\n")[:-1] if self._corefile else []
        content: list[deployment.Object] = []
        if self._official:
            files = [*served.files, *([Lines(official_chart.OWN_COREFILE, tuple(own))] if own else ())]
            head += [f"import {COREDNS_FOLDER}/{official_chart.OWN_COREFILE}"] if own else []
            values = Values.for_chart(self._official.render(servers, head, files, mounts, versions), outlined=True)
            if self._drain:
                self._drain.hold(self._pods.drain_hook(), values)
        else:
            lines = (*head, *config.corefile_lines(servers, self._pods.port), *own)
            files = [Lines("Corefile", lines), *served.files]
            content = self._pods.render(files, mounts, versions, drain=self.cluster.wait)
            values = Values.for_objects(content, apart=served.changing)
        if self._adopt and Adoption.is_possible():
            self._take_over(content, values)
        else:
            self._set_objects(content, values)
        config_map = self._official.full_name if self._official else self.name
        names = {"namespace": self.namespace, "name": self.name, "service": self.service.name, "config_map": config_map}
        self._site.declared.setdefault("dns", []).append({**names, "zones": served.declared})

    def _take_over(self, content: Sequence[Mapping[str, Any]], values: Values) -> None:
        adoption = self._adopt_release(content, values)
        if not self._official:
            adoption.of_service(self.resource, self._service.to_kubernetes(self.service.name, self._node_port))
        adoption.problems.add(*lost_answers(adoption.found | adoption.behind, self._blocks))
        adoption.finish()


class _Drain(ReleasedComponent):
    """The hook that holds a deploy open while the old pods drain, which the official chart has no place for."""

    def __init__(self, server: CoreDns, timeout: int) -> None:
        super().__init__(Arguments.for_part(server, "drain", name=server.name, namespace=server.namespace))
        self._add_rolling_release(timeout, name=release_name("drain", server.name), role=Role.DRAIN)
        self._site.coordinator.order(self._release, after=server.resource)

    def hold(self, hook: deployment.Object, values: Values) -> None:
        """It is upgraded, and so runs, whenever `values` change."""
        hook["metadata"]["annotations"][Restart.CONFIG] = Lines("values", (values.text,)).fingerprint
        self._set_objects([hook])
