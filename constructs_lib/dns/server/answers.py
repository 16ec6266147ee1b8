"""Renders the arguments of a CoreDns as the server blocks of its Corefile."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from constructs_lib.checks.errors import ConfigError
from constructs_lib.contract import COREDNS_FOLDER, EMPTY_ZONE, KEY_FOLDER, REFUSING
from constructs_lib.dns.corefile.rules import is_under, zone_name
from constructs_lib.dns.server import config, transfer_keys
from constructs_lib.dns.server.config import Plugin, Servers
from constructs_lib.dns.zones.dnssec import DnssecKey
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods.deployment import DRAIN_SECONDS

EVERY_BLOCK = "*"
VOLUME_RELOAD = "5s"
_REPLACEABLE = ("cache", "errors", "forward", "kubernetes")
_NOT_ANSWERING = frozenset(
    "bind bufsize cache cancel debug dnssec dnstap errors header health loadbalance log loop metadata minimal nsid "
    "pprof prometheus ready reload root timeouts trace transfer tsig".split()
)
_LAST = ("erratic", "forward", "grpc", "whoami")  # the plugins that answer every query that reaches them
_ANSWERING = ("file", "forward", "hosts", "kubernetes")


@dataclass(frozen=True, kw_only=True)
class Answers:
    """What a CoreDns answers. Every name in it has been checked, and ends in a dot."""

    origins: Sequence[str]
    upstreams: Mapping[str, Sequence[str]]
    """The upstreams of each domain. The root has those of `forward`, and the others are stub domains."""
    cache_seconds: int
    cluster_domain: str | None
    hosts: Mapping[str, Sequence[str]]
    rewrites: Mapping[str, str]
    plugins: Mapping[str, Sequence[Plugin]]
    keys: Sequence[DnssecKey]
    secondaries: Sequence[str]
    transfer_clients: Sequence[str]
    transfer_keys: Mapping[str, SecretRef]
    metrics: bool
    zone_folder: str | None

    def head(self, servers: Servers) -> list[str]:
        """The lines before the server blocks."""
        # This is a pattern, because importing a missing file is fatal, and a new volume is empty.
        imports = [f"import {self.zone_folder}/coredns.co?f"] if self.zone_folder else []
        refuses = any(plugin.line == REFUSING for plugin in servers.get(".", ()))
        return [*imports, *([f"{EMPTY_ZONE}:{REFUSING.rpartition(':')[2]} {{ }}"] if refuses else ())]

    @property
    def signs_ahead(self) -> bool:
        """True if zones are signed ahead of time.

        Secondaries need that, as a transfer lacks signatures that are made per answer.
        """
        return bool(self.keys and self.secondaries)

    def keys_of(self, origin: str) -> list[DnssecKey]:
        return [key for key in self.keys if zone_name(key.origin) == zone_name(origin)]

    def key_lines(self, origin: str) -> list[str]:
        return [f"key file {KEY_FOLDER}/{config.key_name(key)}" for key in self.keys_of(origin)]

    def transfer_acl(self) -> Plugin:
        own = (secondary.rpartition(":")[0].strip("[]") for secondary in self.secondaries)
        allowed = " ".join([*own, *self.transfer_clients])
        return Plugin("acl", [f"allow type AXFR IXFR net {allowed}", "block type AXFR IXFR"])

    def servers(
        self,
        fingerprints: Mapping[str, str],
        aliases: Collection[str] = (),
        challenges: Mapping[str, str] | None = None,
    ) -> Servers:
        """Returns the server blocks.

        `fingerprints` has the fingerprint of each zone's text, by origin. `aliases` has the names in the zones that
        are or may become a CNAME or a DNAME. `challenges` has the address of the server for each zone of challenges.
        """
        servers = {origin: self._zone(origin, fingerprints.get(origin, "0")) for origin in self.origins}
        for zone, address in (challenges or {}).items():
            signing = [Plugin("dnssec", keys)] if (keys := self.key_lines(zone.partition(".")[2])) else []
            servers[zone] = [Plugin(f"forward . {address}"), *signing]  # its parent's keys sign it too
        if self.cluster_domain:
            options = ["pods insecure", "fallthrough in-addr.arpa ip6.arpa", "ttl 30"]  # as kubeadm has them
            servers.setdefault(".", []).append(
                Plugin(f"kubernetes {self.cluster_domain} in-addr.arpa ip6.arpa", options)
            )
        if self.zone_folder:
            options = [rf"directory {self.zone_folder} ^(.+)\.zone$ {{1}}", f"reload {VOLUME_RELOAD}"]
            watching = [Plugin("auto", options), Plugin(f"reload {VOLUME_RELOAD} 1s"), *self._transfers()]
            servers.setdefault(".", []).extend(watching)
        for domain, upstreams in self.upstreams.items():
            place = "forward" if domain == "." else f"stub_domains[{domain!r}]"
            cache = [Plugin(f"cache {self.cache_seconds}")] if self.cache_seconds > 0 else []
            forward = Plugin(f"forward . {' '.join(upstreams)}", place=place)
            servers.setdefault(domain, []).extend([*cache, Plugin("loop"), forward])
        for zone in sorted(self.plugins.keys() - {EVERY_BLOCK, *servers}):
            if all(plugin.name in _NOT_ANSWERING for plugin in self.plugins[zone]):
                raise ConfigError(
                    f"plugins has {zone}, which would get a server block that answers nothing; "
                    f"use one of {', '.join([EVERY_BLOCK, *servers][:10])}, or add a plugin that answers"
                )
            servers[zone] = []
        self._add_hosts(servers)
        self._add_rewrites(servers, aliases)
        order = [*self.origins, *sorted(servers.keys() - {*self.origins})]
        return self._finished({zone: servers[zone] for zone in order} or {EMPTY_ZONE: []})

    def _zone(self, origin: str, fingerprint: str) -> list[Plugin]:
        path = f"{COREDNS_FOLDER}/{config.file_name(origin.removesuffix('.') or '.')}"
        keys = self.key_lines(origin)
        if keys and self.signs_ahead:
            serving = [Plugin(f"sign {path}", keys), Plugin(f"file {config.signed_file(origin)}", ["reload 1s"])]
        else:
            # Reloading is off. Changes arrive with new pods, so they need no new serial, and a failed one leaves the
            # old pods alone.
            serving = [Plugin(f"file {path}", ["reload 0"]), *([Plugin("dnssec", keys)] if keys else ())]
        # The NSID lets `gatehouse verify` detect that another version of the zone is served.
        return [Plugin(f"nsid {fingerprint}"), *serving, *self._transfers()]

    def _transfers(self) -> list[Plugin]:
        if not self.secondaries:
            return []
        tsig = [transfer_keys.plugin(self.transfer_keys)] if self.transfer_keys else []
        if not self.transfer_clients:
            return [*tsig, Plugin("transfer", [f"to {' '.join(self.secondaries)}"])]
        return [*tsig, self.transfer_acl(), Plugin("transfer", [f"to * {' '.join(self.secondaries)}"])]

    def _add_hosts(self, servers: Servers) -> None:
        entries: dict[str, list[str]] = {}
        for name, addresses in sorted(self.hosts.items()):
            if (zone := _block_of(name, servers)) in self.origins:
                raise ConfigError(f"hosts has {name}, which is in the zone {zone}; add it to that as a record")
            entries.setdefault(zone, []).extend(f"{address} {name}" for address in addresses)
        for zone, lines in entries.items():
            servers.setdefault(zone, []).append(Plugin("hosts /dev/null", [*lines, "fallthrough"]))

    def _add_rewrites(self, servers: Servers, aliases: Collection[str]) -> None:
        """Adds the rewrites.

        A rewritten query stays in its block, so that block also gets the plugins for the new name.
        """
        own = {zone: list(plugins) for zone, plugins in servers.items()}
        for old, new in sorted(self.rewrites.items(), key=lambda pair: (pair[0][0] == "*", -len(pair[0]), pair)):
            here, there = _block_of(old, own), _block_of(new, own)
            plugins = servers.setdefault(here, [])
            if here in self.origins:
                raise ConfigError(f"rewrites has {old}, which is in the zone {here}; add it to that as a CNAME record")
            if here != there and there not in self.origins:
                raise ConfigError(
                    f"rewrites turns {old} into {new}, and the two go to different upstreams; forward both to the same"
                )
            children = [zone for zone in self.origins if new.startswith("*.") and zone.endswith(new[1:])]
            for zone in (zone for zone in (there, *children) if zone != here):
                wanted = (Plugin(f"{p.line} {zone}", p.options) for p in own[zone] if p.name in _ANSWERING)
                plugins += [each for each in wanted if each not in plugins]
            may_be_alias = there not in self.origins or any(is_under(name, there) for name in aliases)
            plugins.append(_rewrite(old, new, may_be_alias=may_be_alias))

    def _finished(self, servers: Servers) -> Servers:
        probes = [
            Plugin(f"health :{config.HEALTH_PORT}", [f"lameduck {DRAIN_SECONDS}s"]),
            Plugin(f"ready :{config.READY_PORT}"),
        ]
        probed = "." if self.cluster_domain else next(iter(servers))  # `ready` waits for the plugins of its own block
        metrics = [Plugin(f"prometheus :{config.METRICS_PORT}")] if self.metrics else []
        for zone, plugins in servers.items():
            theirs = [*self.plugins.get(EVERY_BLOCK, ()), *self.plugins.get(zone, ())]
            replaced = {plugin.name for plugin in theirs if plugin.name in _REPLACEABLE}
            ours = [Plugin("errors"), *(probes if zone == probed else ()), *metrics, *plugins]
            servers[zone] = [plugin for plugin in ours if plugin.name not in replaced] + theirs
            # A query that passes every plugin gets SERVFAIL, and so would each CNAME that leads out of our zones.
            if zone == "." and zone not in self.origins and not any(each.name in _LAST for each in servers[zone]):
                servers[zone].append(Plugin(REFUSING))
        return servers


def _block_of(name: str, servers: Servers) -> str:
    return max((zone for zone in servers if is_under(name, zone)), key=len, default=".")


def _rewrite(old: str, new: str, *, may_be_alias: bool) -> Plugin:
    if not old.startswith("*."):
        return Plugin(f"rewrite stop name exact {old} {new}")
    patterns = [f"^(.+){re.escape(name[1:])}$" for name in (old, new)]
    # `answer name` renames every record of a chain but not the CNAME's target, so the address would be cut off.
    answer = "answer auto" if may_be_alias else f"answer name {patterns[1]} {{1}}{old[1:]}"
    return Plugin("rewrite stop", [f"name regex {patterns[0]} {{1}}{new[1:]}", answer])
