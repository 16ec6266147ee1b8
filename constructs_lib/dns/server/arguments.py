"""Checks the arguments that say what a CoreDns answers, and turns them into the words of a Corefile."""

import ipaddress
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import COREDNS_FOLDER, KEY_FOLDER, SHARD_FOLDER
from constructs_lib.dns.corefile import rules
from constructs_lib.dns.corefile.reader import Corefile
from constructs_lib.dns.corefile.rules import MAX_UPSTREAMS, NODE_RESOLVERS, is_under, upstream_address, zone_name
from constructs_lib.dns.corefile.syntax import Block, Parser, Word, split_words
from constructs_lib.dns.server import config, token_records
from constructs_lib.dns.server.answers import EVERY_BLOCK, Answers
from constructs_lib.dns.server.config import Plugin
from constructs_lib.dns.zones.dnssec import ORIGIN, DnssecKey
from constructs_lib.dns.zones.zone import Zone
from constructs_lib.pods.dns_config import DnsServer
from constructs_lib.resources.config_map import ConfigMapGenerator
from constructs_lib.synth.component import Arguments

Upstream = str | DnsServer


def origins(problems: Problems, zones: Sequence[Zone]) -> list[str]:
    for zone in zones:
        if not isinstance(zone, Zone):
            problems.add(f"zones has {shown(zone)}; pass Zone objects, such as Zone.from_file(path, origin=...)")
    found = [zone.origin for zone in sorted((each for each in zones if isinstance(each, Zone)), key=lambda z: z.apex)]
    problems.add(*(f"zones has {origin} twice; merge the two" for origin, times in Counter(found).items() if times > 1))
    return [zone_name(origin) for origin in dict.fromkeys(found)]


def _names(problems: Problems, argument: str, value: Mapping[str, Any] | None, wildcard: str = "") -> dict[str, Any]:
    """The members whose keys are DNS names, or match `wildcard`."""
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
    """By domain. `own` are the origins of the zones."""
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
    return found[:MAX_UPSTREAMS] or [NODE_RESOLVERS]  # which keeps a refused one from being reported again as missing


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
            problems.add(f"dnssec_keys has a {type(key).__name__}; pass DnssecKey.from_file(path)")
        elif zone_name(key.origin) not in zones:
            problems.add(f"the key {key.tag} is for {key.origin}, which is not in zones; add the zone, or drop the key")
        else:
            found[key.record] = key
    return [found[record] for record in sorted(found)]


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


def check_together(arguments: Arguments, answers: Answers, service_type: str) -> None:
    for zone in [*answers.origins, *answers.upstreams.keys() - {"."}]:
        if answers.cluster_domain and is_under(zone_name(answers.cluster_domain), zone):
            arguments.add(f"{zone} would take the queries for {answers.cluster_domain} from cluster_dns; drop one")
    if answers.transfer_clients and not answers.secondaries:
        arguments.add("transfer_clients needs secondaries=, which are the addresses to notify; add them")
    if answers.secondaries and not answers.origins and not answers.zone_folder:
        arguments.add("has secondaries, but no zone to transfer; give it zones=")
    if answers.cluster_domain and "." not in answers.upstreams:
        arguments.warnings.append(f"its pods' other names get no answer; add forward=[{NODE_RESOLVERS!r}]")
    if "." in answers.upstreams and service_type == "LoadBalancer":
        arguments.warnings.append(
            "forwards for anyone who reaches its load balancer; unless that is private, it is an open resolver"
        )


def server_blocks(
    problems: Problems,
    answers: Answers,
    port: int,
    corefile: Corefile | None,
    env: Mapping[str, object],
    mounted: Mapping[str, object],
) -> list[Block]:
    """Those of the whole Corefile. Refuses one that needs a variable or a file that the pod lacks."""
    words: list[Word] = []
    for zone, listed in answers.servers({}).items():
        pieces = [(f"{zone}:{port} {{", "its arguments"), *(("\n".join(p.lines), p.place) for p in listed), ("}", "")]
        words += [Word(w.text, place, w.starts_line, w.span) for text, place in pieces for w in split_words(text, "")]
    known = {name: value for name, value in env.items() if isinstance(value, str) and not is_token(value)}
    ours = Corefile("", words)
    parsed = [each.parse(known) for each in (ours, corefile) if each]
    for name, place in (ours.variables | (corefile.variables if corefile else {})).items():
        if name not in env:
            problems.add(f"{place} reads the variable {name}; set it in env=")
    blocks = [block for each in parsed for block in each.blocks]
    needed = [each for each in rules.needed_files(blocks) if each[0] != "Corefile"]
    needed += [(word.place, word.text) for each in parsed for word in each.imports if not re.search("[*?]", word.text)]
    _check_files(problems, needed, mounted)
    if corefile and not any("{" in key for block in parsed[1].blocks for key in block.keys):
        _check_own_blocks(problems, answers, parsed[1].blocks, port)
    return blocks


def _check_files(problems: Problems, needed: Iterable[tuple[str, str]], mounted: Mapping[str, object]) -> None:
    folders = {str(folder).rstrip("/"): source for folder, source in mounted.items()}
    for taken in sorted(folders.keys() & {COREDNS_FOLDER, KEY_FOLDER, config.SIGNED_FOLDER, SHARD_FOLDER}):
        problems.add(f"volumes has {taken}, where Gatehouse mounts its own files; use another folder, such as /etc/own")
    for place, path in (each for each in needed if "{" not in each[1]):
        folder = max((each for each in folders if path.startswith(f"{each}/")), key=len, default="")
        files, name = folders.get(folder), path.removeprefix(f"{folder}/")
        if not folder:
            problems.add(
                f"{place} reads {path}, which the pod does not have; give a zone file to zones=, "
                "or mount a folder such as /etc/own with volumes=, and read it from there"
            )
        elif isinstance(files, ConfigMapGenerator) and not {name, f"{name}.key"} & {*files.keys}:
            problems.add(f"{place} reads {path}, but {files.node.path} has only {', '.join(files.keys)}; correct it")


def _check_own_blocks(problems: Problems, answers: Answers, blocks: Sequence[Block], port: int) -> None:
    zones = set()
    for block in blocks:
        bound = [address for bind in block.of("bind") for address in bind.arguments]
        if not bound or not all(address == "lo" or address.startswith(("127.", "::1")) for address in bound):
            zones |= {each.zone for each in rules.listeners(block) if each.port == port}
    if blocks and not zones:
        problems.add(f"corefile has no server block on port {port} that its Service can reach; change the port or bind")
    for name in (*answers.hosts, *answers.rewrites, *answers.rewrites.values()):
        if zone := next((zone for zone in sorted(zones) if is_under(name, zone)), None):
            problems.add(f"hosts or rewrites has {name}, which the block {zone} of corefile answers; put it there")
