"""What other constructs add to a headscale server, and how that is merged with the user's settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from constructs_lib.headscale.config import Keys, address_records
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods.deployment import Object

_SPLIT, _RECORDS = "dns.nameservers.split", "dns.extra_records"


@dataclass(frozen=True, kw_only=True)
class Additions:
    """One construct's part of a server."""

    split_dns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The addresses of the resolvers for each domain. They come after the user's for the same domain."""
    extra_records: Mapping[str, Sequence[str]] = field(default_factory=dict)
    policy: Mapping[str, Any] = field(default_factory=dict)
    """Fields of a policy file, such as `tagOwners`. Lists are joined with the user's."""
    sidecars: Sequence[Object] = ()
    init_containers: Sequence[Object] = ()
    volumes: Sequence[Object] = ()
    secrets: Sequence[SecretRef] = ()
    """Secrets that those containers read. The server is applied after them, and restarts when one changes."""
    objects: Sequence[Object] = ()
    """More objects of the server's release, such as hooks."""


def with_dns(keys: Keys, additions: Iterable[Additions]) -> Keys:
    for each in additions:
        added = {_SPLIT: dict(each.split_dns), _RECORDS: address_records(each.extra_records)}
        keys = _joined(keys, {key: value for key, value in added.items() if value})
    return keys


def with_policy(policy: dict[str, Any] | None, additions: Iterable[Additions]) -> dict[str, Any] | None:
    """A policy with no `acls` and no `grants` allows everything, so additions alone close nothing."""
    for each in additions:
        if each.policy:
            policy = _joined(policy or {}, each.policy)
    return policy


def _joined(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(first)
    for key, value in second.items():
        if isinstance(value, Mapping):
            result[key] = _joined(result.get(key) or {}, value)
        elif isinstance(value, list | tuple):
            present = result.get(key) or ()
            result[key] = [*present, *(item for item in value if item not in present)]
        else:
            result.setdefault(key, value)
    return result
