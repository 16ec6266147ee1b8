"""What the issuers, certificates and ingress controllers of one cluster know of each other.

They are declared in any order and in any stack, so each one signs in here, and they look each other up at synth.
"""

from dataclasses import dataclass, field

from constructs_lib.acme.existing import Issuer
from constructs_lib.checks.errors import Call
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.synth.component import Component
from constructs_lib.synth.site import Site


@dataclass(frozen=True)
class Front:
    """An ingress controller, as far as a challenge depends on it."""

    owner: Component
    class_name: str
    servers: tuple[CoreDns, ...]
    """Those that get its hosts' records."""
    is_private: bool


@dataclass
class Registry:
    requests: dict[str, dict[str, str]] = field(default_factory=dict)
    """By the name of a ClusterIssuer, the hosts that it is asked for, each with the place that asks."""
    controllers: list[Front] = field(default_factory=list)
    defaults: dict[tuple[str, str], list[Component]] = field(default_factory=dict)
    """By the namespace and name of a Secret, the controllers that have it as their default certificate."""
    fronts: dict[str, dict[Front, None]] = field(default_factory=dict)
    """By host, the controllers that publish it."""
    exposers: dict[CoreDns, list[Component]] = field(default_factory=dict)
    """The controllers through which each server is reached."""
    installed: Component | None = None
    """The release of cert-manager, if the app has it."""

    @classmethod
    def of(cls, site: Site) -> "Registry":
        return site.coordinator.shared((site.cluster.identity, "certificates"), cls)

    def request(self, issuer: str, host: str, place: str) -> None:
        self.requests.setdefault(issuer, {}).setdefault(host, place)

    def add_controller(self, front: Front, default_secret: str | None) -> None:
        self.controllers.append(front)
        if default_secret:
            self.defaults.setdefault((front.owner.namespace, default_secret), []).append(front.owner)

    def add_host(self, front: Front, host: str, tls: object, call: Call) -> None:
        """An `Issuer` may name an AcmeIssuer of the app, which must then be able to prove the host."""
        self.fronts.setdefault(host, {})[front] = None
        if isinstance(tls, Issuer) and tls.kind == "ClusterIssuer":
            self.request(tls.name, host, f"{front.owner.node.path}, {call}")

    def fronts_of(self, host: str) -> list[Front]:
        """Returns the controllers that publish a host, or else those that publish a wildcard over it."""
        return list(self.fronts.get(host) or self.fronts.get(f"*.{host.partition('.')[2]}", {}))

    def public_front(self, host: str) -> Front | None:
        """Of several, one that writes the host's record wins, and then the first to publish it."""
        public = (front for front in self.fronts_of(host) if not front.is_private)
        return min(public, key=lambda front: not front.servers, default=None)
