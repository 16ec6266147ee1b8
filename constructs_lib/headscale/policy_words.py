"""The words of a policy: aliases, protocols and destinations."""

import ipaddress
import re
from functools import lru_cache

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

EVERY = "*"
MEMBERS, TAGGED, SELF = "autogroup:member", "autogroup:tagged", "autogroup:self"
INTERNET, ANY_ADDRESS, NOT_ROOT = "autogroup:internet", "autogroup:danger-all", "autogroup:nonroot"

PROTOCOLS = {
    **{"tcp": 6, "udp": 17, "sctp": 132, "icmp": 1, "ipv6-icmp": 58, "igmp": 2, "ipv4": 4, "ip-in-ip": 4},
    **{"egp": 8, "igp": 9, "gre": 47, "esp": 50, "ah": 51, "fc": 133},
}


@lru_cache(maxsize=65536)
def network(text: str) -> Network | None:
    try:
        return ipaddress.ip_network(text, strict=False) if re.fullmatch(r"[^/%]+(/(0|[1-9]\d*))?", text) else None
    except ValueError:
        return None


def kind_of(alias: str) -> str:
    """Returns user, group, tag, host, address or unknown. `*` and each autogroup are their own kind."""
    if network(alias):
        return "address"
    if "@" in alias:  # headscale would take the others too, and they would match nobody
        return "unknown" if re.search(r"[\s,]|@:", alias) else "user"
    if alias == EVERY or alias.startswith("autogroup:"):
        return alias
    return alias.partition(":")[0] if alias.startswith(("group:", "tag:")) else "unknown" if ":" in alias else "host"


def user_alias(name: str) -> str:
    """Returns the one spelling of a user: `ann@` for a name, and an email address as it is."""
    name = name.removesuffix("@")
    return name if "@" in name else f"{name}@"


def protocol_name(text: str) -> str:
    """Returns the usual name of a protocol, or its number if it has no name."""
    number = str(PROTOCOLS.get(text.lower(), text))
    return next((name for name, its in PROTOCOLS.items() if str(its) == number), number)


def split_destination(text: str) -> tuple[str, str]:
    """Returns the alias and the ports of `alias:ports`."""
    alias, _, ports = re.sub(r"^\[([0-9a-fA-F]*:[0-9a-fA-F:.]*)\](?=[:/])", r"\1", text).rpartition(":")
    return alias, ports
