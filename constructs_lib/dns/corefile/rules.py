"""Finds mistakes that make CoreDNS exit at start.

The tables are from the plugins' setup functions in CoreDNS 1.14.7.
"""

import ipaddress
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from constructs_lib.checks.arguments import MAX_PORT, is_ip_address
from constructs_lib.checks.errors import nearest, shown
from constructs_lib.contract import REFUSING
from constructs_lib.dns.corefile.syntax import VARIABLE, Block, Directive

MAX_UPSTREAMS = 15  # `max` in the forward plugin
NODE_RESOLVERS = "/etc/resolv.conf"

PLUGINS = frozenset(
    "acl any auto autopath azure bind bufsize cache cancel chaos clouddns debug dns64 dnssec dnstap erratic errors "
    "etcd file forward geoip grpc grpc_server header health hosts https https3 k8s_external kubernetes loadbalance "
    "local log loop metadata minimal multisocket nomad nsid on pprof prometheus proxyproto quic ready reload rewrite "
    "root route53 secondary shed sign template timeouts tls trace transfer tsig view whoami".split()
)
_ONCE = "cache dnssec errors grpc hosts kubernetes loop nsid pprof prometheus ready shed tsig view".split()
_FEWEST_ARGUMENTS = {"bind": 1, "file": 1, "forward": 2, "root": 1, "sign": 1, "template": 2, "view": 1}
_MOST_ARGUMENTS = {"debug": 0, "errors": 0, "health": 1, "loop": 0, "prometheus": 1, "ready": 1, "whoami": 0}
_OPTIONS = {
    "acl": "allow block drop filter",
    "auto": "directory reload upstream",
    "cache": "denial disable keepttl prefetch serve_stale serve_stale_policy servfail success",
    "dnssec": "cache_capacity key",
    "errors": "consolidate stacktrace",
    "file": "fallthrough reload reload_by_mtime upstream",
    "forward": "doh_method except expire failfast_all_unhealthy_upstreams failover force_tcp health_check max_age "
    "max_concurrent max_connect_attempts max_fails max_idle_conns next next_on_nodata policy prefer_udp read_timeout "
    "resolver source_address tls tls_servername",
    "health": "lameduck",
    "kubernetes": "apiserver_burst apiserver_max_inflight apiserver_qps endpoint endpoint_pod_names fallthrough ignore "
    "kubeconfig labels multicluster namespace_labels namespaces noendpoints pods startup_timeout tls ttl zonal",
    "log": "class",
    "secondary": "catalog fallthrough transfer",
    "sign": "directory key",
    "template": "additional answer authority ederror expr fallthrough match rcode upstream var",
    "transfer": "source to",
}
_DURATION = (r"0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|[uµm]?s|m|h))+", "a time with its unit, such as 5s")
_LISTENER = (r"(\[.*\]|[^:]*):[0-9]{1,5}", "[HOST]:PORT")
_NUMBER = (r"[0-9]+", "a whole number")
_FIRST_ARGUMENT = {
    ("auto", "reload"): _DURATION,
    ("cache", "denial"): _NUMBER,
    ("cache", "prefetch"): _NUMBER,
    ("cache", "success"): _NUMBER,
    ("cache",): (r"(?!0+\Z|-[0-9]+\Z).*", "seconds above 0, or a zone"),
    ("file", "reload"): _DURATION,
    ("forward", "expire"): _DURATION,
    ("forward", "health_check"): _DURATION,
    ("forward", "max_concurrent"): _NUMBER,
    ("forward", "max_fails"): _NUMBER,
    ("forward", "policy"): ("random|round_robin|sequential", "random, round_robin or sequential"),
    ("health", "lameduck"): _DURATION,
    ("health",): _LISTENER,
    ("kubernetes", "pods"): ("disabled|insecure|verified", "disabled, insecure or verified"),
    ("kubernetes", "ttl"): _NUMBER,
    ("prometheus",): _LISTENER,
    ("ready",): _LISTENER,
    ("reload",): _DURATION,
    ("transfer", "to"): (r"\*|[][0-9a-fA-F:.]+", "an IP address or *"),
}
_SCHEME_PORTS = {"dns": 53, "tls": 853, "quic": 853, "grpc": 443, "https": 443, "https3": 443}


class Listener(NamedTuple):
    zone: str
    port: int
    scheme: str


def zone_name(text: str) -> str:
    """Returns the name in lower case, with a final dot."""
    return text.lower().removesuffix(".") + "."


def is_under(name: str, zone: str) -> bool:
    return zone == "." or f".{name}".endswith(f".{zone}")


def listeners(block: Block) -> list[Listener]:
    """Returns what a block listens for. Keys that are invalid or have a variable are skipped."""
    return list(filter(None, map(_listener, block.keys)))


def key_zone(key: str) -> str:
    """Returns the zone that a block's key names, without its scheme and port."""
    listener = _listener(key)
    return listener.zone if listener else zone_name(re.sub(r"^\w+://|:\d+$", "", key))


def _listener(key: str) -> Listener | None:
    found = re.fullmatch(r"(?:(\w+)://)?([^:{}]*|[0-9a-fA-F:]+/[0-9]{1,3})(?::([0-9]{1,5}))?", key)
    if found is None or (scheme := found[1] or "dns") not in _SCHEME_PORTS or not found[2]:
        return None
    zone, port = zone_name(found[2]), int(found[3] or _SCHEME_PORTS[scheme])
    with suppress(ValueError):
        network = ipaddress.IPv4Network(found[2], strict=False)
        if "/" in zone and network.prefixlen in (8, 16, 24):
            zone = zone_name(network.network_address.reverse_pointer.split(".", 4 - network.prefixlen // 8)[-1])
    is_name = zone == "." or (len(zone) < 255 and re.fullmatch(r"([^.]{1,63}\.)+", zone))
    return Listener(zone, port, scheme) if is_name and port <= MAX_PORT else None


def upstream_address(text: str, default_port: int = 53) -> tuple[str, int] | None:
    """Returns the address and the port of `IP[:PORT]`, or None for other text."""
    with_port = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})", text)
    host, port = (with_port[1] or with_port[2], int(with_port[3])) if with_port else (text, default_port)
    return (host, port) if is_ip_address(host) and 1 <= port <= MAX_PORT else None


def fatal(blocks: Sequence[Block], own_address: str | None = None) -> Iterator[str]:
    """Yields the mistakes that make every build of CoreDNS exit. `own_address` is the address of its Service."""
    served: dict[Listener, dict[str, str]] = {}  # by the address that it binds
    for block in blocks:
        for key in block.keys:
            if not _listener(key) and not VARIABLE.search(key):
                yield f"{block.place}: {shown(key)} is not a zone; write [SCHEME://]ZONE[:PORT], then a space and '{{'"
        addresses = [address for bind in block.of("bind") for address in bind.arguments] or [""]
        for listener in listeners(block):
            earlier = served.setdefault(listener, {})
            for address in addresses:
                same = None if block.of("view") else earlier.get(address)
                if first := same or next((earlier[other] for other in earlier if bool(other) != bool(address)), None):
                    yield (
                        f"{block.place}: {listener.zone} is already served on port {listener.port} by {first}; "
                        "merge the two blocks"
                    )
                if not block.of("view"):
                    earlier.setdefault(address, block.place)
        for name, times in Counter(directive.name for directive in block.directives).items():
            if times > 1 and name in _ONCE:
                yield f"{block.of(name)[1].place}: a server block can have {name} only once; merge or remove one"
        for directive in block.directives:
            yield from _arguments(directive)
        for forward in block.of("forward"):
            yield from _forward(block, forward, own_address)


def _arguments(directive: Directive) -> Iterator[str]:
    name, count = directive.name, len(directive.arguments)
    fewest, most = _FEWEST_ARGUMENTS.get(name, 0), _MOST_ARGUMENTS.get(name, count + 2)
    if not fewest <= count <= most:
        limit = f"at least {fewest}" if count < fewest else f"at most {most}"
        yield f"{directive.place}: {name} has {count} arguments, and takes {limit}; see coredns.io/plugins"
    if name == "transfer" and not directive.option("to"):
        yield f"{directive.place}: transfer names no secondary; add `to ADDRESS` in braces"
    for path, line in [((name,), directive), *(((name, option.name), option) for option in directive.options)]:
        if path in _FIRST_ARGUMENT and (line.arguments or line is not directive):
            (pattern, expected), word = _FIRST_ARGUMENT[path], next(iter(line.arguments), "")
            if not re.fullmatch(pattern, word) and not VARIABLE.search(word):
                yield f"{line.place}: {' '.join(path)} has {shown(word)}; write {expected}"


def _forward(block: Block, forward: Directive, own_address: str | None) -> Iterator[str]:
    upstreams = forward.arguments[1:]
    if len(upstreams) > MAX_UPSTREAMS:
        yield f"{forward.place}: forward has {len(upstreams)} upstreams; CoreDNS takes at most {MAX_UPSTREAMS}"
    ports = {listener.port for listener in listeners(block) if listener.scheme == "dns"}
    bound = [address for bind in block.of("bind") for address in bind.arguments]
    whole = upstreams and any(is_under(each.zone, zone_name(forward.arguments[0])) for each in listeners(block))
    for upstream in upstreams:
        if address := upstream_address(upstream.removeprefix("dns://")):
            here = address[0] in bound if bound else ipaddress.ip_address(address[0]).is_loopback
            if whole and ((here and address[1] in ports) or address == (own_address, 53)):
                yield f"{forward.place}: {upstream} is this server, and CoreDNS exits on a loop; remove it from forward"
        elif re.fullmatch(r"[0-9.]+(:.*)?", upstream):
            yield f"{forward.place}: forward has {shown(upstream)}; give an IP address with an optional port"


def unknown(blocks: Sequence[Block]) -> Iterator[str]:
    """Yields the plugins and options that the official image does not have. Another build may have them."""
    for directive in (directive for block in blocks for directive in block.directives):
        lines = [(directive, "plugin", PLUGINS)]
        with suppress(KeyError):
            options = frozenset(_OPTIONS[directive.name].split())
            lines += [(option, f"option of {directive.name}", options) for option in directive.options]
        for line, what, known in lines:
            if line.name not in known and not VARIABLE.search(line.name):
                meant = nearest(line.name, known)
                fix = f"did you mean {meant}?" if meant else "remove it, or pass the image= of a build that has it"
                yield f"{line.place}: {shown(line.name)} is not a known {what} in CoreDNS 1.14.7; {fix}"


def needed_files(blocks: Sequence[Block]) -> Iterator[tuple[str, str]]:
    """Yields the place and path of each file that must be in the pod."""
    for block in blocks:
        root = next((each.arguments[0] for each in block.of("root") if each.arguments), "")
        for directive in block.directives:
            paths = directive.arguments[: {"file": 1, "sign": 1, "tls": 3}.get(directive.name, 0)]
            if directive.name in ("dnssec", "sign"):
                paths += [
                    path
                    for key in directive.option("key")
                    if key.arguments[:1] == ["file"]
                    for path in key.arguments[1:]
                ]
            for path in paths:
                yield directive.place, path if path.startswith("/") else f"{root.rstrip('/')}/{path}"


def answered(blocks: Sequence[Block]) -> set[str]:
    """Returns what the blocks answer for, in a form that can be compared with another Corefile's."""
    found = set()
    for block in blocks:
        own = [listener.zone for listener in listeners(block)]
        for directive in block.of("forward", "grpc"):
            wanted = zone_name(next(iter(directive.arguments), "."))
            if " ".join([directive.name, *directive.arguments]) != REFUSING:
                found |= {zone if is_under(zone, wanted) else wanted for zone in own}
        for directive in block.of("file", "kubernetes", "secondary"):
            zones = [zone_name(zone) for zone in directive.arguments[directive.name == "file" :]] or own
            found |= {zone for zone in zones if directive.name != "kubernetes" or not zone.endswith(".arpa.")}
        for directive in block.of("auto", "azure", "clouddns", "etcd", "k8s_external", "route53", "template"):
            found |= {f"the names of its {directive.name} plugin" if zone == "." else zone for zone in own}
        entries = (line for hosts in block.of("hosts") for line in hosts.options if is_ip_address(line.name))
        found |= {zone_name(name) for line in entries for name in line.arguments}
    return {"other names" if zone == "." else zone.removesuffix(".") for zone in found}
