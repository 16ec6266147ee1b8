"""Who can reach what, as plain values. A team's own rules get these, so a released field never changes."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class Way(StrEnum):
    """A way in. Whatever has any other way in can also be reached from inside the cluster."""

    LOAD_BALANCER = "load balancer"
    """Also a Service's external IP."""
    INTERNAL_LOAD_BALANCER = "internal load balancer"
    """One that its annotations keep inside a cloud's network."""
    NODE_PORT = "node port"
    HOST_PORT = "host port"
    UNKNOWN = "unknown"
    """The controller is not in the reviewed stacks, or only Terraform will know the Service's type."""
    TAILNET = "tailnet"
    CLUSTER = "cluster only"

    @property
    def public(self) -> bool:
        """An unknown way counts as public. So does an internal load balancer, as a cloud may ignore its annotation."""
        return self not in (Way.TAILNET, Way.CLUSTER)


@dataclass(frozen=True, order=True)
class Guard:
    """Something that keeps a client out."""

    kind: Literal["allow-list", "login", "client certificate", "rate limit", "other"]
    """`other` may be a guard, as a middleware that the review cannot see or does not know."""
    detail: str = ""
    """What decides, in words. It never has a password or a hash."""
    addresses: tuple[str, ...] = ()
    """The ranges that an allow-list lets in, such as `10.0.0.0/8`. It is empty if they are not known."""


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """One thing that a client can ask for, at one controller, Service or DNS server."""

    kind: Literal["route", "port", "zone", "resolver"]
    host: str = ""
    """A route's host, or `*` for any. The name of a zone, or of what a resolver forwards, with `.` for every name."""
    path: str = ""
    """A route's path."""
    match: Literal["prefix", "exact", "regex"] = "prefix"
    port: str = ""
    """A port's number and protocol, such as `53/UDP`."""
    ways: tuple[Way, ...] = (Way.CLUSTER,)
    through: str = ""
    """A route's ingress class, or `Gateway namespace/name`. For the others, the Service, workload or DNS server."""
    guards: tuple[Guard, ...] = ()
    backend: str = ""
    """Where requests go, such as a Service as namespace/name. It is empty if the endpoint itself answers."""
    stack: str = ""
    backend_ports: tuple[str, ...] = ()
    """For a route of an Ingress or a Gateway, the ports that get its requests, each as namespace/name:port."""
    cluster: str = ""
    """The name of the first stack in its cluster, or "" if all the reviewed stacks are in one."""

    @property
    def public(self) -> bool:
        """True if a way in leads here from outside the cluster and the tailnet, whatever the guards are."""
        return any(way.public for way in self.ways)

    @property
    def internal(self) -> bool:
        """True if its only load balancers are internal. Their nodes are taken to be in the same network."""
        return Way.INTERNAL_LOAD_BALANCER in self.ways and not {Way.LOAD_BALANCER, Way.UNKNOWN} & {*self.ways}

    @property
    def name(self) -> str:
        """Such as `shop.example.test/admin`, `corp.test` or `edge/public 53/UDP`."""
        return f"{self.through} {self.port}" if self.kind == "port" else self.host + self.path


@dataclass(frozen=True, kw_only=True)
class Mount:
    """A folder of a workload that is on a claim. The workload and the claim are given as namespace/name."""

    workload: str
    path: str
    claim: str
    stack: str = ""
    cluster: str = ""


@dataclass(frozen=True, kw_only=True)
class Backend:
    """A Service, as namespace/name, with the numbers of its ports and the image repositories of its pods."""

    name: str
    ports: tuple[str, ...] = ()
    repositories: tuple[str, ...] = ()
    cluster: str = ""


@dataclass(frozen=True)
class Snapshot:
    """All the reviewed stacks on one side of a deploy."""

    endpoints: tuple[Endpoint, ...] = ()
    mounts: tuple[Mount, ...] = ()
    backends: tuple[Backend, ...] = ()


@dataclass(frozen=True)
class Exposure:
    before: Snapshot = Snapshot()
    after: Snapshot = Snapshot()
