"""Tracks a controller's TCP and UDP ports, and picks the ones that the code does not name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from constructs_lib.checks.arguments import MAX_PORT, check_number, short_hash
from constructs_lib.checks.errors import Call, ConfigError, Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.ingress.allocator import DEFAULT_RANGE, Ledger, PortAllocator
from constructs_lib.ingress.backend import Backend
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.stream import Stream
from constructs_lib.kube.cluster_settings import DEFAULT_NODE_PORT_RANGE
from constructs_lib.synth.claims import NODE_PORT, Claim, Unique
from constructs_lib.synth.component import Component
from constructs_lib.synth.service import ServiceSettings
from constructs_lib.synth.service_ref import ServiceRef

# SSH, etcd, the API server, the kubelet, kube-proxy and the other controllers. A node port would hide them.
_NODES_OWN_PORTS = frozenset({22, 2379, 2380, 6443, 10249, 10250, 10256, 10257, 10259})
_CONTROLLER_PORT = Unique[int, str, str]("port {}/{} of {}", "give one of them another port=")
ADDRESS_PORT = Unique[int, str, str]("port {}/{} at {}", "give one of them another port=")


class OpenPort:
    """What `expose` returns. Reading a port that the allocator has not picked yet makes it pick now, not at synth."""

    def __init__(self, stream: Callable[[], Stream]) -> None:
        self._stream = stream

    @property
    def port(self) -> int:
        return self._stream().port

    @property
    def node_port(self) -> int | None:
        return self._stream().node_port


@dataclass
class _Request:
    call: Call
    backends: Sequence[Backend]
    node_port: int | None
    key: str
    """Its key in the lock file."""
    streams: list[Stream] = field(default_factory=list)


class Ports:
    def __init__(
        self, owner: Component, engine: Engine, service: ServiceSettings, allocator: PortAllocator | None
    ) -> None:
        site = owner._site
        self._owner, self._site, self._engine, self._service, self._allocator = owner, site, engine, service, allocator
        self._name = f"{engine.settings.namespace}/{engine.settings.name}"
        self._cluster = site.cluster.identity
        self._requests: list[_Request] = []
        self._edge_ports: dict[int, int] = {}  # by node port
        self._ledger: Ledger | None = None
        if allocator is not None:
            with site.coordinator.checking(owner, Call("port_allocator")):
                self._ledger = site.coordinator.shared(allocator.file.resolve(), lambda: self._open_ledger(allocator))

    def _open_ledger(self, allocator: PortAllocator) -> Ledger:
        ledger, coordinator = Ledger(allocator), self._site.coordinator

        def save() -> None:
            # After a refusal, some services may have no port yet, and saving would drop their lines.
            if coordinator.for_deploy and not coordinator.problems:
                ledger.save()

        coordinator.at_synth(self._owner, save, last=True)
        return ledger

    def hold_node_port(self, call: Call, node_port: int, port: int) -> None:
        """The two protocols of one edge port may share a node port. Nothing else may."""
        if not is_token(node_port) and self._edge_ports.get(node_port) != port:
            self._edge_ports.setdefault(node_port, port)
            self._owner._claim(NODE_PORT(node_port, fix="give one of them another node_port="), call)
            self._site.plan_checks.add_node_port(node_port, self._name)

    def add(
        self, call: Call, service: ServiceRef, backends: Sequence[Backend], port: int | None, node_port: int | None
    ) -> OpenPort:
        with Problems() as problems:
            for argument, number in (("port", port), ("node_port", node_port)):
                if is_token(number):
                    problems.add(f"{argument} is a CDKTF token, but ports are checked at synth; write the number")
            if port is not None:
                check_number(problems, "port", port, 1, MAX_PORT)
            elif self._allocator is None:
                problems.add("has no port; pass port=, or give the controller port_allocator=PortAllocator()")
            self._service.check_node_port(problems, self._site.cluster, "node_port", node_port)
        keys = {p: f"{self._name} -> {backends[0]}:{'late' if is_token(p.port) else p.port}" for p in service.ports}
        request = _Request(call, backends, node_port, keys[backends[0].port])
        if port is not None:
            self._open(request, port)
        elif self._ledger is not None:
            self._ledger.want(request.key, set(keys.values()))
        self._requests.append(request)
        return OpenPort(lambda: self._settled(request)[0])

    def streams(self) -> list[Stream]:
        """This must run at synth, when every port that the code names is known."""
        for request in sorted(self._requests, key=lambda request: request.key):
            if self._ledger is not None:
                with self._site.coordinator.checking(self._owner, request.call):
                    self._settled(request)
        by_port = {(s.port, s.protocol): s for request in self._requests for s in request.streams}
        return [by_port[key] for key in sorted(by_port)]

    def _settled(self, request: _Request) -> list[Stream]:
        if not request.streams:
            if self._ledger is None or self._allocator is None:
                raise ConfigError(*self._site.coordinator.problems)  # the lock file was refused
            port_range = self._allocator.port_range or self._default_range()
            final = self._site.coordinator.resolved
            port = self._ledger.port(request.key, port_range, lambda port: self._is_free(request, port), final=final)
            if self._service.type == "NodePort" and request.node_port is None:
                with Problems() as problems:  # a picked port means nothing unless clients can reach it
                    self._service.check_node_port(problems, self._site.cluster, "the picked node port", port)
            self._open(request, port)
        return request.streams

    def _default_range(self) -> tuple[int, int]:
        low, high = self._site.cluster.node_port_range
        if self._service.type != "NodePort" or (low <= DEFAULT_RANGE[0] and DEFAULT_RANGE[1] <= high):
            return DEFAULT_RANGE
        return self._usual_node_ports()

    def _usual_node_ports(self) -> tuple[int, int]:
        """Returns the top of the cluster's range, because a widened range reaches down to ports that the nodes use
        themselves.
        """
        low, high = self._site.cluster.node_port_range
        return max(low, high - (DEFAULT_NODE_PORT_RANGE[1] - DEFAULT_NODE_PORT_RANGE[0])), high

    def _open(self, request: _Request, port: int) -> None:
        for backend in request.backends:
            if port in (kept := self._engine.kept_ports[backend.port.protocol]):
                raise ConfigError(
                    f"{self._engine.name} keeps port {port}/{backend.port.protocol} for itself; "
                    f"use none of {', '.join(map(str, sorted(kept)))}"
                )
        for claim in self._claims(request, port):
            self._owner._claim(claim, request.call)
        if node_port := self._node_port(request, port):
            self.hold_node_port(request.call, node_port, port)
        if request.node_port is None and self._could_be_node_port(port) and node_port != port:
            self._owner._warn(
                f"{request.call}: nodes use port {port} themselves, so its node port is {node_port}; "
                f"pass node_port={port} to use it anyway"
            )
        request.streams = [Stream(port=port, node_port=node_port, backend=backend) for backend in request.backends]

    def _node_port(self, request: _Request, port: int) -> int | None:
        """Always picks the node port. The provider matches node ports by position, so a new port would shift the
        others.
        """
        if self._service.type == "ClusterIP" or request.node_port is not None:
            return request.node_port
        if self._could_be_node_port(port) and port not in _NODES_OWN_PORTS:
            return port
        low, high = self._usual_node_ports()
        return low + (int(short_hash(self._name), 16) + port) % (high - low + 1)  # so that near ports never collide

    def _could_be_node_port(self, port: int) -> bool:
        low, high = self._site.cluster.node_port_range
        return self._service.type == "NodePort" and low <= port <= high

    def _claims(self, request: _Request, port: int) -> list[Claim]:
        claims = []
        for protocol in (backend.port.protocol for backend in request.backends):
            claims.append(_CONTROLLER_PORT(port, protocol, self._name))
            claims += [ADDRESS_PORT(port, protocol, address) for address in self._engine.settings.known_addresses]
        return claims

    def _is_free(self, request: _Request, port: int) -> bool:
        claims = self._claims(request, port)
        if request.node_port is None and (node_port := self._node_port(request, port)):
            claims.append(NODE_PORT(node_port))
        kept = any(port in ports for ports in (_NODES_OWN_PORTS, *self._engine.kept_ports.values()))
        return not kept and not any(self._site.coordinator.owner(self._cluster, claim) for claim in claims)
