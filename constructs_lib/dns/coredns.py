"""CoreDNS as an authoritative server, a caching forwarder, or both."""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from typing import Any

import dns.name
from cdktf import Fn
from constructs import Construct

from constructs_lib.core.checks import MAX_PORT, check_number, is_ip_address
from constructs_lib.core.component import Arguments, Dependency
from constructs_lib.core.errors import ConfigError, Problems, shown
from constructs_lib.core.exact import Lines
from constructs_lib.core.image import Image
from constructs_lib.core.quantity import Resources
from constructs_lib.core.refs import ServicePort
from constructs_lib.core.release import DEFAULT_TIMEOUT_SECONDS
from constructs_lib.core.service import ServedComponent, ServiceSettings, ServiceType
from constructs_lib.core.tokens import is_token
from constructs_lib.dns import config, objects
from constructs_lib.dns.config import ZoneText
from constructs_lib.dns.published import PublishedRecords
from constructs_lib.dns.record import Record
from constructs_lib.dns.zone import Zone
from constructs_lib.pods import deployment

MAX_UPSTREAMS = 15  # `max` in the forward plugin
NODE_RESOLVERS = "/etc/resolv.conf"

# Terraform checks what it fills in, as one bad line would cut off the rest of a zone. No braces or backslashes:
# CDKTF does not escape those.
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = "^" + "[.]".join([_OCTET] * 4) + "$"
_HOST = "^[-_a-zA-Z0-9]+(?:[.][-_a-zA-Z0-9]+)*$"
_UPSTREAM = "^[][0-9a-fA-F:.]+$"


class CoreDns(ServedComponent):
    """Serves `zones` on port 53, over UDP and TCP. They are read at synth, so records can still be added.

    Other names go to `forward`, and are cached for up to `cache_seconds`; with no `forward` they are refused. An
    upstream is an IP address with an optional port, another CoreDns, or "/etc/resolv.conf" for the node's resolvers.
    `max_unavailable` is the disruption budget, and None leaves that out. `pod_spec` is the escape hatch: PodSpec
    fields that are merged over ours.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        name: str | None = None,
        zones: Sequence[Zone] = (),
        forward: Sequence["str | CoreDns"] = (),
        cache_seconds: int = 30,
        replicas: int = 2,
        max_unavailable: int | None = 1,
        resources: Resources = Resources(memory="128Mi"),
        image: str | Image = config.DEFAULT_IMAGE,
        metrics: bool = True,
        service_type: ServiceType = "ClusterIP",
        cluster_ip: str | None = None,
        node_port: int | None = None,
        service_annotations: Mapping[str, str] | None = None,
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        service = ServiceSettings(
            ports=[ServicePort(53, "UDP", objects.UDP_PORT_NAME), ServicePort(53, "TCP", objects.TCP_PORT_NAME)],
            type=service_type,
            cluster_ip=cluster_ip,
            annotations=service_annotations or {},
        )
        with Arguments(scope, id, name=name, namespace=namespace, depends_on=depends_on) as arguments:
            service.check(arguments)
            service.check_node_port(arguments, arguments.site.cluster, "node_port", node_port)
            self.zones = arguments.members("zones", zones)
            self._upstreams = _upstreams(arguments, forward, cluster_ip)
            _check_zones(arguments, self.zones, forwards=bool(forward))
            if not zones and not forward:
                arguments.add("has nothing to answer; give it zones=, forward= or both")
            if forward and service_type == "LoadBalancer":
                arguments.warnings.append(
                    "forwards for anyone who reaches its load balancer; unless that is private, it is an open resolver"
                )
            arguments.typed("resources", resources, Resources)
            arguments.typed("metrics", metrics, bool)
            check_number(arguments, "cache_seconds", cache_seconds, 0)
            check_number(arguments, "replicas", replicas, 1)
            check_number(arguments, "timeout", timeout, 1)
            if max_unavailable is not None:
                check_number(arguments, "max_unavailable", max_unavailable, 0)
            pod_spec = deployment.checked_pod_spec(arguments, pod_spec)
            self._pods = objects.Pods(
                name=arguments.name,
                image=arguments.site.cluster.image(image),
                resources=resources,
                replicas=replicas,
                max_unavailable=max_unavailable,
                metrics=metrics,
                pod_spec=pod_spec,
            )
        super().__init__(arguments)
        self._cache_seconds = cache_seconds
        self._add_rolling_release(timeout)
        self.service = self._add_service(service, self._pods.labels, node_port)
        self.published = PublishedRecords(self.zones)
        """What ingress controllers add to its zones."""
        self.cluster_ip = cluster_ip
        self.address = self._service_address(self.service, cluster_ip)
        """A token for its cluster IP, in any stack of the same cluster."""
        self._site.coordinator.at_synth(self, self._render)

    def has_wildcard_under(self, domain: str) -> bool:
        return any(
            zone.has(dns.name.Name((b"*", *domain.rstrip(".").encode().split(b"."), b"")))
            for zone in self.zones
            if domain != "."
        )

    def _render(self) -> None:
        with Problems() as problems:
            with problems.catching():
                zones = sorted(self.published.served_zones(), key=lambda zone: zone.apex)
            for zone in self.zones:
                with problems.catching():
                    for warning in zone.check():
                        self._warn(warning)
        for warning in self.published.warnings():
            self._warn(warning)
        texts = [ZoneText.of(zone, _late_value) for zone in zones]
        corefile = config.corefile(texts, self._upstreams, self._cache_seconds, self._pods.metrics)
        files = [Lines("Corefile", corefile), *(text.file for text in texts)]
        self._set_objects(self._pods.render(files, drain=self.cluster.wait))
        declared_zones = [
            {
                "origin": text.origin,
                "fingerprint": text.file.fingerprint,
                "file": text.file.name,
                "records": [[r.name, r.ttl, r.type, None if is_token(r.value) else r.value] for r in text.records],
            }
            for text in texts
        ]
        declared = {"namespace": self.namespace, "name": self.name, "zones": declared_zones}
        self._site.declared.setdefault("dns", []).append(declared)


def _matching(pattern: str, token: str) -> str:
    return str(Fn.regex(pattern, token))


def _late_value(record: Record) -> str:
    match record.type:
        case "A":
            return _matching(_IPV4, record.value)
        case "AAAA":
            return Fn.cidrhost(Fn.format("%s/128", [record.value]), 0)
    return _matching(_HOST, Fn.trimsuffix(record.value, ".")) + "."


def _check_zones(problems: Problems, zones: Sequence[Zone], *, forwards: bool) -> None:
    origins = set()
    for zone in zones:
        if not isinstance(zone, Zone):
            problems.add(f"zones has {shown(zone)}; pass Zone objects, such as Zone.from_file(path, origin=...)")
            continue
        if zone.origin in origins:
            problems.add(f"zones has {zone.origin} twice; merge the two")
        elif zone.origin == "." and forwards:
            problems.add("the root zone answers every name, so nothing would be forwarded; drop one of them")
        origins.add(zone.origin)


def _upstreams(problems: Problems, forward: Sequence["str | CoreDns"], own_address: str | None) -> list[str]:
    if not problems.listed("forward", forward):
        return []
    if is_token(forward):
        return [_matching(_UPSTREAM.replace(":.]", ":. ]"), Fn.join(" ", [str(item) for item in forward]))]
    if len(forward) > MAX_UPSTREAMS:
        problems.add(f"forward has {len(forward)} upstreams; CoreDNS takes at most {MAX_UPSTREAMS}")
    upstreams = []
    for upstream in forward:
        with problems.catching():
            upstreams.append(_upstream(upstream, own_address))
    return upstreams


def _upstream(upstream: "str | CoreDns", own_address: str | None) -> str:
    if isinstance(upstream, CoreDns):
        return upstream.address
    if is_token(upstream):
        return _matching(_UPSTREAM, upstream)
    if upstream == NODE_RESOLVERS:
        return upstream
    with_port = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})", str(upstream))
    host, port = (with_port[1] or with_port[2], int(with_port[3])) if with_port else (upstream, 53)
    if not is_ip_address(host) or not 1 <= port <= MAX_PORT:
        raise ConfigError(
            f"forward has {shown(upstream)}; give an IP address with an optional port, a CoreDns or {NODE_RESOLVERS!r}"
        )
    if (host, port) == (own_address, 53) or (ipaddress.ip_address(host).is_loopback and port == config.DNS_PORT):
        raise ConfigError(f"forward has {upstream}, which is this server, and CoreDNS exits on a loop; remove it")
    return upstream
