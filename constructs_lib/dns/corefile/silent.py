"""Finds mistakes with which CoreDNS starts, and then gives other answers than its Corefile promises."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from constructs_lib.contract import REFUSING
from constructs_lib.dns.corefile.rules import is_under, key_zone
from constructs_lib.dns.corefile.syntax import VARIABLE, Block, Directive

_ORDER = ("template", "hosts", "kubernetes", "file", "auto", "secondary", "etcd", "forward", "grpc", "whoami")
"""The plugins that answer, in the order of CoreDNS's plugin.cfg. The order in a block makes no difference."""
_BEFORE_ZONES = {"template": 2, "hosts": 1, "file": 1}  # the number of arguments
_KEEPING = ("template", "hosts", "kubernetes", "file", "etcd")  # without `fallthrough`, no query for their zones passes
_IN_EVERY_POD = ("/dev/null", "/etc/hosts")


def unreached(blocks: Sequence[Block]) -> Iterator[str]:
    """Yields a warning for each plugin whose queries an earlier one takes."""
    for block in blocks:
        own = [key_zone(key) for key in block.keys]
        asked = ["."] if block.of("rewrite") else own
        plugins = sorted(block.of(*_ORDER), key=lambda each: _ORDER.index(each.name))
        if any(VARIABLE.search(text) for text in (*block.keys, *(each.settings for each in plugins))):
            continue
        for first, later in combinations(plugins, 2):
            if first.name == later.name or not _keeps(first) or f"{later.name} {later.settings}" == REFUSING:
                continue
            wanted = [max(a, b, key=len) for a in _zones(later, own) for b in asked if _overlap(a, b)]
            passed = [zone for line in first.option("fallthrough") for zone in map(key_zone, line.arguments or ["."])]
            taken = all(any(is_under(zone, each) for each in _zones(first, own)) for zone in wanted)
            if wanted and taken and not any(_overlap(a, b) for a in wanted for b in passed):
                fix = "name only its own zones after its path" if first.name == "file" else "add `fallthrough` to it"
                but = ", except for PTR records" if first.name == "hosts" else ""
                place = later.place if first.place == "Corefile" else first.place  # our own lines have no place
                yield f"{place}: {first.name} takes every query{but}, so none reaches {later.name}; {fix}"


def hosts_files(blocks: Sequence[Block]) -> Iterator[tuple[Directive, str]]:
    """Yields each hosts plugin that needs a mounted file, with its path. CoreDNS takes a missing one for empty."""
    for block in blocks:
        root = next((each.arguments[0] for each in block.of("root") if each.arguments), "")
        for hosts in (each for each in block.of("hosts") if each.arguments):
            path = hosts.arguments[0]
            if (path := path if path.startswith("/") else f"{root.rstrip('/')}/{path}") not in _IN_EVERY_POD:
                yield hosts, path


def _keeps(plugin: Directive) -> bool:
    if plugin.name == "template":
        return re.fullmatch("(IN|ANY) ANY", " ".join(plugin.arguments[:2])) is not None
    return plugin.name in _KEEPING


def _zones(plugin: Directive, own: Sequence[str]) -> Sequence[str]:
    named = plugin.arguments[:1] if plugin.name in ("forward", "grpc") else plugin.arguments
    return [key_zone(each) for each in named[_BEFORE_ZONES.get(plugin.name, 0) :]] or own


def _overlap(one: str, other: str) -> bool:
    return is_under(one, other) or is_under(other, one)
