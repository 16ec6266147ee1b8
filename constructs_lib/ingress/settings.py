"""The settings of a controller that are the same for every engine."""

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name, check_number, is_ip_address
from constructs_lib.checks.errors import Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.ingress.limits import BodySize
from constructs_lib.ingress.text import check_headers
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.pods.rolling import RollingUpdate

Spread = Literal["preferred", "required", "none"]

MAX_NAME_LENGTH = 45  # a release name has 53 characters, and an engine may add a suffix
HTTP_PORT = 80
HTTPS_PORT = 443


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: str
    namespace: str
    cluster_domain: str
    addresses: Sequence[str]
    load_balancer: bool
    node_ports: tuple[int | None, int | None] | None
    """Those that the code names for HTTP and HTTPS. None if its Service has no node ports."""
    class_name: str
    controller_value: str | None
    default_class: bool
    replicas: int
    spread: Spread
    rolling_update: RollingUpdate | None
    host_network: bool
    host_ports: bool
    max_body_size: BodySize | None
    response_headers: Mapping[str, str | None]
    default_tls: str | None
    """The name of a Secret in its namespace."""
    sees_clients: bool
    """True if no node replaces the source address of a connection."""
    trusted_proxies: Sequence[str]
    proxy_protocol: bool
    access_log: bool | None
    metrics: bool | None
    image: Image
    router_image: Image
    pod_spec: Mapping[str, Any]
    resources: Resources
    values: Mapping[str, Any]

    def check(self, problems: Problems) -> None:
        check_name(problems, "class_name", self.class_name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
        check_number(problems, "replicas", self.replicas, 1)
        check_headers(problems, "response_headers", self.response_headers)
        if self.proxy_protocol and not self.trusted_proxies:
            problems.add("proxy_protocol lets a peer claim any address; list the load balancer's in trusted_proxies=")
        if everyone := [network for network in self.trusted_proxies if network.endswith("/0")]:
            problems.add(f"trusted_proxies has {everyone[0]}, so any client could forge its address; list the proxies")

    @property
    def known_addresses(self) -> list[str]:
        return [str(ipaddress.ip_address(address)) for address in self.addresses if is_ip_address(address)]

    @property
    def on_host(self) -> bool:
        """True if its pods use their node's own ports, so that only one fits on a node."""
        return self.host_network or self.host_ports

    @property
    def dns_policy(self) -> str:
        return "ClusterFirstWithHostNet" if self.host_network else "ClusterFirst"

    def strategy(self) -> Object:
        update = self.rolling_update
        if update is None and self.on_host:
            if self.replicas == 1:
                return deployment.STOP_FIRST  # Helm would not wait for the one pod of a rolling update
            update = RollingUpdate(max_surge=0, max_unavailable=1)  # an extra pod might find no free node
        return deployment.rolling(update.max_surge, update.max_unavailable) if update else deployment.START_FIRST

    def spread_constraints(self, selector: Mapping[str, str]) -> list[Object]:
        return [] if self.spread == "none" else [deployment.spread(selector, required=self.spread == "required")]

    def warnings(self) -> list[str]:
        if self.rolling_update is None and self.on_host and self.replicas == 1:
            return ["its one pod holds the node's ports, so each change stops it first; use more replicas and nodes"]
        if self.rolling_update is None or is_token(self.replicas):
            return []
        extra, missing = self.rolling_update.counts(self.replicas)
        if self.on_host and extra and not missing:
            return [f"with host ports, rolling_update needs more than {self.replicas} nodes; or allow 1 unavailable"]
        return self.rolling_update.warnings(self.replicas)
