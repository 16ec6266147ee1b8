"""How the records of published hosts are marked, in zone files, in plans and on routes. The command reads the marks."""

from collections.abc import Mapping
from typing import TypedDict

FOLLOWS = "follows "  # starts the comment on a record from a load balancer's status; its kind and name come next
ROLES = {"Service": "balancer", "Gateway": "balancer-gateway"}  # start the names of the blocks that read a status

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


def external_dns_setting(annotations: Mapping[str, object], key: str) -> str | None:
    """Returns None unless both prefixes have the same value, as they do on a route that `ExternalDns` marked."""
    first, second = (annotations.get(prefix + key) for prefix in EXTERNAL_DNS)
    return first if isinstance(first, str) and first == second else None
