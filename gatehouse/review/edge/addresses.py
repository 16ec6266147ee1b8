"""Compares lists of address ranges by the addresses that they cover."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_network
from typing import Self

_Range = IPv4Network | IPv6Network


@dataclass(frozen=True)
class Addresses:
    ranges: tuple[_Range, ...] = ()
    """Sorted and merged, so two lists that cover the same addresses are equal."""

    @classmethod
    def parse(cls, texts: Iterable[object]) -> Self | None:
        """Returns None if a member is not an address or a range."""
        try:
            found = [ip_network(str(text).strip(), strict=False) for text in texts]
        except ValueError:
            return None
        four = collapse_addresses(each for each in found if isinstance(each, IPv4Network))
        six = collapse_addresses(each for each in found if isinstance(each, IPv6Network))
        return cls((*four, *six))

    def inside(self, other: Self) -> Self:
        """The ranges that `other` covers whole."""
        return type(self)(tuple(filter(other._covers, self.ranges)))

    def beyond(self, other: Self) -> Self:
        """The ranges that have an address which `other` lacks."""
        return type(self)(tuple(each for each in self.ranges if not other._covers(each)))

    def _covers(self, wanted: _Range) -> bool:
        if not (index := bisect_right(self.ranges, _start(wanted), key=_start)):
            return False
        nearest = self.ranges[index - 1]
        return nearest.version == wanted.version and int(nearest.broadcast_address) >= int(wanted.broadcast_address)

    @property
    def has_everyone(self) -> bool:
        return any(each.prefixlen == 0 for each in self.ranges)

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __str__(self) -> str:
        return ", ".join(map(_in_words, self.ranges)) or "no address"


def _start(network: _Range) -> tuple[int, int]:
    return network.version, int(network.network_address)


def _in_words(network: _Range) -> str:
    if network.prefixlen == 0:
        return f"every IPv{network.version} address"
    return str(network.network_address if network.num_addresses == 1 else network)
