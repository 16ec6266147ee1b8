"""Checks the arguments that say what a CoreDns answers, and turns them into the words of a Corefile."""

import ipaddress
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.corefile.rules import MAX_UPSTREAMS, NODE_RESOLVERS, upstream_address, zone_name
from constructs_lib.dns.corefile.syntax import Parser, Word, split_words
from constructs_lib.dns.server import token_records
from constructs_lib.dns.server.answers import EVERY_BLOCK
from constructs_lib.dns.server.config import Plugin
from constructs_lib.dns.zones.dnssec import ORIGIN, DnssecKey
from constructs_lib.dns.zones.zone import Zone
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods.dns_config import DnsServer

Upstream = str | DnsServer


def origins(problems: Problems, zones: Sequence[Zone]) -> list[str]:
    for zone in zones:
        if not isinstance(zone, Zone):
            problems.add(f"zones has {shown(zone)}; pass Zone objects, such as Zone.from_file(path, origin=...)")
    found = [zone.origin for zone in sorted((each for each in zones if isinstance(each, Zone)), key=lambda z: z.apex)]
    problems.add(*(f"zones has {origin} twice; merge the two" for origin, times in Counter(found).items() if times > 1))
    return [zone_name(origin) for origin in dict.fromkeys(found)]


def _names(problems: Problems, argument: str, value: Mapping[str, Any] | None, wildcard: str = "") -> dict[str, Any]:
    """Returns the items whose keys are DNS names or match `wildcard`, and refuses the others."""
    found = {}
    for key, member in problems.keyed(argument, value).items():
        if not _is_name(key, wildcard):
            problems.add(f"{argument} has {shown(key)}; write a DNS name in ASCII, such as 'db.example.com'")
        elif (name := key if key == EVERY_BLOCK else zone_name(key)) in found:
            problems.add(f"{argument} has {name} twice; merge the two")
        else:
            found[name] = member
    return found


def _is_name(text: object, wildcard: str = "") -> bool:
    return isinstance(text, str) and len(text) < 255 and bool(re.fullmatch(f"{ORIGIN}|{wildcard}", zone_name(text)))


def upstreams(
    problems: Problems, forward: Sequence[Upstream], stubs: Mapping[str, Sequence[Upstream]] | None, own: Sequence[str]
) -> dict[str, list[str]]:
    """Returns the upstreams of each domain. `own` are the origins of the server's zones."""
    found = {".": _upstreams(problems, "forward", forward)} if forward else {}
    if forward and "." in own:
        problems.add("the root zone answers every name, so nothing would be forwarded; drop one of them")
    for domain, listed in _names(problems, "stub_domains", stubs).items():
        found[domain] = _upstreams(problems, f"stub_domains[{domain!r}]", listed)
        if domain in own or not listed:
            problems.add(
                f"stub_domains has {domain}, {'which is in zones too' if listed else 'with no upstream'}; drop it"
            )
    return found


def _upstreams(problems: Problems, argument: str, listed: Sequence[Upstream]) -> list[str]:
    if is_token(listed) and not isinstance(listed, str):
        return [token_records.addresses([str(item) for item in listed])]
    found = []
    for upstream in problems.members(argument, listed):
        if isinstance(upstream, DnsServer):
            found.append(upstream.address)
        elif is_token(upstream):
            found.append(token_records.address(upstream))
        elif upstream == NODE_RESOLVERS or upstream_address(str(upstream)):
            found.append(upstream)
        else:
            problems.add(
                f"{argument} has {shown(upstream)}; "
                f"give an IP address with an optional port, a CoreDns or {NODE_RESOLVERS!r}"
            )
    if len(found) > MAX_UPSTREAMS:
        problems.add(f"{argument} has {len(found)} upstreams; CoreDNS takes at most {MAX_UPSTREAMS}")
    return found[:MAX_UPSTREAMS] or [NODE_RESOLVERS]  # a stand-in, so that no second error says it is missing


def hosts(problems: Problems, value: Mapping[str, str | Sequence[str]] | None) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, given in _names(problems, "hosts", value).items():
        for address in ([given] if isinstance(given, str) else problems.members(f"hosts[{name!r}]", given)) or [given]:
            if is_token(address) or is_ip_address(address):
                found.setdefault(name, []).append(token_records.address(address) if is_token(address) else address)
            else:
                problems.add(f"hosts[{name!r}] has {shown(address)}; give an IP address, or a list of them")
    return found


def rewrites(problems: Problems, value: Mapping[str, str] | None) -> dict[str, str]:
    found, wildcard = {}, rf"\*\.{ORIGIN}"
    for old, new in _names(problems, "rewrites", value, wildcard).items():
        if _is_name(new, wildcard) and old.startswith("*") == new.startswith("*"):
            found[old] = zone_name(new)
        else:
            problems.add(f"rewrites[{old!r}] is {shown(new)}; give a DNS name, and start both or neither with '*.'")
    return found


def plugins(problems: Problems, value: Mapping[str, Sequence[str]] | None) -> dict[str, list[Plugin]]:
    found: dict[str, list[Plugin]] = {}
    for zone, texts in _names(problems, "plugins", value, r"\*?\.|[-/.0-9]+in-addr\.arpa\.").items():
        place = f"plugins[{zone!r}]"
        for text in problems.members(place, texts):
            with problems.catching():
                found.setdefault(zone, []).append(_plugin(text, place))
    if any(plugin.name in ("forward", "kubernetes") for plugin in found.get(EVERY_BLOCK, ())):
        problems.add("plugins['*'] would send every zone's queries one way; give that plugin to '.', or to one zone")
    return found


def _plugin(text: object, place: str) -> Plugin:
    if isinstance(text, str) and not re.search("[^\t\n -~]", text):
        lines = [line.strip() for line in text.strip().split("\n")]
        parser = Parser([Word(".", place, True, (0, 0)), *split_words("\n".join(lines), place)], {})
        braces = lines[0].endswith(" {") and lines[-1] == "}"
        is_one = len(parser.blocks) == 1 and len(parser.blocks[0].directives) == 1 and not parser.imports
        if is_one and "#" not in lines[0] and (braces or len(lines) == 1):
            return Plugin(lines[0].removesuffix(" {"), lines[1:-1], place)
    raise ConfigError(f"{place} has {shown(text)}; write one plugin in each string, in ASCII, as in a Corefile")


def keys(problems: Problems, listed: Sequence[DnssecKey], zones: Sequence[str]) -> list[DnssecKey]:
    found = {}
    for key in problems.members("dnssec_keys", listed):
        if not isinstance(key, DnssecKey):  # not quoted back, as it may be a private key
            problems.add(f"dnssec_keys has {type_of(key)}; pass DnssecKey.from_file(path)")
        elif zone_name(key.origin) not in zones:
            problems.add(f"the key {key.tag} is for {key.origin}, which is not in zones; add the zone, or drop the key")
        else:
            found[key.record] = key
    return [found[record] for record in sorted(found)]


def transfer_keys(problems: Problems, value: Mapping[str, SecretRef] | None, namespace: str) -> dict[str, SecretRef]:
    found = {}
    for name, ref in sorted(_names(problems, "transfer_keys", value).items()):
        if not isinstance(ref, SecretRef):  # not quoted back, as it may be the secret
            problems.add(f"transfer_keys[{name!r}] is {type_of(ref)}; put it into a Secret, and pass secret.ref(key)")
        elif ref.namespace not in (None, namespace):
            problems.add(f"transfer_keys[{name!r}] is in the namespace {ref.namespace}; declare its Secret in this one")
        else:
            found[name] = ref
    return found


def secondaries(problems: Problems, listed: Sequence[str]) -> list[str]:
    found = set()
    for text in problems.members("secondaries", listed):
        if address := upstream_address(str(text)):
            host = ipaddress.ip_address(address[0])  # CoreDNS compares it with a client's as text
            found.add(f"[{host}]:{address[1]}" if host.version == 6 else f"{host}:{address[1]}")
        else:
            problems.add(
                f"secondaries has {shown(text)}; give an IP address that is known at synth, with an optional port"
            )
    return sorted(found)


def networks(problems: Problems, listed: Sequence[str]) -> list[str]:
    found = set()
    for text in problems.members("transfer_clients", listed):
        try:
            found.add(str(ipaddress.ip_network(str(text).replace("%", "?"))))
        except ValueError:
            problems.add(f"transfer_clients has {shown(text)}; give an address, or a network such as '192.0.2.0/24'")
    return sorted(found)
