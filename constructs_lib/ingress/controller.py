"""The way into a cluster: HTTP routes, TCP and UDP ports, and the DNS records that lead to them."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from constructs import Construct

from constructs_lib.acme.registry import Front, Registry
from constructs_lib.checks.errors import Call, ConfigError, shown
from constructs_lib.contract import PORT_ANNOTATION
from constructs_lib.dns.host_name import parse_host
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.ingress import calls, served, stack_order
from constructs_lib.ingress.allocator import PortAllocator
from constructs_lib.ingress.backend import backends, described, site_of
from constructs_lib.ingress.calls import Draft, StoredTls, Tls
from constructs_lib.ingress.cors import Cors
from constructs_lib.ingress.engines.choice import engine_named
from constructs_lib.ingress.exposing import ADDRESS_PORT, OpenPort, Ports
from constructs_lib.ingress.guards import BasicAuth, ForwardAuth, RateLimit, networks
from constructs_lib.ingress.limits import BodySize
from constructs_lib.ingress.options import RouteDefaults
from constructs_lib.ingress.publishing import Routes
from constructs_lib.ingress.raw import check_beside_raw
from constructs_lib.ingress.records import Dns, Records, balancer_of, check_addresses, check_dns
from constructs_lib.ingress.secrets import default_certificate, order_after_certificate
from constructs_lib.ingress.served import ServedPort, ServedRecord, ServedRoute
from constructs_lib.ingress.settings import HTTP_PORT, HTTPS_PORT, MAX_NAME_LENGTH, Settings, Spread
from constructs_lib.ingress.stream import Stream
from constructs_lib.ingress.targets import ExternalService, Passthrough, Split
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import SecretRef, ServicePort
from constructs_lib.pods import deployment
from constructs_lib.pods.rolling import RollingUpdate
from constructs_lib.routing.behaviour import Protocol
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import OBJECT, Unique
from constructs_lib.synth.component import Component
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.service import ServiceSettings, ServiceType, add_service, set_ports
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
        addresses: The IP addresses at which clients reach it, or one host name, for CNAME records. Default: none, and
            the records of a "LoadBalancer" then follow its Service's status.
        dns: What gets a record for each published host: a `CoreDns`, an `ExternalDns`, or a list of them. A host goes
            to each one that has its zone. Default: none.
        port_allocator: Picks the port of each `expose` call that names none. Default: none, so every call must.
        class_name: The IngressClass that it serves. Default: `name`.
        controller_value: The `controller` of that class. Only ingress-nginx takes any. Default: one of our own, or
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
        load_balancer_class: The `loadBalancerClass` of a LoadBalancer Service. Changing it replaces the load balancer.
            Default: the Service keeps the class that the cluster gives it, if any.
        service_annotations: The Service's annotations, such as those for a cloud's load balancer. Default: none.
        max_body_size: The largest request body, in bytes or as a size such as "200M". Default: no limit.
        response_headers: Headers to set on every response. A value of None removes the header. Default: none.
        route_defaults: What each `publish` call gets unless it says otherwise, such as a login. Default: nothing.
        default_tls: The certificate of every host that has none of its own: a `Certificate` or a Secret in the
            controller's namespace, or the name of a Secret. Default: none.
        keep_client_address: Whether nodes pass connections on with the client's address. Only a node that runs one of
            its pods then answers. Default: a new Service does not, and one that exists stays as it is.
        trusted_proxies: The addresses or ranges of the proxies in front of it, whose X-Forwarded-For it believes.
            Default: none.
        proxy_protocol: Whether those proxies give the client's address with the PROXY protocol instead. Default: False.
        access_log: Whether it logs each request. Default: Traefik does not, and ingress-nginx does.
        metrics: Whether it serves Prometheus metrics, on port 10254 of each pod. Default: it does, unless the pods are
            on their node's network.
        pod_spec: PodSpec fields that are merged over ours, such as a volume or a sidecar. Default: none.
        image: The engine's image. Default: the official image of Traefik v3.7.13, or of ingress-nginx v1.15.1.
        resources: Each pod's requests and limits. Default: 100m of CPU and 128Mi of memory, with no limits.
        chart: Another source of the ingress-nginx chart. Traefik uses none. Default: the official chart.
        values: Raw settings that are merged over ours: the chart's values for ingress-nginx, or `static`, `dynamic` and
            `pod_spec` for Traefik. Default: none.
        timeout: Seconds to wait until it is ready. After that the deploy fails and is rolled back. Default: 300.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
        undecided: As for `publish`, about a guard of the whole controller. Default: none.
    """

    _is_private = False
    """True if no authority can reach it."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        name: str | None = None,
        engine: Literal["traefik", "ingress-nginx"] = "traefik",
        addresses: Sequence[str] = (),
        dns: Dns = None,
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
        load_balancer_class: str | None = None,
        service_annotations: Mapping[str, str] | None = None,
        max_body_size: int | str | None = None,
        response_headers: Mapping[str, str | None] | None = None,
        route_defaults: RouteDefaults | None = None,
        default_tls: StoredTls | None = None,
        keep_client_address: bool | None = None,
        trusted_proxies: Sequence[str] = (),
        proxy_protocol: bool = False,
        access_log: bool | None = None,
        metrics: bool | None = None,
        pod_spec: Mapping[str, Any] | None = None,
        image: str | Image | None = None,
        resources: Resources = Resources(cpu="100m", memory="128Mi"),
        chart: Chart | None = None,
        values: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
        undecided: str | None = None,
    ) -> None:
        with Arguments(IngressController, locals(), name_limit=MAX_NAME_LENGTH) as arguments:
            service = ServiceSettings(
                ports=[_HTTP, _HTTPS],
                type=service_type,
                cluster_ip=cluster_ip,
                annotations=service_annotations or {},
                load_balancer_class=load_balancer_class,
                keeps_client_address=None if service_type == "ClusterIP" else keep_client_address,
            ).checked(arguments)
            self._node_ports = {_HTTP: http_node_port, _HTTPS: https_node_port}
            for port, node_port in self._node_ports.items():
                service.check_node_port(arguments, arguments.cluster, f"{port.name}_node_port", node_port)
            check_dns(arguments, dns, has_source=bool(addresses) or service_type == "LoadBalancer")
            settings = Settings(
                name=arguments.name,
                namespace=namespace,
                cluster_domain=arguments.cluster.domain,
                addresses=arguments.members("addresses", addresses),
                load_balancer=service_type == "LoadBalancer",
                node_ports=None if service_type == "ClusterIP" else (http_node_port, https_node_port),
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
                router_image=arguments.image(deployment.PYTHON_IMAGE),
                default_tls=default_certificate(arguments, default_tls),
                sees_clients=keep_client_address or service_type == "ClusterIP",
                trusted_proxies=networks(arguments, "trusted_proxies", trusted_proxies),
                proxy_protocol=proxy_protocol,
                access_log=access_log,
                metrics=metrics,
                pod_spec=deployment.checked_pod_spec(arguments, pod_spec),
                resources=resources,
                values=arguments.keyed("values", values),
            )
            check_addresses(arguments, settings.addresses)
            settings.check(arguments)
            self._engine = engine_named(engine)(settings, chart)
            self._engine.check(arguments, arguments.warnings)
        arguments.warnings.extend(settings.warnings())
        self._start(arguments)
        if undecided is not None:
            self._site.coordinator.report(self, _refusal(undecided))
        self.class_name = settings.class_name
        self.addresses = settings.addresses
        self.dns = dns
        self._made, self._defaults = Call(self.node.path), route_defaults or RouteDefaults()
        self._release = Release.rolling(self, timeout, self._engine.chart, self._engine.release_name)
        self.service = add_service(self, service, self._engine.selector)
        """Its own Service, with the ports 80 and 443."""
        follows = settings.load_balancer and not self.addresses
        source = (
            balancer_of(self, self.service, service.all_annotations, load_balancer_class) if follows else self.addresses
        )
        self._records = Records(self, dns, source, in_status=engine == "traefik")
        self._routes, self._ports = Routes(self, self._engine), Ports(self, self._engine, service, port_allocator)
        self._service_settings = service
        self._front = Front(self, self.class_name, tuple(self._records.servers), self._is_private)
        Registry.of(self._site).add_controller(self._front, settings.default_tls)
        self._take_place(service)
        self._at_synth(self._render)

    def publish(
        self,
        service: ServiceRef | Split | ExternalService,
        *,
        host: str,
        path: str | re.Pattern[str] = "/",
        exact: bool = False,
        tls: Tls | Passthrough | None = None,
        redirect: bool = True,
        record: bool | None = None,
        service_port: int | str | None = None,
        allow: Sequence[str] | None = None,
        auth: BasicAuth | ForwardAuth | None = None,
        client_ca: SecretRef | None = None,
        rate_limit: RateLimit | None = None,
        unguarded: bool = False,
        strip_prefix: bool = False,
        rewrite: str | None = None,
        cors: Cors | None = None,
        request_headers: Mapping[str, str | None] | None = None,
        response_headers: Mapping[str, str | None] | None = None,
        max_body_size: int | str | None = None,
        timeout: int | None = None,
        sticky: bool = False,
        protocol: Protocol | None = None,
        backend_ca: SecretRef | None = None,
        backend_name: str | None = None,
        annotations: Mapping[str, str] | None = None,
        undecided: str | None = None,
    ) -> None:
        """Routes a host and path to a Service, and adds the host's DNS records. Mistakes in the call are listed at
        synth.

        Args:
            service: The Service to route to, a `Split` between several, or an `ExternalService`.
            host: The host name, which may start with `*.`.
            path: The route serves this path and everything under it. A `re.compile(...)` is matched from the start of
                the request's path. Default: "/".
            exact: Whether it serves only `path` itself. Default: False.
            tls: The certificate: a `Certificate` or a Secret in the Service's namespace, the name of a Secret, or an
                `AcmeIssuer` or `Issuer` to get one from. It applies to every path of the host. With `Passthrough()`,
                the app ends TLS itself. Default: the controller's `default_tls`, if any.
            redirect: Whether plain HTTP is redirected to HTTPS, if the host has a certificate. Default: True.
            record: Whether the host gets DNS records. Default: it does if the controller has a `dns`.
            service_port: The number or name of one of the Service's ports. Default: its only TCP port.
            allow: The addresses and ranges that may ask. Any other gets the status 403. Default: all.
            auth: A login: `BasicAuth` or `ForwardAuth`. Default: none.
            client_ca: The key of a Secret with the CA that must have signed each client's certificate. Every route of
                the host needs the same. Default: none.
            rate_limit: How many requests each client may make. Default: no limit.
            unguarded: Says that the route may lack the guards of a shorter path, and of `route_defaults`. Default:
                False, so that lacking one is refused.
            strip_prefix: Whether the app gets the path without `path`. Default: False.
            rewrite: The path that the app gets, where `$1` to `$9` are the groups of a regular expression. The query
                is kept. Default: the request's.
            cors: The other origins that may call it from a browser. Default: the app decides.
            request_headers: Headers to set on each request. A value of None removes the header. Default: none.
            response_headers: Headers to set on each response. A value of None removes the header. Default: none.
            max_body_size: The largest request body, in bytes or as a size such as "200M". Default: no limit.
            timeout: The seconds that the app may take to start its answer, up to 3600. Default: no limit on Traefik,
                and 3600 on ingress-nginx.
            sticky: Whether a cookie keeps each client on one pod, and on one side of a `Split`. Default: False.
            protocol: What the app speaks: "http", "https", "h2c", "grpc", or "grpcs" for gRPC over TLS. Default:
                "https" if the port is 443 or its name starts with https, and otherwise "http".
            backend_ca: The key of a Secret with the CA that checks the app's certificate. Default: it is not checked.
            backend_name: The name that this certificate must have. Default: SERVICE.NAMESPACE.svc, or the host of an
                `ExternalService`.
            annotations: More annotations for its Ingress, which are checked against the engine. Default: none.
            undecided: A guard that the route should have and does not, as `gatehouse import` marks one. Synth refuses
                the route until this argument is removed. Default: none.
        """
        given, call = dict(locals()), self._call(f"publish({described(service)})")
        settings = self._engine.settings
        self._add_route(
            call,
            IngressController.publish,
            given,
            lambda: calls.published(call, given, settings, self._defaults, self._site),
        )

    def redirect(
        self,
        host: str,
        *,
        to: str,
        path: str = "/",
        exact: bool = False,
        permanent: bool = True,
        keep_path: bool = True,
        tls: Tls | None = None,
        record: bool | None = None,
    ) -> None:
        """Redirects a host and path to a URL, and adds the host's DNS records. Mistakes in the call are listed at
        synth.

        Args:
            host: The host name, which may start with `*.`.
            to: The URL to send clients to.
            path: It redirects this path and everything under it. Default: "/".
            exact: Whether it redirects only `path` itself. Default: False.
            permanent: Whether clients may remember the redirect. Default: True.
            keep_path: Whether what follows `path`, and the query, are added to `to`. Default: True.
            tls: As for `publish`, with a Secret in the controller's namespace. Default: `default_tls`, if any.
            record: Whether the host gets DNS records. Default: it does if the controller has a `dns`.
        """
        given, call = dict(locals()), self._call(f"redirect({shown(host)})")
        settings = self._engine.settings
        self._add_route(
            call, IngressController.redirect, given, lambda: calls.redirected(call, given, settings, self._site)
        )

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
                address = self._records.address_of(owner, call)
                Registry.of(self._site).exposers.setdefault(owner, []).append(self)
                coordinator.prefer_order(self._site.stack, after=site.stack, rank=stack_order.INGRESS_AFTER_DNS)
            else:
                coordinator.prefer_order(site.stack, after=self._site.stack, rank=stack_order.APP_AFTER_INGRESS)
            chosen = backends(service, service_port, [protocol] if protocol else _PROTOCOLS, address)
            return self._ports.add(call, service, chosen, port, node_port)

        def refused() -> Stream:
            raise ConfigError(*problems.found)

        return OpenPort(refused)

    @property
    def routes(self) -> tuple[ServedRoute, ...]:
        """The routes from the calls so far, sorted by host and path."""
        routes = self._routes
        return tuple(served.route(each, routes.certificate(each.host) is not None) for _, each in routes.finished())

    @property
    def ports(self) -> tuple[ServedPort, ...]:
        """The ports from the `expose` calls so far. Reading them makes the allocator pick now, not at synth."""
        return tuple(served.port(stream) for stream in self._ports.streams())

    @property
    def records(self) -> tuple[ServedRecord, ...]:
        """The DNS records that the hosts so far need, whether or not it has a `dns`. Read them after the last call."""
        return self._records.read()

    def _add_route(
        self, call: Call, method: Callable[..., None], given: Mapping[str, Any], draft: Callable[[], Draft]
    ) -> None:
        with self._site.coordinator.checking(self, call) as problems:
            problems.check_types(method, given)
            if given.get("undecided") is not None:
                problems.add(_refusal(given["undecided"]))
            drafted = None
            with problems.catching():
                drafted = draft()
            with contextlib.suppress(ConfigError):  # drafting has reported a wrong host
                host = parse_host(given["host"])
                with problems.catching():
                    self._records.add(call, host, given["record"], drafted.site if drafted else self._site)
            if drafted and not problems.found:
                self._routes.add(drafted)
                Registry.of(self._site).add_host(self._front, drafted.route.host, drafted.route.tls, call)

    def _call(self, text: str) -> Call:
        call = Call(text)
        self._site.coordinator.refuse_if_resolved(str(call))
        return call

    def _take_place(self, service: ServiceSettings) -> None:
        """Claims its class, addresses and node ports."""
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

    def _render(self) -> None:
        streams, finished = self._ports.streams(), self._routes.finished()
        routes = self._routes.render([(site, self._records.marked(route)) for site, route in finished])
        check_beside_raw(self, self._engine, [route for _, route in finished])
        for warning in self._engine.route_warnings():
            self._warn(warning)
        order_after_certificate(self._release, self._engine.settings.default_tls)
        self._release.set_values(self._engine.render(streams, drain=self.cluster.wait))
        node_ports = {**self._node_ports, **{stream.service_port: stream.node_port for stream in streams}}
        set_ports(self, self._service_settings, node_ports)
        for stream in streams:  # the Service changes after the pods, so this says where each port really leads
            self.resource.add_override(f"metadata.annotations.{PORT_ANNOTATION}{stream.name}", stream.target)
        settings = self._engine.settings
        self._site.declared.setdefault("ingress", []).append(
            {
                "namespace": self.namespace,
                "name": self.name,
                "class": self.class_name,
                "routes": routes,
                "ports": [stream.declared for stream in streams],
                "engine": self._engine.name,
                "call": str(self._made),
                "addresses": list(self.addresses) if len(settings.known_addresses) == len(self.addresses) else [],
                "trusted_proxies": list(settings.trusted_proxies),
                "proxy_protocol": settings.proxy_protocol,
                "records": self._records.declared,
            }
        )


def _refusal(undecided: str) -> str:
    return f"a guard is undecided: {undecided!r}; replace that guard or do without it, and then remove undecided="
