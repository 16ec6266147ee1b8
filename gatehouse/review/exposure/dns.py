"""Finds the zones that each CoreDNS answers for, and the names that it forwards."""

from collections.abc import Iterator, Mapping

from constructs_lib.contract import EMPTY_ZONE
from constructs_lib.dns.corefile.rules import key_zone
from constructs_lib.dns.corefile.syntax import Directive
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.exposure.guards import allow_list
from gatehouse.review.exposure.network import Network, name_of
from gatehouse.review.exposure.values import Endpoint, Guard
from gatehouse.review.objects import Item
from gatehouse.review.pod_template import TEMPLATE
from gatehouse.review.readers import corefile
from gatehouse.review.readers.zone_text import zone_files

_USUAL_PORTS = {"dns": 53, "tls": 853, "quic": 853, "https": 443, "grpc": 443}
_FORWARDING = ("forward", "grpc")
# For each plugin that has answers of its own, the number of arguments that come before its zones.
_ANSWERING = {"file": 1, "auto": 0, "secondary": 0, "kubernetes": 0, "k8s_external": 0, "etcd": 0, "template": 2}
_HOSTS_SETTINGS = ("ttl", "no_reverse", "reload", "fallthrough")


def served_by(workload: Item, config_maps: Mapping[tuple[str, str], Item], network: Network) -> Iterator[Endpoint]:
    """`config_maps` has those with a Corefile, by namespace and name."""
    for volume in items(at(workload.body, *TEMPLATE[workload.kind], "spec", "volumes")):
        if not (files := config_maps.get((workload.namespace, str(at(volume, "configMap", "name"))))):
            continue
        name, blocks = name_of(workload), corefile.parse(str(files.body["data"]["Corefile"]))
        if blocks is None:
            ways = network.to_pods(workload, 53, 1053)
            for origin, _, _ in zone_files(mapping(files.body["data"])):
                yield Endpoint(kind="zone", host=_name(origin), ways=ways, through=name)
        for keys, plugins in (blocks or {}).items():
            guards = tuple(sorted({guard for each in plugins if each.name == "acl" for guard in _of_acl(each)}))
            for key in (key for key in keys if key_zone(key) != EMPTY_ZONE):
                ways = network.to_pods(workload, _port(key))
                for plugin in plugins:
                    for zone in _zones(plugin, key_zone(key)):
                        forwards = plugin.name in _FORWARDING
                        yield Endpoint(
                            kind="resolver" if forwards else "zone",
                            host=_name(zone),
                            ways=ways,
                            through=name,
                            guards=guards,
                            backend=", ".join(plugin.arguments[1:]) if forwards else "",
                        )


def _name(zone: str) -> str:
    return zone.removesuffix(".") or "."


def _port(key: str) -> object:
    scheme, _, rest = key.rpartition("://")
    last = rest.rpartition(":")[2]
    return last if ":" in rest and last.isdecimal() else _USUAL_PORTS.get(scheme, 53)


def _zones(plugin: Directive, block: str) -> Iterator[str]:
    """The zones for which a plugin answers in the server block of the zone `block`."""
    if plugin.name in _FORWARDING:
        named = plugin.arguments[:1]
    elif plugin.name == "hosts":
        named = [name for line in plugin.options if line.name not in _HOSTS_SETTINGS for name in line.arguments]
    elif plugin.name in _ANSWERING:
        named = plugin.arguments[_ANSWERING[plugin.name] :]
    else:
        return
    for zone in map(key_zone, named or [block]):
        if _is_within(zone, block):
            yield zone
        elif _is_within(block, zone):
            yield block


def _is_within(zone: str, parent: str) -> bool:
    return parent in (zone, ".") or zone.endswith(f".{parent}")


def _of_acl(acl: Directive) -> Iterator[Guard]:
    """The first rule that matches decides, and a query that none matches is allowed."""
    *first, last = acl.options or [Directive("allow")]
    closes = last.name in ("block", "drop") and last.arguments in ([], ["net", "*"])
    by_address = all(
        rule.name == "allow" and rule.arguments[:1] == ["net"] and not {"type", "*"} & {*rule.arguments}
        for rule in first
    )
    if closes and by_address and not acl.arguments:
        yield from allow_list([address for rule in first for address in rule.arguments[1:]], "its acl")
    elif any(rule.name != "allow" for rule in acl.options):
        yield Guard("other", f"acl {acl.settings}")
