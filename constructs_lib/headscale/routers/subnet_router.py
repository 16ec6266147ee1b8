"""A way from a tailnet into the cluster."""

import ipaddress
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from constructs import Construct

from constructs_lib.checks.arguments import check_number
from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import TRAEFIK
from constructs_lib.headscale.additions import Additions
from constructs_lib.headscale.config import Keys
from constructs_lib.headscale.config_rules import RANGES
from constructs_lib.headscale.controller import HeadscaleController, ManagedServer
from constructs_lib.headscale.pre_auth_key import PreAuthKey
from constructs_lib.headscale.routers.objects import RelayAddress, RouterPods
from constructs_lib.headscale.settings import HTTP_PORT
from constructs_lib.headscale.user import HeadscaleUser
from constructs_lib.ingress.controller import IngressController
from constructs_lib.ingress.settings import HTTPS_PORT
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import ServicePort
from constructs_lib.pods import deployment
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.cdk import Fn
from constructs_lib.synth.claims import Unique
from constructs_lib.synth.component import Component, Part
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.service import ServiceSettings, add_service, service_address
from constructs_lib.synth.service_ref import ServiceRef

DEFAULT_IMAGE = "docker.io/tailscale/tailscale:v1.102.3"
SUFFIX = "-router"
MAX_REPLICAS = 10  # only one carries traffic
_TAG = Unique[str, str]("{} of {}")


class RoutedServer(ManagedServer):
    """The part of a `Headscale` that its routers and private ingresses use."""

    url: str
    service: ServiceRef
    _ingress: IngressController | None
    _keys: Keys

    def _add(self, additions: Additions | Callable[[], Additions]) -> None:
        raise NotImplementedError

    def _need_controller(self) -> HeadscaleController:
        raise NotImplementedError


class SubnetRouter(Component):
    """Tailscale pods that lead a tailnet to addresses which the cluster's pods can reach.

    It joins with a key of its own, and adds the approval of its routes to the server's policy. A deploy returns when
    they are approved. `.tag` is the tag of its machines, and `.routes` has its routes.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace. The server's controller must act there, as it does in the server's own.
        server: The `Headscale` whose tailnet it joins.
        routes: The addresses and ranges that it leads to, such as "10.96.0.80" or "10.0.0.0/24". Default: none.
        name: The name of its objects. Its machines are NAME-0, NAME-1 and so on. Default: `id`.
        exit_node: Whether machines can send their internet traffic through it. Default: False.
        replicas: The number of pods. One carries the routes, and another takes over if it fails. Default: 2.
        image: An image of Tailscale. Default: "docker.io/tailscale/tailscale:v1.102.3".
        resources: The requests and limits of each pod's Tailscale. Default: 50m of CPU and 64Mi of memory, with no
            limits.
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
        server: RoutedServer,
        routes: Sequence[str] = (),
        name: str | None = None,
        exit_node: bool = False,
        replicas: int = 2,
        image: str | Image = DEFAULT_IMAGE,
        resources: Resources = Resources(memory="64Mi"),
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(SubnetRouter, locals(), name_limit=deployment.MAX_STATEFUL_SET_NAME_LENGTH) as arguments:
            _check_server(arguments, server)
            listed = arguments.members("routes", routes)
            if not listed and not exit_node:
                arguments.add("leads nowhere; pass routes=, or exit_node=True")
            if str(arguments.name)[:1].isdigit():
                arguments.add(f"name {shown(arguments.name)} starts with a digit, which a tag may not; pass name=")
            check_replicas(arguments, "replicas", replicas)
            pod_spec = deployment.checked_pod_spec(arguments, pod_spec)
            if pod_spec.keys() & {"serviceAccountName", "automountServiceAccountToken"}:
                arguments.add("pod_spec names a service account, but a router must use its own; remove that")
            user_name = arguments.name if str(arguments.name).endswith("router") else f"{arguments.name}{SUFFIX}"
            pods = RouterPods(
                name=arguments.name,
                routes=tuple(sorted({checked_route(arguments, "routes has", each) for each in listed})),
                exit_node=exit_node,
                replicas=replicas,
                key_secret=f"{user_name}-key",
                image=arguments.image(image),
                monitor_image=arguments.image(deployment.PYTHON_IMAGE),
                resources=resources,
                pod_spec=pod_spec,
            )
        self._start(arguments)
        tag = f"tag:{user_name}"
        self.tag, self.routes = tag, pods.routes
        self._claim(_TAG(tag, server.node.path))
        server._router_tags += (tag,)
        server._add(Additions(policy=_policy(tag, pods)))
        key = PreAuthKey(secret_name=pods.key_secret, reusable=True, tags=[tag])
        user = HeadscaleUser(
            self,
            "user",
            name=user_name,
            namespace=namespace,
            controller=server._need_controller(),
            pre_auth_key=key,
            timeout=timeout,
        )
        self._depends_on.append(user)
        relay = self._relay_of(server)
        # If it cannot reach a server that has a name, Tailscale asks its makers' servers to resolve that name.
        address = f"http://{_in_url(service_address(server._site, server.service, None))}:{HTTP_PORT}"
        release = Release.rolling(self, timeout)
        self._at_synth(lambda: release.set_objects(pods.render(address, relay)))

    def _relay_of(self, server: RoutedServer) -> RelayAddress | None:
        """Returns None if there is no embedded relay, or if only its public address leads to it."""
        ingress, url = server._ingress, urlsplit(server.url)
        if ingress is None or not server._keys.get("derp.server.enabled"):
            return None
        if ingress._engine.settings.proxy_protocol and ingress._engine.name != TRAEFIK:  # it would expect the header
            return None
        site, service, port = ingress._site, ingress.service, url.port or HTTPS_PORT
        if port != HTTPS_PORT:  # Tailscale dials the port of the server's address, which the controller's Service lacks
            part = Part(self, "relay", name=f"{self.name}-relay", namespace=ingress.namespace)
            settings = ServiceSettings(ports=[ServicePort(port, "TCP", "https")])
            site, service = part._site, add_service(part, settings, ingress._engine.selector)
        return RelayAddress(str(url.hostname), port, service_address(site, service, None))


def _in_url(address: str) -> str:
    """Puts brackets around a token's value if that is an IPv6 address."""
    return Fn.replace(address, "/^(.*:.*)$/", "[$1]")


def _policy(tag: str, pods: RouterPods) -> dict[str, Any]:
    approvers = {"routes": {route: [tag] for route in pods.routes}, "exitNode": [tag] * pods.exit_node}
    return {
        "tagOwners": {tag: []},  # so only the controller's key can give it
        "autoApprovers": {field: value for field, value in approvers.items() if value},
        "nodeAttrs": [{"target": [tag], "attr": ["disable-captive-portal-detection"]}],
    }


def _check_server(arguments: Arguments, server: object) -> None:
    if not isinstance(server, RoutedServer):
        arguments.add("server must be a Headscale of this app")
    elif server._site.coordinator is not arguments.site.coordinator:
        arguments.add("server is in another App; declare both in one")
    elif server.cluster.identity != arguments.cluster.identity:
        arguments.add(f"{server.node.path} is in another cluster; declare the router in that cluster")
    elif server.controller is None and server._site is not arguments.site:
        # A controller that came with the router would also go with it, perhaps before it has expired the router's key.
        arguments.add(
            f"{server.node.path} is in another stack, and has no controller yet; "
            "first declare HeadscaleController(..., server=) beside it"
        )
    elif arguments.namespace not in (allowed := namespaces_of(server)):
        arguments.add(
            f"its key can only be kept in {', '.join(allowed)}; put the router there, or first declare "
            f"HeadscaleController(..., server=, namespaces=[{shown(arguments.namespace)}, ...])"
        )


def namespaces_of(server: RoutedServer) -> Sequence[str]:
    """The namespaces in which the server's controller keeps keys."""
    return server.controller.namespaces if server.controller else [server.namespace]


def check_replicas(problems: Problems, argument: str, value: int) -> None:
    check_number(problems, argument, value, 1, MAX_REPLICAS)
    if is_token(value):
        problems.add(f"{argument} must be known at synth, because each pod has a Secret; write the number")


def checked_route(problems: Problems, start: str, route: object) -> str:
    """Returns a route as headscale writes it. `start` begins a message, as "routes has" does."""
    if is_token(route):
        problems.add(f"{start} a value that only Terraform knows, but the policy needs it; give a fixed cluster_ip=")
        return ""
    try:
        interface = ipaddress.ip_interface(route if isinstance(route, str) and "%" not in route else "")
    except ValueError:
        problems.add(f"{start} {shown(route)}; write an IP address, or a range such as '10.0.0.0/24'")
        return ""
    network = interface.network
    taken = [each for each in RANGES.values() if network.overlaps(ipaddress.ip_network(each))]
    if interface.ip != network.network_address:
        problems.add(f"{start} {shown(route)}, which is not the start of its range; write '{network}'")
    elif not network.prefixlen:
        problems.add(f"{start} {shown(route)}, which is every address; use a SubnetRouter with exit_node=True")
    elif taken and network.prefixlen >= ipaddress.ip_network(taken[0]).prefixlen:
        problems.add(f"{start} {shown(route)}, which is in the tailnet's own range, {taken[0]}; use other addresses")
    elif network.is_loopback or network.is_multicast or network.is_unspecified:
        problems.add(f"{start} {shown(route)}, which no router can lead to; use an address that pods can reach")
    return str(network)
