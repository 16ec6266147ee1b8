"""Reports zones and their records, from any object that holds a zone file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from constructs_lib.checks.arguments import short_hash
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, mapping
from gatehouse.review.fields import changed_lines, count
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import RELEASE
from gatehouse.review.readers import followed
from gatehouse.review.readers.zone_children import hidden
from gatehouse.review.readers.zone_text import (
    Records,
    followed_in,
    origin_of,
    outside,
    readable,
    records_of,
    zone_files,
)

# Removing this many records, and this share of the zone's, is blocked.
MASS_REMOVAL, MASS_REMOVAL_SHARE = 3, 0.3
MAX_RENAMED = 10  # this many of them do not count, if they come back under new names
MAX_RECORD_LINES = 6  # more are summed up in one finding

_DELEGATING = ("NS", "SOA", "DS", "DNSKEY")
_AT_THE_APEX = {
    ("A", "AAAA"): "no longer has an address",
    ("A",): "no longer has an IPv4 address",
    ("MX",): "no longer has a mail server",
}
_FOLLOWED = "A"  # the type under which the records of a host that follows a load balancer are listed
_Sources = tuple[dict[str, str], dict[str, str]]  # what each such host follows, before and after
_NULL_MX = "0 ."  # RFC 7505: the domain takes no mail


def read(changes: Changes) -> Iterator[Finding]:
    zones: dict[str, tuple[dict[str, str], dict[str, str]]] = defaultdict(lambda: ({}, {}))  # texts by server
    for change in changes.of("ConfigMap", RELEASE):
        if _becomes_unknown(change):
            text = f"its records at {change.subject} are known only at apply"
            yield from (
                Finding(Level.CHECK, origin.removesuffix("."), text) for origin, _ in _take_zones(change, change.old)
            )
            continue
        for side, files in enumerate(_files(change)):
            for origin, text in files:
                server = change.subject
                while server in zones[origin][side]:  # a second view of the zone
                    server += "'"
                zones[origin][side][server] = text
    by_server: dict[str, tuple[dict[str, str], dict[str, str]]] = defaultdict(lambda: ({}, {}))
    for origin, sides in zones.items():
        for side, texts in enumerate(sides):
            for server, text in texts.items():
                by_server[server][side][origin] = text
    for sides in by_server.values():
        yield from hidden(*sides)
    for origin, (olds, news) in sorted(zones.items()):
        # A zone that leaves one server as it comes to another has moved.
        moved = dict(zip(sorted(olds.keys() - news.keys()), sorted(news.keys() - olds.keys()), strict=False))
        for left, comes in moved.items():
            yield Finding(Level.ROUTINE, origin.removesuffix(".") or ".", f"the zone moves from {left} to {comes}")
        leaving = sorted(olds.keys() - news.keys() - moved.keys())
        for left, (comes, text) in zip(leaving, _arrivals(changes, origin) if leaving else (), strict=False):
            news[left] = text  # so that the records which are lost on the way are still reported
            gap = "which does not answer for it until that stack is deployed"
            said = f"the zone moves from {left} to {comes} in another stack, {gap}"
            yield Finding(Level.CHECK, origin.removesuffix(".") or ".", said)
        olds = {moved.get(server, server): text for server, text in olds.items()}
        servers: dict[Finding, list[str]] = defaultdict(list)
        for server in sorted({*olds, *news}):
            for finding in _zone(origin, server, olds.get(server), news.get(server)):
                servers[finding].append(server)
        for finding, where in servers.items():
            partly = finding.subject and len(where) < len({*olds, *news})
            subject = f"{finding.subject} at {', '.join(where)}" if partly else finding.subject
            yield replace(finding, subject=subject)


def _arrivals(changes: Changes, origin: str) -> Iterator[tuple[str, str]]:
    """The servers in the cluster's other stacks that gain a zone, each with the zone's text."""
    for change in (change for other in changes.siblings for change in other.of("ConfigMap", RELEASE)):
        old, new = (
            [holder[key] for found, holder, key in zone_files(side) if found == origin]
            for side in (change.old, change.new)
        )
        if new and not old:
            yield change.subject, new[0]


def _becomes_unknown(change: Change) -> bool:
    files = (key for key, text in mapping(at(change.before, "data")).items() if origin_of(text, key))
    return change.is_unknown("values") or any(change.is_unknown("data", key) for key in files)


def _files(change: Change) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    old, new = list(_take_zones(change, change.old)), list(_take_zones(change, change.new))
    # With no $ORIGIN, a file that is only renamed would seem to be another zone.
    staying, by_text = dict(new), {text: origin for origin, text in new}
    return [(origin if origin in staying else by_text.get(text, origin), text) for origin, text in old], new


def _take_zones(change: Change, body: Any) -> Iterator[tuple[str, str]]:
    for origin, holder, key in zone_files(body):
        change.explain(holder, key)
        yield origin, holder[key]


def _zone(origin: str, server: str, old: str | None, new: str | None) -> Iterator[Finding]:
    if old == new:
        return
    name, parsed = origin.removesuffix(".") or ".", records_of([old or "", new or ""], origin)
    size = f" ({count(sum(map(len, (parsed[0] or parsed[1]).values())), 'record')})" if parsed else ""
    if new is None:
        yield Finding(Level.BLOCKED, "", f"zone {name}{size} is removed from {server}")
    elif parsed is None:
        lines = tuple(changed_lines(old or "", new))
        sizes = [len(re.findall(r"(?m)^[ \t]*[^;\s]", text or "")) for text in (old, new)]
        if _is_mass(sizes[0] - sizes[1], sizes[0]):
            mark = short_hash(ascii(lines))[:6]
            text = f"its zone file loses {sizes[0] - sizes[1]:,} of {sizes[0]:,} lines (set {mark})"
            yield Finding(Level.BLOCKED, name, text, lines)
        else:
            yield Finding(Level.CHECK, name, "its zone file changes, and cannot be read as a zone", lines)
    elif old is None:
        lines = tuple(_lines(origin, {}, parsed[1], ({}, followed_in(new))).values())
        yield Finding(Level.ROUTINE, "", f"zone {name}{size} is added to {server}", lines)
    else:
        yield from _records(origin, name, parsed[0], parsed[1], (followed_in(old), followed_in(new)))
        if outside(old, origin) != outside(new, origin):
            lines = tuple(changed_lines(outside(old, origin), outside(new, origin)))
            yield Finding(Level.CHECK, name, "lines change that are outside the zone, and are not served", lines)


def _is_mass(lost: int, total: int) -> bool:
    return lost >= MASS_REMOVAL and lost >= MASS_REMOVAL_SHARE * total


def _renamed(origin: str, old: Records, new: Records) -> int:
    """Counts the records that leave with their name, and come back under a new one. The apex cannot be renamed."""

    def only_in(side: Records, other: Records) -> Counter[tuple[str, str]]:
        staying = {origin, *(owner for owner, _ in other)}
        return Counter((key[1], data) for key, records in side.items() if key[0] not in staying for _, data in records)

    return (only_in(old, new) & only_in(new, old)).total()


def _lines(origin: str, old: Records, new: Records, sources: _Sources) -> dict[tuple[str, str], str]:
    """Returns a line for each name and type that changes. A host that follows a load balancer has one for all three."""
    by_host = dict(followed.lines(origin, (old, new), sources))
    lines = {(host, _FOLLOWED): line for host, line in by_host.items()}
    for key in (key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
        if key[1] not in followed.ADDRESS_TYPES or key[0] not in by_host:
            lines[key] = _line(origin, key, old.get(key, set()), new.get(key, set()))
    return dict(sorted(lines.items()))


def _counted(records: Records, hosts: set[str]) -> Records:
    """A cloud decides how many addresses each of `hosts` has, so they count as one record."""
    theirs = {(host, kind) for host in hosts for kind in followed.ADDRESS_TYPES} & records.keys()
    others = {key: each for key, each in records.items() if key not in theirs}
    return others | {(host, _FOLLOWED): {(0, "")} for host, _ in theirs}


def _records(origin: str, name: str, old: Records, new: Records, sources: _Sources) -> Iterator[Finding]:
    lines = _lines(origin, old, new, sources)
    old, new = (_counted(side, {*sources[0], *sources[1]}) for side in (old, new))
    changed = list(lines)
    losses: Counter[str] = Counter()  # by name, so that an A record that becomes a CNAME is not lost
    for key in changed:
        losses[key[0]] += len(old.get(key, ())) - len(new.get(key, ()))
    lost, total = (+losses).total(), sum(map(len, old.values()))
    if _is_mass(lost - min(_renamed(origin, old, new), MAX_RENAMED), total):
        fewer = [key for key in changed if losses[key[0]] > 0 and len(old.get(key, ())) > len(new.get(key, ()))]
        removals = tuple(lines.pop(key) for key in fewer)
        mark = short_hash(repr(removals))[:6]  # so that an acceptance holds for these records alone
        yield Finding(Level.BLOCKED, name, f"{lost:,} of {count(total, 'record')} are removed (set {mark})", removals)
    for key in [key for key in lines if key[1] in _DELEGATING]:
        yield Finding(Level.CHECK, name, lines.pop(key))
    for kinds, loss in _AT_THE_APEX.items():
        gone = [(origin, kind) for kind in kinds if (origin, kind) in lines]
        had, has = (
            any(data != _NULL_MX for k in kinds for _, data in side.get((origin, k), ())) for side in (old, new)
        )
        if gone and had and not has:
            yield Finding(Level.CHECK, name, f"{loss}: {'; '.join(map(lines.pop, gone))}", about=("records",))
    if keys := [key for key in lines if _may_be_policy(*key)]:
        from gatehouse.review.readers import zone_policies  # only here, as it loads dnspython

        yield from zone_policies.read(origin, old, new, keys, lines)
    if len(lines) <= MAX_RECORD_LINES:
        yield from (Finding(Level.ROUTINE, name, line) for line in lines.values())
    else:
        added, removed = sum(key not in old for key in lines), sum(key not in new for key in lines)
        sums = f"{added:,} added, {len(lines) - added - removed:,} changed, {removed:,} removed"
        yield Finding(Level.ROUTINE, name, f"{len(lines):,} names and types: {sums}", tuple(lines.values()))


def _may_be_policy(owner: str, kind: str) -> bool:
    return kind in ("TXT", "CAA") or (kind == "CNAME" and owner.startswith("_dmarc."))


def _line(origin: str, key: tuple[str, str], old: set[tuple[int, str]], new: set[tuple[int, str]]) -> str:
    owner, kind = key
    before, after = ({readable(kind, data)[1] for _, data in side} for side in (old, new))
    ttls = [max((ttl for ttl, _ in side), default=0) for side in (old, new)]
    record = f"{'@' if owner == origin else owner.removesuffix(f'.{origin}')} {readable(kind, min(old | new)[1])[0]}"
    lost, gained = ", ".join(sorted(before - after)), ", ".join(sorted(after - before))
    cached = f" (cached for up to {ttls[0]} s)" if old else ""
    ttl = f", TTL {ttls[0]} -> {ttls[1]}" if old and new and ttls[0] != ttls[1] else ""
    if lost and gained:
        return f"{record} {lost} -> {gained}{ttl}{cached}"
    if lost or gained:
        return f"{'removes' if lost else 'adds'} {record} {lost or gained}{ttl}{cached}"
    return f"{record} TTL {' -> '.join('/'.join(map(str, sorted({t for t, _ in side}))) for side in (old, new))}"
