"""Keeps the names that a machine needs to connect from depending on the tailnet that it is connecting to.

A client keeps its DNS settings while it is offline. It answers from the extra records first, then says that a name
under MagicDNS or an empty split entry does not exist, and then asks the resolvers of the longest split entry that
fits, or else the global ones (net/dns/resolver in Tailscale 1.102). No entry can hand a name back to the machine's own
resolver.
"""

import ipaddress
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any
from urllib.parse import urlsplit

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.tokens import is_token
from constructs_lib.headscale.config import Keys
from constructs_lib.headscale.config_rules import RANGES
from constructs_lib.headscale.settings import TAILSCALE_RELAYS

_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
DNS_PORT = 53
# A client has the addresses of these built in, and fails each query for any other (net/dns/publicdns in Tailscale).
_HTTPS_PROVIDERS = (
    "canadianshield.cira.ca cloudflare-dns.com dns.controld.com dns.google dns.mullvad.net dns.nextdns.io "
    "freedns.controld.com quad9.net wikimedia-dns.org"
).split()


class _Reach(IntEnum):
    """Whether a machine reaches an address while the tailnet is down."""

    NO = 0
    UNKNOWN = 1
    YES = 2


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    inside: Collection[str]
    """Addresses that only the tailnet leads to, such as the cluster IP of a CoreDns."""
    edge: Collection[str]
    """The addresses of the server's ingress."""
    edge_has_dns: bool
    published: Mapping[str, Sequence[str]]
    """The addresses of the hosts of that ingress."""
    policy: Mapping[str, Any]


@dataclass
class Outcome:
    records: dict[str, Sequence[str]] = field(default_factory=dict)
    """The extra records that keep those names resolving."""
    warnings: list[str] = field(default_factory=list)


def _plain(name: object) -> str:
    return str(name).lower().removesuffix(".")


def _is_under(name: str, domain: str) -> bool:
    return f".{name}".endswith(f".{_plain(domain)}")


def _host_of(url: object) -> str | None:
    """None if the host needs no DNS, or if only Terraform knows it."""
    authority = str(url or "").partition("//")[2].partition("/")[0]
    try:
        host = None if is_token(authority) else urlsplit(f"//{authority}").hostname
    except ValueError:
        return None
    return _plain(host) if host and not is_ip_address(host) else None


def _is_in(address: str, networks: Collection[str]) -> bool:
    return any(ipaddress.ip_address(address) in ipaddress.ip_network(each, strict=False) for each in networks)


def _is_unsupported(resolver: str) -> bool:
    if not resolver.startswith("https://") or is_token(resolver.partition("//")[2].partition("/")[0]):
        return False
    return not any(_is_under(_host_of(resolver) or "", provider) for provider in _HTTPS_PROVIDERS)


class Lockout:
    def __init__(self, keys: Keys, around: Surroundings) -> None:
        self._keys, self._around = keys, around
        approved = (around.policy.get("autoApprovers") or {}).get("routes") or {}
        self._routed = [route for route in approved if not route.endswith("/0")]
        # Without either, systemd-resolved and macOS may ask a split entry's resolvers themselves.
        self._records_come_first = keys.get("dns.magic_dns", True) or keys.get("dns.override_local_dns", True)

    def prevented(self) -> Outcome:
        """Raises ConfigError for each name that would be lost and whose address is not known."""
        outcome, problems = Outcome(), []
        needed = {
            _host_of(self._keys.get("oidc.issuer")): "the OIDC provider",
            _host_of(self._keys["server_url"]): "the login host",  # which is also the embedded relay's
        }
        for host, role in needed.items():
            if host and (problem := self._keep(host, f"{role} {host}", outcome)):
                problems.append(problem)
        if problems:
            raise ConfigError(*problems)
        outcome.warnings += [*self._relays(), *self._unusable_resolvers()]
        return outcome

    def _keep(self, host: str, what: str, outcome: Outcome) -> str | None:
        records = self._keys.get("dns.extra_records", ())
        if given := [each["value"] for each in records if _plain(each["name"]) == host]:
            if all(map(self._is_inside, given)):
                return (
                    f"extra_records or a private ingress leads {what} into the tailnet, so a machine that is offline "
                    "stays so; publish that host in public instead"
                )
            if all(
                is_ip_address(each) and each not in self._around.edge and _is_in(each, self._routed) for each in given
            ):
                outcome.warnings.append(
                    f"extra_records gives {what} an address behind a subnet router; unless machines also reach that "
                    "by themselves, one that is offline stays so"
                )
            if self._records_come_first:
                return None
        reach, cause = self._resolution(host)
        if reach is _Reach.YES:
            return None
        fix = self._fix(host)
        if reach is _Reach.UNKNOWN or "dns.extra_records_path" in self._keys:
            outcome.warnings.append(f"{cause}; if {what} then resolves only while the tailnet is up, {fix}")
        elif self._records_come_first and (addresses := self._around.published.get(host)):
            outcome.records[host] = addresses
            outcome.warnings.append(
                f"{cause}, so {what} gets an extra record for {', '.join(addresses)}, and the public hosts beside it "
                "resolve only through the tailnet; give split_dns only the private names, or write that record yourself"
            )
        else:
            return f"{cause}, so a machine that is offline cannot resolve {what}, and stays offline; {fix}"
        return None

    def _fix(self, host: str) -> str:
        record = f"add extra_records={{{host!r}: its public address}}"
        return f"give split_dns only the private names, or {record}" + " and magic_dns=True" * (
            not self._records_come_first
        )

    def _resolution(self, host: str) -> tuple[_Reach, str]:
        """Whether a name resolves while the tailnet is down, and the setting that decides it."""
        split = self._keys.get("dns.nameservers.split", {})
        covering = sorted((domain for domain in split if _is_under(host, domain)), key=lambda each: len(_plain(each)))
        if self._keys.get("dns.magic_dns", True) and _is_under(host, base := self._keys["dns.base_domain"]):
            return _Reach.NO, f"base_domain {base} has only machines"
        if empty := [domain for domain in covering if not split[domain]]:
            return _Reach.NO, f"split_dns gives {empty[0]} no resolver"
        if covering:
            return self._through(split[covering[-1]], f"split_dns sends {covering[-1]}")
        return self._global()

    def _global(self) -> tuple[_Reach, str]:
        if not self._keys.get("dns.override_local_dns", True):
            return _Reach.YES, ""
        return self._through(self._keys["dns.nameservers.global"], "nameservers sends every name")

    def _through(self, resolvers: Sequence[str], setting: str) -> tuple[_Reach, str]:
        reach = max(map(self._reach, resolvers))  # a client asks them all
        where = "only the tailnet reaches" if reach is _Reach.NO else "may be private"
        where = "Tailscale cannot use" if all(map(_is_unsupported, resolvers)) else where
        return reach, f"{setting} to a resolver that {where}"

    def _is_inside(self, address: str) -> bool:
        return address in self._around.inside or (is_ip_address(address) and _is_in(address, RANGES.values()))

    def _reach(self, resolver: str) -> _Reach:
        if resolver.startswith("https://"):
            return _Reach.NO if _is_unsupported(resolver) else _Reach.YES
        if self._is_inside(resolver):
            return _Reach.NO
        if resolver in self._around.edge:
            return _Reach.YES
        if not is_ip_address(resolver):
            return _Reach.UNKNOWN
        # An office's machines may reach a private address by themselves, also one that a router advertises.
        return _Reach.UNKNOWN if _is_in(resolver, [*_PRIVATE, *self._routed]) else _Reach.YES

    def _unusable_resolvers(self) -> Iterator[str]:
        lists = [self._keys.get("dns.nameservers.global", ()), *self._keys.get("dns.nameservers.split", {}).values()]
        for resolver in dict.fromkeys(each for listed in lists for each in listed or ()):
            if _is_unsupported(resolver):
                yield (
                    f"its resolver at {_host_of(resolver) or 'an https:// address'} will answer nothing, as Tailscale "
                    "1.102 uses HTTPS only with well-known providers such as NextDNS; give the resolver's IP address"
                )
            elif resolver in self._around.edge and not self._around.edge_has_dns:
                yield f"its resolver {resolver} is its ingress, which has no port {DNS_PORT}; expose() a CoreDns there"

    def _relays(self) -> Iterator[str]:
        """Tailscale's own list has the addresses of its relays. What another list has is not known at synth."""
        lists = [url for url in self._keys.get("derp.urls", ()) if url != TAILSCALE_RELAYS]
        lists += self._keys.get("derp.paths", ())
        for each in lists:
            reach, cause = self._resolution(host) if (host := _host_of(each)) else self._global()
            if reach is not _Reach.YES:
                yield f"{cause}, so give each relay in your own list of relays its IPv4 and IPv6 address there"
                return
