"""How the records of published hosts are marked, in zone files and on routes. The command reads the marks."""

from collections.abc import Mapping
from typing import Any, TypedDict

FOLLOWS = "follows "  # starts the comment on a record from a load balancer's status; its kind and name come next

# external-dns reads the first prefix up to v0.21, and the second from v0.22. Each version ignores the other.
EXTERNAL_DNS = ("external-dns.alpha.kubernetes.io/", "external-dns.kubernetes.io/")
HANDED = "dns-controller"  # external-dns skips an object whose `controller` annotation has any other value
KEPT_OUT = "none"


class DeclaredFollowed(TypedDict):
    """In `gatehouse.json`, the Service or Gateway whose status has the addresses or the name."""

    kind: str
    namespace: str
    name: str


class DeclaredFollowedRecord(TypedDict):
    """A host of a zone whose records come from that status."""

    name: str
    ttl: int
    follows: DeclaredFollowed


class DeclaredRecords(TypedDict):
    """Where the records of a controller or a gateway come from."""

    follows: DeclaredFollowed | None
    external_dns: list[str]
    """The hosts that are handed to it."""


def external_dns_annotations(**settings: object) -> dict[str, str]:
    """Returns each setting that is not None under both prefixes."""
    return {prefix + key: str(value) for prefix in EXTERNAL_DNS for key, value in settings.items() if value is not None}


def external_dns_settings(annotations: Mapping[str, object]) -> dict[str, str]:
    """Reads those settings back. There are none unless both prefixes agree, as on a route that Gatehouse marked."""
    pairs = {key: [annotations.get(prefix + key) for prefix in EXTERNAL_DNS] for key in ("controller", "target", "ttl")}
    found = {key: first for key, (first, second) in pairs.items() if isinstance(first, str) and first == second}
    if found.get("controller") == KEPT_OUT:
        return {"controller": KEPT_OUT}
    return found if found.get("controller") == HANDED else {}


def without_external_dns(annotations: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a route's other annotations."""
    ours = external_dns_annotations(**external_dns_settings(annotations))
    return {key: value for key, value in annotations.items() if key not in ours}
