"""Checks the meaning of a well-formed policy, following `Policy.validate` in headscale 0.29."""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta

from constructs_lib.checks.arguments import MAX_PORT
from constructs_lib.checks.errors import nearest, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.headscale.durations import go_duration
from constructs_lib.headscale.policy_shape import Fields, Report, Word
from constructs_lib.headscale.policy_words import PROTOCOLS, kind_of, network, split_destination

MAX_CHECK_PERIOD = timedelta(hours=168)  # SSHCheckPeriodMax
MAX_SUGGESTIONS = 20  # each suggestion is compared with every defined name, which is slow

# The kinds of alias that each place takes. An autogroup is its own kind.
_OWNERS = ("user", "group", "tag")
_NODES = (*_OWNERS, "autogroup:member", "autogroup:tagged")
_TARGETS = (*_NODES, "host", "address", "*")
_SOURCES = (*_TARGETS, "autogroup:danger-all")
_DESTINATIONS = (*_TARGETS, "autogroup:self", "autogroup:internet")
_SSH_DESTINATIONS = ("user", "tag", "autogroup:member", "autogroup:tagged", "autogroup:self")
_PEOPLE = ("user", "group", "autogroup:member")

_DEFINED_IN = {"group": "groups", "tag": "tagOwners", "host": "hosts"}
_WITH_PORTS = ("", "tcp", "udp", "sctp", "6", "17", "132")
_OPEN_CAPABILITIES = [f"tailscale.com/cap/{name}" for name in ("drive", "relay", "webui", "kubernetes", "tsidp")]


class Rules:
    def __init__(self, policy: Fields, report: Report) -> None:
        self._policy, self._report = policy, report
        self._suggestions = 0
        self._checked: set[tuple[int, str]] = set()

    def check(self) -> None:
        self._definitions()
        for field, needs, check in (
            ("acls", ("action", "src", "dst"), self._acl),
            ("grants", ("src", "dst"), self._grant),
            ("ssh", ("action", "src", "dst", "users"), self._ssh),
            ("nodeAttrs", ("target",), self._node_attributes),
            ("tests", ("src",), self._test),
            ("sshTests", ("src", "dst"), self._ssh_test),
        ):
            for rule in self._policy.get(field, ()):
                if missing := [name for name in needs if name not in rule.given]:
                    self._report(rule.place, f"has no {' or '.join(missing)}; add that")
                check(rule)

    def _wrong(self, word: Word, fix: str) -> None:
        self._report(word, f"is {shown(word)}; {fix}")

    def _alias(self, word: Word, allowed: Sequence[str], alias: str | None = None) -> str:
        """Checks an alias, and returns its kind."""
        alias = word.strip() if alias is None else alias
        kind = kind_of(alias)
        if kind not in allowed:
            may_be_user = kind == "host" and "user" in allowed and alias not in self._policy.get("hosts", {})
            hint = f"a user is written {shown(alias + '@')}" if may_be_user else None
            if kind == "host" and not may_be_user and "tag" in allowed:
                hint = "a host cannot be here, so give that machine a tag, and name the tag or its user"
            self._wrong(word, hint or f"only these can be here: {', '.join(allowed)}")
        elif kind in _DEFINED_IN and alias not in (defined := self._policy.get(_DEFINED_IN[kind], {})):
            self._suggestions += 1
            meant = nearest(alias, defined) if self._suggestions <= MAX_SUGGESTIONS else None
            fix = f"did you mean {meant}?" if meant else "add it" + ", or end a user's name with '@'" * (kind == "host")
            if kind == "tag" and alias.endswith("router"):  # as each one of a SubnetRouter does
                fix = f"{fix} Or, for" if meant else f"{fix}. For"
                fix += f" the tag of a subnet router, give it no owners: tag_owners={{{shown(alias)}: []}}"
            self._report(word, f"names {shown(alias)}, which is not in {_DEFINED_IN[kind]}; {fix}")
        return kind

    def _aliases(self, words: Iterable[Word], allowed: Sequence[str]) -> None:
        for word in words:
            self._alias(word, allowed)

    def _definitions(self) -> None:
        for group, members in self._policy.get("groups", {}).items():
            if not group.startswith("group:"):
                self._wrong(group, "a group's name starts with 'group:'")
            for member in members:
                self._alias(member, ["user"], member)
        for host, address in self._policy.get("hosts", {}).items():
            if "@" in host or ":" in host or is_token(host):
                self._wrong(host, "a host's name is known at synth, and has no '@' or ':'")
            if not network(address or ""):
                self._report(host, f"is {shown(address or '')}; give it an IP address or a prefix")
        owners = self._policy.get("tagOwners", {})
        for tag in owners:
            if not re.match("tag:[a-zA-Z]", tag):
                self._wrong(tag, "a tag starts with 'tag:' and a letter")
            for owner in owners[tag]:
                self._alias(owner, _OWNERS, owner)
        approvers = self._policy.get("autoApprovers", {})
        for route in approvers.get("routes", {}):
            if "/" not in route or not network(route):
                self._wrong(route, "write a prefix such as '10.0.0.0/24'")
        for words in (approvers.get("exitNode", ()), *approvers.get("routes", {}).values()):
            for word in words:
                self._alias(word, _OWNERS, word)

    def _protocol(self, word: Word, protocol: str) -> None:
        if protocol and protocol not in PROTOCOLS and protocol not in map(str, range(1, 256)):
            self._wrong(word, f"a protocol is a number from 1 to 255, or one of {', '.join(PROTOCOLS)}")

    def _ports(self, word: Word, ports: str) -> None:
        for part in () if ports == "*" else ports.split(","):
            found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
            if not found or not (not found[2]) <= int(found[1]) <= int(found[2] or found[1]) <= MAX_PORT:
                self._wrong(word, f"write its ports as '*', '22', '80,443' or '8000-8999', up to {MAX_PORT}")
                return

    def _destination(self, word: Word, allowed: Sequence[str]) -> tuple[str, str, str]:
        """Returns the kind, the alias and the ports of `alias:ports`."""
        alias, ports = split_destination(word)
        if alias in ("", "group", "tag", "autogroup"):
            self._wrong(word, f"add its ports, as in {shown(word + ':*')}")
            return "unknown", alias, "*"
        self._ports(word, ports)
        return self._alias(word, allowed, alias), alias, ports

    def _only_people(self, rule: Fields, destination: str, allowed: Sequence[str] = _PEOPLE) -> None:
        if (id(rule), destination) in self._checked:
            return
        self._checked.add((id(rule), destination))
        for source in rule.get("src", ()):
            if kind_of(source.strip()) not in allowed:
                self._wrong(source, f"only these can reach {destination}: {', '.join(allowed)}")

    def _acl(self, rule: Fields) -> None:
        if rule.get("action", "accept") != "accept":
            self._wrong(rule["action"], "use 'accept', as whatever no rule accepts is denied")
        protocol = rule.get("proto", "").lower()
        self._protocol(rule.get("proto", rule.place), protocol)
        self._aliases(rule.get("src", ()), _SOURCES)
        for word in rule.get("dst", ()):
            kind, _, ports = self._destination(word, _DESTINATIONS)
            if protocol not in _WITH_PORTS and ports not in ("*", f"0-{MAX_PORT}"):
                self._wrong(word, f"{protocol} has no ports, so write ':*'")
            if kind == "autogroup:self":
                self._only_people(rule, kind, (*_PEOPLE, "*"))

    def _grant(self, rule: Fields) -> None:
        if not rule.get("ip") and not rule.get("app"):
            self._report(rule.place, "grants nothing; add ip or app")
        self._aliases(rule.get("src", ()), _SOURCES)
        for word in rule.get("via", ()):
            self._alias(word, ["tag"], word)
        for word in rule.get("ip", ()):
            protocol, _, ports = word.rpartition(":")
            if word in PROTOCOLS:
                self._wrong(word, f"add its ports, as in '{word}:*'")
                continue
            self._protocol(word, protocol)
            self._ports(word, ports)
        for name in rule.get("app", ()):
            if "://" in name or (name.startswith("tailscale.com/") and name not in _OPEN_CAPABILITIES):
                self._wrong(name, f"write 'your.domain/path', or one of {', '.join(_OPEN_CAPABILITIES)}")
        for word in rule.get("dst", ()):
            kind = self._alias(word, _DESTINATIONS)
            if kind == "autogroup:self":
                self._only_people(rule, kind)
            elif kind == "autogroup:internet" and rule.get("app"):
                self._wrong(word, "it cannot be combined with app; put it in a separate grant")
            elif (net := network(word.strip())) and net.prefixlen == 0:
                self._wrong(word, "use '*' or 'autogroup:internet'")

    def _ssh(self, rule: Fields) -> None:
        action = rule.get("action", "accept").strip()
        if action not in ("accept", "check"):
            self._wrong(rule["action"], "use 'accept' or 'check'")
        self._aliases(rule.get("src", ()), _NODES)
        sources = {source.strip() for source in rule.get("src", ())}
        for word in rule.get("dst", ()):
            kind = self._alias(word, _SSH_DESTINATIONS)
            if kind == "user" and sources != {word.strip()}:
                self._wrong(word, "only that user alone can be its src; use autogroup:self")
            elif kind in ("autogroup:self", "autogroup:member"):
                self._only_people(rule, kind)
        if rule.get("users") == []:
            self._report(rule.place, "has no users; name the accounts to log in as")
        for word in rule.get("users", ()):
            if word.strip() in ("", "*") or re.fullmatch("autogroup:(?!nonroot$).*", word.strip()):
                self._wrong(word, "name an account, or use autogroup:nonroot")
        for word in rule.get("acceptEnv", ()):
            if not word:
                self._wrong(word, "name a variable")
        if (period := rule.get("checkPeriod")) is not None:
            length = timedelta() if period == "always" else go_duration(period)
            if action != "check":
                self._wrong(period, "only the action 'check' has one")
            elif length is None or length > MAX_CHECK_PERIOD:
                self._wrong(period, "write 'always', or a time such as '12h', up to '168h'")

    def _node_attributes(self, rule: Fields) -> None:
        self._aliases(rule.get("target", ()), _TARGETS)
        for word in (*rule.get("ipPool", ()), *(word for word in rule.get("attr", ()) if word == "funnel")):
            self._wrong(word, "headscale 0.29 has no ipPool and no funnel; remove it")

    def _one_node(self, word: Word, alias: str) -> None:
        net = network(self._policy.get("hosts", {}).get(alias) or alias)
        if net and net.num_addresses > 1:
            self._wrong(word, "a test names one address, and no range")

    def _test(self, rule: Fields) -> None:
        if rule.get("proto", "").lower() not in _WITH_PORTS:
            self._wrong(rule["proto"], "a test uses tcp, udp or sctp")
        if not rule.get("accept") and not rule.get("deny"):
            self._report(rule.place, "tests nothing; add accept or deny")
        self._aliases([rule["src"]] if "src" in rule else (), _SOURCES)
        for word in (*rule.get("accept", ()), *rule.get("deny", ())):
            _, alias, ports = self._destination(word, _TARGETS)
            self._one_node(word, alias)
            if not ports.isdigit() or (network(alias) and "/" in alias):
                self._wrong(word, "a test names one port, and an address with no '/'")

    def _ssh_test(self, rule: Fields) -> None:
        self._aliases([rule["src"]] if "src" in rule else (), _SOURCES)
        if rule.get("dst") == []:
            self._report(rule.place, "tests nothing; add a dst")
        if not any(rule.get(name) for name in ("accept", "deny", "check")):
            self._report(rule.place, "tests nothing; add accept, deny or check")
        for word in rule.get("dst", ()):
            kind = self._alias(word, (*_TARGETS, "autogroup:self"))
            if kind == "autogroup:self" and kind_of(rule.get("src", "@").strip()) != "user":
                self._wrong(word, "a test of that needs one user as its src")
            self._one_node(word, word.strip())
