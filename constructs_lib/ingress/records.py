"""The hosts of a controller that need DNS records."""

from collections.abc import Sequence

from constructs_lib.checks.errors import Call, ConfigError
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.ingress import stack_order
from constructs_lib.ingress.served import ServedRecord
from constructs_lib.synth.component import Component
from constructs_lib.synth.site import Site


class Records:
    def __init__(self, owner: Component, dns: CoreDns | None, addresses: Sequence[str]) -> None:
        self._owner, self._dns, self._addresses = owner, dns, addresses
        self._hosts: set[str] = set()
        self._read: Call | None = None

    def add(self, call: Call, host: str, record: bool | None, site: Site) -> None:
        """`record` is that argument of the call, and `site` the stack that deploys its route."""
        if record and self._dns is None:
            raise ConfigError("record is True, but the controller has no dns; give it dns= and addresses=")
        if record is False:
            return
        if self._dns is not None:
            self._dns.published.add(host, self._addresses, f"{self._owner.node.path}, {call}")
            site.coordinator.prefer_order(site.stack, after=self._dns._site.stack, rank=stack_order.APP_AFTER_DNS)
        if self._read and host not in self._hosts:
            self._owner._warn(f"{call} adds {host} after {self._read} was read; read that after the last call")
        self._hosts.add(host)

    def read(self) -> tuple[ServedRecord, ...]:
        """A token among the addresses stands for an IPv4 address."""
        self._read = self._read or Call(".records")
        by_type: dict[str, list[str]] = {}
        for address in self._addresses:
            by_type.setdefault("A" if is_token(address) or ":" not in address else "AAAA", []).append(address)
        return tuple(
            ServedRecord(name=host, type=kind, values=tuple(by_type[kind]))
            for host in sorted(self._hosts)
            for kind in sorted(by_type)
        )
