"""The way into a cluster: HTTP routes, TCP and UDP ports, and the DNS records that lead to them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from constructs import Construct

from constructs_lib.checks.errors import Call, ConfigError, shown
from constructs_lib.contract import PORT_ANNOTATION
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.ingress import stack_order
from constructs_lib.ingress.allocator import PortAllocator
from constructs_lib.ingress.backend import backends, described, site_of
from constructs_lib.ingress.engines.choice import engine_named
from constructs_lib.ingress.exposing import ADDRESS_PORT, OpenPort, Ports
from constructs_lib.ingress.publishing import Routes, Tls, certificate_source, route_name
from constructs_lib.ingress.route import Route, parse_host, parse_path
from constructs_lib.ingress.settings import HTTP_PORT, HTTPS_PORT, MAX_NAME_LENGTH, BodySize, Settings, Spread
from constructs_lib.ingress.stream import Stream
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import ServicePort
from constructs_lib.pods.rolling import RollingUpdate
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import OBJECT, Unique
from constructs_lib.synth.component import Component
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.service import ServiceSettings, ServiceType, add_service, port_block
from constructs_lib.synth.service_ref import ServiceRef

_PROTOCOLS = ("TCP", "UDP")
_HTTP, _HTTPS = ServicePort(HTTP_PORT, "TCP", "http"), ServicePort(HTTPS_PORT, "TCP", "https")
_CLASS = Unique[str]("the IngressClass {}", "give one of them another class_name=")
_DEFAULT_CLASS = Unique[()]("the default class", "set default_class=True on only one")


class IngressController(Component):
    """The way into a cluster. It serves HTTP routes from `publish`, and TCP and UDP ports from `expose`.

    `.service` is its Service, and `.class_name` the IngressClass that it serves.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        name: The name of its objects. Default: `id`.
        engine: The program that runs it: "traefik", or the retired "ingress-nginx". Default: "traefik".
        addresses: The IP addresses at which clients reach it. Default: none.
        dns: A server whose zones get a record for each published host, pointing at `addresses`. Default: none.
        port_allocator: Picks the port of each `expose` call that names none. Default: none, so every call must.
        class_name: The IngressClass that it serves. Default: `name`.
        controller_value: The `controller` of that class. Only ingress-nginx can change it. Default: Traefik's own, or
            "k8s.io/" and the class name.
        default_class: Whether its class is the cluster's default. Default: False.
        replicas: The number of pods. Default: 3.
        spread: Whether spreading the pods evenly over nodes is "preferred", "required" or "none". Default: "preferred".
        rolling_update: How pods are replaced. Default: all the new pods start first, or, if they use their node's
            ports, one is replaced at a time.
        host_network: Whether the pods are on their node's network. Default: False.
        host_ports: Whether each pod also listens on its node's own ports. Default: False.
        service_type: "ClusterIP", "NodePort" or "LoadBalancer". Default: "NodePort".
        http_node_port: A fixed node port for HTTP. Default: Kubernetes picks one.
        https_node_port: A fixed node port for HTTPS. Default: Kubernetes picks one.
        cluster_ip: A fixed cluster IP for its Service. Default: Kubernetes picks one.
        service_annotations: The Service's annotations, such as those for a cloud's load balancer. Default: none.
        max_body_size: The largest request body, in bytes or as a size such as "200M". Default: no limit.
        response_headers: Headers to set on every response. A value of None removes the header. Default: none.
        image: The engine's image. Default: the official image of Traefik v3.7.9, or of ingress-nginx v1.15.1.
        resources: Each pod's requests and limits. Default: 100m of CPU and 128Mi of memory, with no limits.
        chart: Another source of the ingress-nginx chart. Traefik uses none. Default: the official chart.
        values: Raw settings that are merged over ours: the chart's values for ingress-nginx, or `static`, `dynamic` and
            `pod_spec` for Traefik. Default: none.
        timeout: Seconds to wait until it is ready. After that the deploy fails and is rolled back. Default: 300.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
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
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(IngressController, locals(), name_limit=MAX_NAME_LENGTH) as arguments:
            service = ServiceSettings(
                ports=[_HTTP, _HTTPS], type=service_type, cluster_ip=cluster_ip, annotations=service_annotations or {}
            ).checked(arguments)
            self._node_ports = {_HTTP: http_node_port, _HTTPS: https_node_port}
            for port, node_port in self._node_ports.items():
                service.check_node_port(arguments, arguments.cluster, f"{port.name}_node_port", node_port)
            _check_dns(arguments, dns, addresses)
            settings = Settings(
                name=arguments.name,
                namespace=namespace,
                cluster_domain=arguments.cluster.domain,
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
                max_body_size=BodySize.checked(arguments, max_body_size),
                response_headers=arguments.keyed("response_headers", response_headers),
                image=arguments.image(engine_named(engine).default_image if image is None else image),
                resources=resources,
                values=arguments.keyed("values", values),
            )
            settings.check(arguments)
            self._engine = engine_named(engine)(settings, chart)
            self._engine.check(arguments, arguments.warnings)
        arguments.warnings.extend(settings.warnings())
        self._start(arguments)
        self.class_name = settings.class_name
        self.addresses = settings.addresses
        self.dns = dns
        self._release = Release.rolling(self, timeout, self._engine.chart, self._engine.release_name)
        self.service = add_service(self, service, self._engine.selector)
        """Its own Service, with the ports 80 and 443."""
        self._routes, self._ports = Routes(self, self._engine), Ports(self, self._engine, service, port_allocator)
        self._take_place(service)
        self._at_synth(self._render)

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
        """Routes a host and path to a Service, and adds the host's DNS records. Mistakes in the call are listed at
        synth.

        Args:
            service: The Service to route to.
            host: The host name, which may start with `*.`.
            path: The route serves this path and everything under it. Default: "/".
            tls: The certificate: a Secret in the Service's namespace, the name of one, or an `Issuer`. It applies to
                every path of the host. Default: none.
            redirect: Whether plain HTTP is redirected to HTTPS, if the host has a certificate. Default: True.
            record: Whether the host gets DNS records. Default: it does if the controller has a `dns`.
            service_port: The number or name of one of the Service's ports. Default: its only TCP port.
        """
        call = self._call(f"publish({described(service)})")
        with self._site.coordinator.checking(self, call) as problems:
            problems.check_types(IngressController.publish, locals())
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
                name = route_name(self, site, host, path)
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
        """Opens a TCP or UDP port of the edge to a Service. Mistakes in the call are listed at synth.

        The result has the `.port` and the `.node_port` that were used.

        Args:
            service: The Service to forward to.
            port: The port that clients connect to. Default: the `port_allocator` picks one.
            node_port: Its node port. Default: `port` itself on a NodePort controller whose cluster allows that, and
                otherwise a fixed one that is derived from `port`.
            protocol: "TCP" or "UDP". Default: each protocol that the Service's port has.
            service_port: The number or name of one of the Service's ports. Default: its only port.
        """
        call, coordinator = self._call(f"expose({described(service)})"), self._site.coordinator
        with coordinator.checking(self, call) as problems:
            site = site_of(service, self._site)
            if protocol not in (None, *_PROTOCOLS):
                raise ConfigError(f"protocol is {shown(protocol)}; use 'TCP' or 'UDP', or leave it out for both")
            owner = coordinator.owner(self.cluster.identity, OBJECT("Service", service.namespace, service.name))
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

    def _take_place(self, service: ServiceSettings) -> None:
        """Claims its class, addresses and node ports, and puts its stack after that of its DNS."""
        settings = self._engine.settings
        self._site.plan_checks.add_server("IngressController", f"{self.namespace}/{self.name}")
        claims = [_CLASS(self.class_name), *self._engine.claims()]
        if settings.default_class:
            claims.append(_DEFAULT_CLASS())
        if service.type != "NodePort" or settings.on_host:  # otherwise its addresses carry only its node ports
            fix = "give each controller addresses of its own"
            claims += [ADDRESS_PORT(HTTP_PORT, "TCP", address, fix=fix) for address in settings.known_addresses]
        for claim in claims:
            self._claim(claim)
        for port, node_port in self._node_ports.items():
            if node_port is not None:
                self._ports.hold_node_port(Call(f"{port.name}_node_port"), node_port, port.port)
        if self.dns is not None:
            self._site.coordinator.prefer_order(
                self._site.stack, after=self.dns._site.stack, rank=stack_order.INGRESS_AFTER_DNS
            )

    def _render(self) -> None:
        streams, routes = self._ports.streams(), self._routes.render()
        self._release.set_values(self._engine.render(streams, drain=self.cluster.wait))
        node_ports = {**self._node_ports, **{stream.service_port: stream.node_port for stream in streams}}
        self.resource.add_override("spec.port", [port_block(port, number) for port, number in node_ports.items()])
        for stream in streams:  # the Service changes after the pods, so this says where each port really leads
            self.resource.add_override(f"metadata.annotations.{PORT_ANNOTATION}{stream.name}", stream.target)
        ports = [stream.declared for stream in streams]
        self._site.declared.setdefault("ingress", []).append(
            {"namespace": self.namespace, "name": self.name, "class": self.class_name, "routes": routes, "ports": ports}
        )


def _check_dns(arguments: Arguments, dns: CoreDns | None, addresses: object) -> None:
    if isinstance(dns, CoreDns):
        if not addresses:
            arguments.add("has a dns, but nothing for its records to point at; pass addresses=, where clients reach it")
        if dns._site.coordinator is not arguments.site.coordinator:
            arguments.add("dns is in another App; declare both in one")
