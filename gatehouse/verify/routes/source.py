"""Which address a controller sees when this machine asks it. Behind NAT or a tunnel, only its kind is known."""

import socket
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Self

from gatehouse.cluster.constants import NODE_IP, POD_NETWORK
from gatehouse.verify.reach import Address, Forwarded

Network = IPv4Network | IPv6Network

_PRIVATE = "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 ::1/128 fc00::/7 fe80::/10"
PRIVATE = tuple(map(ip_network, _PRIVATE.split()))


@dataclass(frozen=True)
class Source:
    words: str
    networks: tuple[Network, ...] | None
    """The address is in one of these. None stands for any public address."""

    @classmethod
    def of_embedded_cluster(cls) -> Self:
        """A forwarded port connects from the node, which has a second address among the pods."""
        own = NODE_IP, str(ip_network(POD_NETWORK)[1])
        return cls(f"the node's address, {' or '.join(own)}", tuple(map(ip_network, own)))

    @classmethod
    def towards(cls, at: Address, *, embedded: bool = False) -> Self:
        """`embedded` is true if `at` is from the `LiveCluster` of an embedded cluster."""
        if isinstance(at, Forwarded):
            loopback = ip_network("127.0.0.1"), ip_network("::1")
            return cls("the pod's own loopback address, through the API server", loopback)
        if embedded:
            return cls.of_embedded_cluster()
        try:
            family, kind, _, _, address = socket.getaddrinfo(*at, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, kind) as probe:
                probe.connect(address)  # this only picks a route, and sends nothing
                return cls.between(probe.getsockname()[0], str(address[0]))
        except OSError:
            return cls("an unknown address", (ip_network("0.0.0.0/0"), ip_network("::/0")))

    @classmethod
    def between(cls, own: str, peer: str) -> Self:
        mine, theirs = (ip_network(address.partition("%")[0]) for address in (own, peer))
        if not _is_private(mine):
            return cls(own, (mine,))
        return cls(f"a private address ({own})", PRIVATE) if _is_private(theirs) else cls("a public address", None)

    def may_be_in(self, ranges: Iterable[str]) -> bool:
        listed = [ip_network(each, strict=False) for each in ranges]
        if self.networks is None:
            return not all(map(_is_private, listed))
        return any(own.overlaps(each) for own in self.networks for each in listed if own.version == each.version)


def _is_private(network: Network) -> bool:
    return any(network[0] in each and network[-1] in each for each in PRIVATE)
