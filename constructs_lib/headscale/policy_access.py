"""Evaluates a checked policy, following policy/v2/compiled.go and filter.go in headscale 0.29.2.

headscale resolves names to the addresses of machines. No machine is known here, so users and tags stand for theirs.
"""

import ipaddress
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from constructs_lib.checks.arguments import MAX_PORT
from constructs_lib.headscale import policy_words as words
from constructs_lib.headscale.policy_words import ANY_ADDRESS, EVERY, INTERNET, MEMBERS, SELF, TAGGED, Network

TAILNET = [ipaddress.ip_network(text) for text in ("100.64.0.0/10", "fd7a:115c:a1e0::/48")]
_PUBLIC = [ipaddress.ip_network(text) for text in ("0.0.0.0/0", "2000::/3")]  # util.TheInternet, with the next line
_PRIVATE = [*map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16")), *TAILNET]


class Use(StrEnum):
    CONNECT = "connect"
    SSH = "accept"
    SSH_CHECK = "check"
    APP = "app"
    TAG = "tag"
    ROUTE = "route"
    ATTRIBUTE = "attribute"


class Right(NamedTuple):
    use: Use
    target: str
    """A user, a tag, a network, `*` or an autogroup. It is empty for an attribute."""
    detail: str = ""
    """The protocol, account, capability or attribute. No protocol means TCP, UDP and ICMP."""
    via: str = ""
    first: int = 0
    last: int = MAX_PORT
    terms: str = ""
    """An SSH rule's other settings."""


def within(inner: Network, outer: Network) -> bool:
    return outer.prefixlen <= inner.prefixlen and inner.network_address in outer


def overlap(one: Network, other: Network) -> bool:
    return within(one, other) or within(other, one)


def includes(outer: str, inner: str) -> bool:
    """True if a rule for the target `outer` is sure to hold for all of `inner`."""
    if outer in (inner, EVERY):
        return True
    if net := words.network(inner):
        if outer == INTERNET:
            return any(within(net, each) for each in _PUBLIC) and not any(overlap(net, each) for each in _PRIVATE)
        return bool((around := words.network(outer)) and within(net, around))
    return outer == {"user": MEMBERS, SELF: MEMBERS, "tag": TAGGED}.get(words.kind_of(inner))


def may_be_the_same(one: str, other: str) -> bool:
    """True for `ann@` and `ann@example.test`, as headscale finds a user by name or by email."""
    return "@" in one and "@" in other and any(f"{a.partition('@')[0]}@" == b for a, b in ((one, other), (other, one)))


def _text(value: str | Iterable[str]) -> str:
    return value if isinstance(value, str) else " ".join(sorted(value))


class Access:
    """What a policy allows. Groups are replaced by their users, and hosts by their networks."""

    def __init__(self, policy: Mapping[str, Any]) -> None:
        self._policy = policy
        self.limits = "acls" in policy or "grants" in policy
        """False if every machine reaches every other."""
        self.host_names = {str(words.network(text)): name for name, text in policy.get("hosts", {}).items()}
        self.rules: list[frozenset[Right]] = []
        self._by_source: dict[str, set[int]] = defaultdict(set)
        for sources, rights in (*self._connections(), *self._others()):
            for source in self.resolve(sources):
                self._by_source[source].add(len(self.rules))
            self.rules.append(frozenset(rights))
        self._networks = {source: net for source in self._by_source if (net := words.network(source))}

    @property
    def sources(self) -> set[str]:
        """The users, tags, networks and autogroups that some rule is for."""
        return set(self._by_source)

    @property
    def users(self) -> set[str]:
        named = {*self.resolve(self._policy.get("groups", {})), *self._by_source}
        named |= {right.target for rule in self.rules for right in rule}
        return {each for each in named if words.kind_of(each) == "user"}

    @property
    def tags(self) -> set[str]:
        return set(self._policy.get("tagOwners", {}))

    def resolve(self, aliases: Iterable[str]) -> list[str]:
        found: list[str] = []
        for alias in map(str.strip, aliases):
            match words.kind_of(alias):
                case "group":
                    found += map(words.user_alias, self._policy["groups"][alias])
                case "user":
                    found.append(words.user_alias(alias))
                case "host":
                    found.append(str(words.network(self._policy["hosts"][alias])))
                case "address":
                    found.append(str(words.network(alias)))
                case _:
                    found.append(alias)
        return found

    def rules_for(self, source: str) -> frozenset[int]:
        """Returns the indexes of the rules that are sure to hold for all of `source`."""
        names = {source, ANY_ADDRESS}
        if net := words.network(source):
            names |= {name for name, around in self._networks.items() if within(net, around)}
            names |= {EVERY for each in TAILNET if within(net, each)}
        elif source != ANY_ADDRESS:
            names |= {name for name in (EVERY, MEMBERS, TAGGED) if includes(name, source)}
        return frozenset(index for name in names for index in self._by_source.get(name, ()))

    def rights_by_name(self, source: str) -> set[Right]:
        """Returns the rights of the rules that list exactly `source`."""
        return {right for index in self._by_source.get(source, ()) for right in self.rules[index]}

    def rights(self, source: str) -> set[Right]:
        """A tagged machine has no user, so a rule for `autogroup:self` gives it nothing."""
        is_person = includes(MEMBERS, source)
        found = (right for index in self.rules_for(source) for right in self.rules[index])
        return {right for right in found if is_person or right.target != SELF}

    def _connections(self) -> Iterator[tuple[Iterable[str], Iterable[Right]]]:
        if not self.limits:
            yield [ANY_ADDRESS], [Right(Use.CONNECT, EVERY)]
        for rule in self._policy.get("acls", ()):
            for alias, ports in map(words.split_destination, rule["dst"]):
                yield rule["src"], self._ports([alias], rule.get("proto", ""), ports)
        for rule in self._policy.get("grants", ()):
            for via in rule.get("via") or [""]:
                for protocol, _, ports in (each.rpartition(":") for each in rule.get("ip", ())):
                    yield rule["src"], self._ports(rule["dst"], protocol, ports, via)
            for name, values in () if rule.get("via") else rule.get("app", {}).items():
                detail = f"{name} {json.dumps(values, sort_keys=True)}" if values else name
                yield rule["src"], [Right(Use.APP, target, detail) for target in self.resolve(rule["dst"])]

    def _ports(self, aliases: Iterable[str], protocol: str, ports: str, via: str = "") -> list[Right]:
        ranges = [part.split("-") for part in (f"0-{MAX_PORT}" if ports == EVERY else ports).split(",")]
        name = words.protocol_name(protocol)
        return [
            Right(Use.CONNECT, target, name, via, int(ends[0]), int(ends[-1]))
            for target in self.resolve(aliases)
            for ends in ranges
        ]

    def _others(self) -> Iterator[tuple[Iterable[str], Iterable[Right]]]:
        for rule in self._policy.get("ssh", ()):
            use, targets = Use(rule["action"].strip()), self.resolve(rule["dst"])
            terms = ", ".join(f"{name} {_text(rule[name])}" for name in ("checkPeriod", "acceptEnv") if rule.get(name))
            yield rule["src"], [Right(use, to, user.strip(), terms=terms) for to in targets for user in rule["users"]]
        for tag in self.tags:
            yield self._owners(tag), [Right(Use.TAG, tag)]
        approvers = self._policy.get("autoApprovers", {})
        for route, sources in approvers.get("routes", {}).items():
            yield sources, [Right(Use.ROUTE, str(words.network(route)))]
        yield approvers.get("exitNode", ()), [Right(Use.ROUTE, INTERNET)]
        for rule in self._policy.get("nodeAttrs", ()):
            yield rule["target"], [Right(Use.ATTRIBUTE, "", name) for name in rule.get("attr", ())]

    def _owners(self, tag: str) -> set[str]:
        """The users and groups that own a tag, also through the tags that own it."""
        owners: Mapping[str, Iterable[str]] = self._policy["tagOwners"]
        found: set[str] = set()
        waiting = [tag]
        while waiting:
            new = {*owners.get(waiting.pop(), ())} - found
            found |= new
            waiting += new
        return found - owners.keys()
