"""The way into a cluster: HTTP routes, TCP and UDP ports, and the DNS records that lead to them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from constructs import Construct

from constructs_lib.checks.arguments import MAX_RELEASE_NAME_LENGTH, check_number
from constructs_lib.checks.errors import Call, ConfigError, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import PORT_ANNOTATION
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.ingress import stack_order
from constructs_lib.ingress.allocator import PortAllocator
from constructs_lib.ingress.backend import backends, described, site_of
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.engines.nginx import Nginx
from constructs_lib.ingress.engines.traefik import Traefik
from constructs_lib.ingress.exposing import OpenPort, Ports
from constructs_lib.ingress.publishing import Routes, Tls, certificate_source
from constructs_lib.ingress.route import Route, ingress_name, parse_host, parse_path
from constructs_lib.ingress.settings import HTTP_PORT, HTTPS_PORT, BodySize, Settings, Spread
from constructs_lib.ingress.stream import Stream
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.escaping import Encoder
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import ServicePort, ServiceRef
from constructs_lib.pods.rolling import RollingUpdate
from constructs_lib.synth.component import Arguments, Dependency
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS
from constructs_lib.synth.service import ServedComponent, ServiceSettings, ServiceType, port_block, service_identity
from constructs_lib.synth.values import Values

_ENGINES: dict[str, type[Engine]] = {Traefik.name: Traefik, Nginx.name: Nginx}
_PROTOCOLS = ("TCP", "UDP")
_MAX_NAME_LENGTH = MAX_RELEASE_NAME_LENGTH - len("-traefik")


class IngressController(ServedComponent):
    """Serves the Ingresses of its own class, `class_name`, which is its name by default.

    `addresses` are where clients reach it. With `dns`, each published host gets records that point at them.
    `response_headers` are set on the responses of every route, and None removes one. With `host_ports` or
    `host_network`, each pod also listens on its node's own ports. `values` is the escape hatch, merged over what the
    other arguments set: for ingress-nginx, values of its `chart`; for Traefik, `static`, `dynamic` and `pod_spec`.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        name: str | None = None,
        engine: Literal["traefik", "ingress-nginx"] = "traefik",
        addresses: Sequence[str] = (),
        dns: CoreDns | None = None,
        port_allocator: PortAllocator | None = None,
        class_name: str | None = None,
        controller_value: str | None = None,
        default_class: bool = False,
        replicas: int = 3,
        spread: Spread = "preferred",
        rolling_update: RollingUpdate | None = None,
        host_network: bool = False,
        host_ports: bool = False,
        service_type: ServiceType = "NodePort",
        http_node_port: int | None = None,
        https_node_port: int | None = None,
        cluster_ip: str | None = None,
        service_annotations: Mapping[str, str] | None = None,
        max_body_size: int | str | None = None,
        response_headers: Mapping[str, str | None] | None = None,
        image: str | Image | None = None,
        resources: Resources = Resources(cpu="100m", memory="128Mi"),
        chart: Chart | None = None,
        values: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        self._node_ports = {
            ServicePort(HTTP_PORT, "TCP", "http"): http_node_port,
            ServicePort(HTTPS_PORT, "TCP", "https"): https_node_port,
        }
        service = ServiceSettings(
            ports=list(self._node_ports),
            type=service_type,
            cluster_ip=cluster_ip,
            annotations=service_annotations or {},
        )
        with Arguments(
            scope, id, name=name, namespace=namespace, depends_on=depends_on, name_limit=_MAX_NAME_LENGTH
        ) as arguments:
            cluster = arguments.site.cluster
            service.check(arguments)
            for port, node_port in self._node_ports.items():
                service.check_node_port(arguments, cluster, f"{port.name}_node_port", node_port)
            check_number(arguments, "timeout", timeout, 1)
            _check_dns(arguments, dns, addresses)
            arguments.typed("port_allocator", port_allocator, PortAllocator, optional=True)
            arguments.choice("engine", engine, list(_ENGINES))
            kind = _ENGINES.get(str(engine), Traefik)
            body_size, running = None, Image.parse(kind.default_image)
            with arguments.catching():
                body_size = None if max_body_size is None else BodySize.parse(max_body_size)
            with arguments.catching():
                running = cluster.image(running if image is None else image)
            with arguments.catching():
                Encoder(chart_values=kind is Nginx).encode(values, "values")
            settings = Settings(
                name=arguments.name,
                namespace=namespace,
                cluster_domain=cluster.domain,
                addresses=arguments.members("addresses", addresses),
                load_balancer=service_type == "LoadBalancer",
                class_name=arguments.name if class_name is None else class_name,
                controller_value=controller_value,
                default_class=default_class,
                replicas=replicas,
                spread=spread,
                rolling_update=rolling_update,
                host_network=host_network,
                host_ports=host_ports,
                max_body_size=body_size,
                response_headers=arguments.keyed("response_headers", response_headers),
                image=running,
                resources=resources,
                values=arguments.keyed("values", values),
            )
            settings.check(arguments)
            self._engine = kind(settings, chart)
            self._engine.check(arguments, arguments.warnings)
        arguments.warnings.extend(settings.warnings())
        super().__init__(arguments)
        self.class_name = settings.class_name
        self.addresses = settings.addresses
        self.dns = dns

        self.service = self._add_parts(service, timeout)
        """With its ports 80 and 443."""
        self._routes = Routes(self, self._site, self._engine)
        self._ports = Ports(self, self._site, self._engine, service, port_allocator)
        for port, node_port in self._node_ports.items():
            if node_port is not None:
                self._ports.hold_node_port(Call(f"{port.name}_node_port"), node_port, port.port)
        if dns is not None:
            self._site.coordinator.prefer_order(
                self._site.stack, after=dns._site.stack, rank=stack_order.INGRESS_AFTER_DNS
            )
        self._site.coordinator.at_synth(self, self._render)

    def publish(
        self,
        service: ServiceRef,
        *,
        host: str,
        path: str = "/",
        tls: Tls | None = None,
        redirect: bool = True,
        record: bool | None = None,
        service_port: int | str | None = None,
    ) -> None:
        """Routes `host` and the paths under `path` to `service`. With a `dns`, also adds the host's records.

        `tls` is a Secret in the Service's namespace, the name of one, or a cert-manager Issuer. It holds for every
        path of the host, whose plain requests are then redirected, unless `redirect` is False.
        Mistakes are listed at synth, with all the others.
        """
        call = self._call(f"publish({described(service)})")
        with self._site.coordinator.checking(self, call) as problems:
            problems.typed("redirect", redirect, bool)
            problems.typed("record", record, bool, optional=True)
            site = site_of(service, self._site)
            with problems.catching():
                (backend, *_) = backends(service, service_port, ["TCP"])
            with problems.catching():
                source = certificate_source(tls, service, site)
            with problems.catching():
                path = parse_path(path)
            host = parse_host(host)
            with problems.catching():
                if self.dns is not None and record is not False:
                    self.dns.published.add(host, self.addresses, f"{self.node.path}, {call}")
                    self._site.coordinator.prefer_order(
                        site.stack, after=self.dns._site.stack, rank=stack_order.APP_AFTER_DNS
                    )
                elif record:
                    problems.add("record is True, but the controller has no dns; give it dns= and addresses=")
            if not problems.found:
                name = ingress_name(host, path, f"{self.namespace}/{self.name} {site.stack.node.id}")
                route = Route(
                    call=call, name=name, host=host, path=path, backend=backend, tls=source, redirect=redirect
                )
                self._routes.add(route, service, site)

    def expose(
        self,
        service: ServiceRef,
        *,
        port: int | None = None,
        node_port: int | None = None,
        protocol: Literal["TCP", "UDP"] | None = None,
        service_port: int | str | None = None,
    ) -> OpenPort:
        """Opens the edge's `port` to `service`, on `protocol`, or else on each that the Service's port has.

        Without `port`, the `port_allocator` picks one. Without `node_port`, a NodePort controller uses `port` itself
        where the cluster allows; otherwise a fixed one is derived from it. Mistakes are listed at synth.
        """
        call, coordinator = self._call(f"expose({described(service)})"), self._site.coordinator
        with coordinator.checking(self, call) as problems:
            site = site_of(service, self._site)
            if protocol not in (None, *_PROTOCOLS):
                raise ConfigError(f"protocol is {shown(protocol)}; use 'TCP' or 'UDP', or leave it out for both")
            owner = coordinator.owner(self.cluster.identity, service_identity(service.namespace, service.name))
            address = None
            if isinstance(owner, CoreDns):
                address = owner.cluster_ip or owner.address
                coordinator.prefer_order(self._site.stack, after=site.stack, rank=stack_order.INGRESS_AFTER_DNS)
            else:
                coordinator.prefer_order(site.stack, after=self._site.stack, rank=stack_order.APP_AFTER_INGRESS)
            chosen = backends(service, service_port, [protocol] if protocol else _PROTOCOLS, address)
            return self._ports.add(call, service, chosen, port, node_port)

        def refused() -> Stream:
            raise ConfigError(*problems.found)

        return OpenPort(refused)

    def _call(self, text: str) -> Call:
        call = Call(text)
        self._site.coordinator.refuse_if_resolved(str(call))
        return call

    def _add_parts(self, service: ServiceSettings, timeout: int) -> ServiceRef:
        self._add_rolling_release(timeout, self._engine.chart, self._engine.release_name)
        added = self._add_service(service, self._engine.selector)
        claims = {
            f"the IngressClass {self.class_name}": "give one of them another class_name=",
            **self._engine.claims(),
        }
        if self._engine.settings.default_class:
            claims["the default class"] = "set default_class=True on one"
        if service.type != "NodePort" or self._engine.settings.on_host:  # else only its node ports are at them
            for address in self._engine.settings.known_addresses:
                claims[f"port {HTTP_PORT}/TCP at {address}"] = "give each controller addresses of its own"
        for what, fix in claims.items():
            self._claim(what, fix)
        return added

    def _render(self) -> None:
        streams, routes = self._ports.streams(), self._routes.render()
        content = self._engine.render(streams, drain=self.cluster.wait)
        if isinstance(content, list):
            self._set_objects(content)
        else:
            self._set_objects((), Values.for_chart(content))
        node_ports = {**self._node_ports, **{stream.service_port: stream.node_port for stream in streams}}
        self.resource.add_override("spec.port", [port_block(port, number) for port, number in node_ports.items()])
        for stream in streams:  # the Service changes after the pods, so this says where each port really leads
            self.resource.add_override(f"metadata.annotations.{PORT_ANNOTATION}{stream.name}", stream.target)
        ports = [
            {
                "name": stream.name,
                "port": stream.port,
                "protocol": stream.protocol,
                "node_port": stream.node_port,
                "service": str(stream.backend),
                "service_port": None if is_token(stream.target) else stream.backend.port.port,
            }
            for stream in streams
        ]
        declared = {"namespace": self.namespace, "name": self.name, "class": self.class_name}
        self._site.declared.setdefault("ingress", []).append({**declared, "routes": routes, "ports": ports})


def _check_dns(arguments: Arguments, dns: CoreDns | None, addresses: object) -> None:
    arguments.typed("dns", dns, CoreDns, optional=True)
    if isinstance(dns, CoreDns):
        if not addresses:
            arguments.add("has a dns, but nothing for its records to point at; pass addresses=, where clients reach it")
        if dns._site.coordinator is not arguments.site.coordinator:
            arguments.add("dns is in another App; declare both in one")
