"""Reports the hosts that are handed to external-dns or taken from it, whichever route carries each one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from constructs_lib.routing.records import HANDED, external_dns_settings
from gatehouse.review.change import Changes
from gatehouse.review.documents import at, mapping
from gatehouse.review.edge.route import edges_of, hosts_of, in_words
from gatehouse.review.fields import arrow
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import Item
from gatehouse.review.plumbing import ROUTE_KINDS

_DELETES = "deletes the records that it made if its policy is sync, and otherwise leaves them"


class _Mark(NamedTuple):
    """What the routes of one host tell external-dns."""

    handed: bool | None
    """None if they say nothing, so that its own flags decide."""
    target: str = ""
    ttl: str = ""


def read(changes: Changes) -> Iterator[Finding]:
    sides = (side for change in changes.of(*ROUTE_KINDS) for side in (change.before, change.after))
    hosts = {host for body in sides for host in hosts_of(body)}
    old, new = (_marks(side) if hosts else {} for side in (changes.everywhere_before, changes.everywhere))
    runs = any(mark.handed is not None for mark in new.values())
    for host in sorted(hosts):
        if runs and host not in old and new.get(host) == _Mark(None):
            yield Finding(Level.CHECK, host, "is not kept from external-dns, which gives it records if it has its zone")
        elif said := _said(old.get(host), new.get(host)):
            yield Finding(said[0], host, said[1])


def _said(old: _Mark | None, new: _Mark | None) -> tuple[Level, str] | None:
    if old == new:
        return None
    if new and new.handed and old and old.handed:
        parts = [f"at {new.target}, and no longer at {old.target}"] * (old.target != new.target)
        parts += [f"with the TTL {arrow(old.ttl or None, new.ttl or None)}"] * (old.ttl != new.ttl)
        return Level.ROUTINE, f"external-dns points it {', '.join(parts)}"
    if new and new.handed:
        return Level.CHECK, f"is handed to external-dns, which points it at {new.target} in your provider's zone"
    if old is None:
        return None
    if new is None:
        return (Level.ROUTINE, f"is taken from external-dns, which {_DELETES}") if old.handed else None
    if new.handed is None:
        was = "handed to" if old.handed else "kept from"
        return Level.CHECK, f"is no longer {was} external-dns; if one runs, its flags decide whether it has records"
    return Level.CHECK, f"is {'taken' if old.handed else 'now kept'} from external-dns, which {_DELETES}"


def _marks(objects: Iterable[Item]) -> dict[str, _Mark]:
    found: dict[str, list[_Mark]] = defaultdict(list)
    for item in (item for item in objects if item.kind in ROUTE_KINDS):
        settings = external_dns_settings(mapping(at(item.body, "metadata", "annotations")))
        mark = _Mark(settings["controller"] == HANDED if settings else None)
        if mark.handed:
            own = " and ".join(map(in_words, edges_of(item.kind, item.namespace, item.body)))
            mark = _Mark(True, settings.get("target", own).replace(",", ", "), settings.get("ttl", ""))
        for host in hosts_of(item.body):
            found[host].append(mark)
    # One route is enough to give a host records.
    return {
        host: max(marks, key=lambda m: ([False, None, True].index(m.handed), m[1:])) for host, marks in found.items()
    }
