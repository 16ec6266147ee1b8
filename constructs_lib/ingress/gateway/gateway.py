"""A Gateway API gateway that the cloud or another team runs, and the routes and DNS records that lead through it."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from constructs import Construct

from constructs_lib.checks.arguments import check_name
from constructs_lib.checks.errors import Call, ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.host_name import parse_host
from constructs_lib.ingress import calls
from constructs_lib.ingress.backend import described
from constructs_lib.ingress.calls import Draft, Tls
from constructs_lib.ingress.cors import Cors
from constructs_lib.ingress.gateway.hook import Hook
from constructs_lib.ingress.gateway.listeners import Listener, Listeners
from constructs_lib.ingress.gateway.objects import Parent
from constructs_lib.ingress.gateway.routes import GatewayRoutes
from constructs_lib.ingress.gateway.waiter.acceptance import FEATURES
from constructs_lib.ingress.guards import BasicAuth, ForwardAuth, RateLimit
from constructs_lib.ingress.options import RouteDefaults
from constructs_lib.ingress.records import Dns, Records, check_addresses, check_dns
from constructs_lib.ingress.served import ServedRecord, ServedRoute
from constructs_lib.ingress.targets import ExternalService, Passthrough, Split
from constructs_lib.kube.refs import SecretRef
from constructs_lib.routing.behaviour import Protocol
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import OBJECT
from constructs_lib.synth.component import Component
from constructs_lib.synth.load_balancer import LoadBalancer
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS
from constructs_lib.synth.service_ref import ServiceRef

MAX_NAME_LENGTH = 180  # with its namespace and a prefix, it must fit the 253 characters of a Kubernetes name


class Gateway(Component):
    """A Gateway API gateway that exists already, to `publish` through. Gatehouse writes only its routes.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: The namespace of the Gateway object. Nothing is written there, unless a published Service is in it.
        name: The name of the Gateway object. Default: `id`.
        http_listener: The name of its listener for plain HTTP, or a dict of such names by host, where a host may start
            with `*.`. Default: none.
        https_listener: The same for HTTPS. The listener holds the certificate. Default: none.
        tls_listener: The same for a TLS listener in the mode Passthrough. Default: none.
        addresses: The IP addresses at which clients reach it, or one host name, for CNAME records. Default: records
            follow the Gateway's status.
        dns: What gets a record for each published host: a `CoreDns`, an `ExternalDns`, or a list of them. Default:
            none.
        redirect_namespace: The namespace for the routes from `redirect`, which have no Service to go with. Default:
            none, so `redirect` is refused.
        route_defaults: What each `publish` call gets unless it says otherwise. Default: nothing.
        supports: Those of "cors" and "timeout" that this gateway implements. The standard leaves them optional.
            Default: neither, so both are refused.
        wait: Whether a deploy waits until the gateway has accepted the routes. That runs a pod, and makes a Role, in
            each route's namespace. Default: True.
        pod_spec: The PodSpec fields that place that pod, such as `tolerations` or `imagePullSecrets`. Default: none.
        timeout: Seconds to wait. After that the deploy fails and the routes are rolled back. Default: 300.
        depends_on: Constructs or Terraform resources to apply before its routes. Default: none.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        name: str | None = None,
        http_listener: Listener = None,
        https_listener: Listener = None,
        tls_listener: Listener = None,
        addresses: Sequence[str] = (),
        dns: Dns = None,
        redirect_namespace: str | None = None,
        route_defaults: RouteDefaults | None = None,
        supports: Sequence[Literal["cors", "timeout"]] = (),
        wait: bool = True,
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        given = dict(locals())
        with Arguments(Gateway, given, name_limit=MAX_NAME_LENGTH, dots=True) as arguments:
            listeners = Listeners.checked(arguments, given)
            addresses, supports = arguments.members("addresses", addresses), arguments.members("supports", supports)
            check_addresses(arguments, addresses)
            check_dns(arguments, dns, has_source=True)
            if redirect_namespace is not None:
                check_name(arguments, "redirect_namespace", redirect_namespace)
            for each in (each for each in supports if each not in list(FEATURES)):
                arguments.add(f"supports has {shown(each)}; list 'cors', 'timeout' or both")
            hook = Hook.checked(arguments, pod_spec, timeout)
        self._start(arguments)
        self._claim(OBJECT("Gateway", namespace, self.name, fix="declare it once, and pass that construct around"))
        self.addresses = addresses
        self.dns = dns
        self._made, self._defaults = Call(self.node.path), route_defaults or RouteDefaults()
        self._redirect_namespace = redirect_namespace
        source = addresses or LoadBalancer.of_gateway(self._site, namespace, self.name)
        self._records = Records(self, dns, source, takes_target=False)
        parent = Parent(namespace, self.name, listeners)
        self._routes = GatewayRoutes(self, parent, supports, hook if wait and self.cluster.wait else None)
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
    ) -> None:
        """Routes a host and path to a Service, and adds the host's DNS records. It takes the arguments of
        `IngressController.publish`, and what the standard cannot express is listed at synth with the other mistakes.

        Args:
            service: The Service to route to, or a `Split` between several. An `ExternalService` is refused.
            host: The host name, which may start with `*.`.
            path: The route serves this path and everything under it. A regular expression is refused. Default: "/".
            exact: Whether it serves only `path` itself. Default: False.
            tls: `Passthrough()`, if the app ends TLS itself. A certificate is refused. Default: the listener's.
            redirect: Whether plain HTTP is redirected to HTTPS, if the Gateway has an `https_listener`. Default: True.
            record: Whether the host gets DNS records. Default: it does if the Gateway has a `dns`.
            service_port: The number or name of one of the Service's ports. Default: its only TCP port.
            allow: Refused. Default: none.
            auth: Refused. Default: none.
            client_ca: Refused. Default: none.
            rate_limit: Refused. Default: none.
            unguarded: Says that the route may lack the guards that a controller gives the same host, and those of
                `route_defaults`. Default: False, so that lacking one is refused.
            strip_prefix: Whether the app gets the path without `path`. Default: False.
            rewrite: The path that the app gets, with `exact=True`. Default: the request's.
            cors: The other origins that may call it from a browser. It needs `supports`. Default: the app decides.
            request_headers: Headers to set on each request. A value of None removes the header. Default: none.
            response_headers: Headers to set on each response. A value of None removes the header. Default: none.
            max_body_size: Refused. Default: the gateway's limit.
            timeout: The seconds that the whole answer may take. It needs `supports`. Default: the gateway's limit.
            sticky: Refused if True. Default: False.
            protocol: What the app speaks: "http", "grpc", or, with `backend_ca`, "https" or "grpcs". Default: what the
                `appProtocol` of the Service's port says, or else "http".
            backend_ca: The key `ca.crt` of a Secret with the CA that checks the app's certificate. Default: none.
            backend_name: The name that this certificate must have. Default: SERVICE.NAMESPACE.svc.
            annotations: More annotations for its route objects. Default: none.
        """
        given, call = dict(locals()), self._call(f"publish({described(service)})")
        arguments = {**given, "tls": tls if isinstance(tls, Passthrough) else None}

        def draft() -> Draft:
            return calls.drafted(call, arguments, self.namespace, self._defaults, self._site)

        self._add_route(call, Gateway.publish, given, draft)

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
            to: The URL to send clients to. It has a host name, and no query.
            path: It redirects this path and everything under it. Default: "/".
            exact: Whether it redirects only `path` itself. Default: False.
            permanent: Whether clients may remember the redirect. Default: True.
            keep_path: Whether what follows `path` is added to `to`. A gateway may keep the query either way. Default:
                True.
            tls: Refused. Default: the listener's certificate.
            record: Whether the host gets DNS records. Default: it does if the Gateway has a `dns`.
        """
        given, call = dict(locals()), self._call(f"redirect({shown(host)})")

        def draft() -> Draft:
            if self._redirect_namespace is None:
                raise ConfigError(
                    "a redirect has no Service, so its route needs a namespace; give the Gateway redirect_namespace="
                )
            # A gateway drops the final slash of a prefix that it puts in.
            url = to.rstrip("/") if keep_path and not exact else to
            return calls.drafted_redirect(call, {**given, "to": url, "tls": None}, self._redirect_namespace, self._site)

        self._add_route(call, Gateway.redirect, given, draft)

    @property
    def routes(self) -> tuple[ServedRoute, ...]:
        """The routes from the calls so far, sorted by host and path."""
        return self._routes.served()

    @property
    def records(self) -> tuple[ServedRecord, ...]:
        """The DNS records that the hosts so far need, whether or not it has a `dns`. Read them after the last call."""
        return self._records.read()

    def _add_route(
        self, call: Call, method: Callable[..., None], given: Mapping[str, Any], draft: Callable[[], Draft]
    ) -> None:
        with self._site.coordinator.checking(self, call) as problems:
            problems.check_types(method, given)
            _check_tls(problems, given["tls"])
            drafted = None
            with problems.catching():
                drafted = self._routes.checked(draft(), given.get("service_port"))
            with contextlib.suppress(ConfigError):  # drafting has reported a wrong host
                host = parse_host(given["host"])
                with problems.catching():
                    self._records.add(call, host, given["record"], drafted.draft.site if drafted else self._site)
            if drafted and not problems.found:
                self._routes.add(drafted)

    def _call(self, text: str) -> Call:
        call = Call(text)
        self._site.coordinator.refuse_if_resolved(str(call))
        return call

    def _render(self) -> None:
        routes, objects = self._routes.render(self._records.marked)
        self._site.declared.setdefault("gateways", []).append(
            {
                "namespace": self.namespace,
                "name": self.name,
                "call": str(self._made),
                "addresses": [] if any(map(is_token, self.addresses)) else list(self.addresses),
                "routes": routes,
                "objects": objects,
                "records": self._records.declared,
            }
        )


def _check_tls(problems: Problems, tls: object) -> None:
    if tls is not None and not isinstance(tls, Passthrough):
        problems.add(
            "tls gives a certificate, but on a Gateway the listener holds it; leave tls= out, and ask the Gateway's "
            "owner for an HTTPS listener that covers the host"
        )
