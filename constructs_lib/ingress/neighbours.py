"""Finds the paths that take requests away from a guarded one, whichever way each was declared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from constructs_lib.routing.behaviour import UNGUARDED
from constructs_lib.routing.paths import Path, covers

_NOUNS = {"allow": "allow-list", "auth": "login", "client_ca": "client certificate"}


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """A host and path of a controller, from `publish`, from a raw Ingress or from `values`."""

    place: str
    host: str
    """Empty for every host."""
    path: Path
    guards: frozenset[str]
    """Those of "allow", "auth" and "client_ca" that it has."""
    service: str = ""
    priority: int | None = None
    """On an engine that gives a request to the highest priority, whatever the host and the path."""
    published: bool = False
    unguarded: bool = False
    """True if it may lack the guards of the paths above it."""


def openings(neighbours: Sequence[Neighbour]) -> Iterator[str]:
    """Yields a message for each path that lacks a guard of the path that would otherwise get its requests."""
    by_host: dict[str, list[Neighbour]] = {}
    for each in sorted(neighbours, key=lambda each: each.path.rank, reverse=True):
        by_host.setdefault(each.host, []).append(each)
    guarded = {each.host for each in neighbours if each.guards}
    for each in (each for each in neighbours if guarded and not each.unguarded):
        has_guards = any(covers(host, each.host) for host in guarded)
        for above in chain(_above(each, by_host) if has_guards else (), _overtaken(each, neighbours)):
            if (lacking := sorted(above.guards - each.guards)) and (each.published or above.published):
                nouns = " or ".join(_NOUNS[guard] for guard in lacking)
                fix = (
                    f"pass {' and '.join(f'{guard}=' for guard in lacking)} here too, or unguarded=True"
                    if each.published
                    else f'publish it with the same guards, or give its Ingress the annotation {UNGUARDED}: "true"'
                )
                has_priority = each.host != above.host or each.path.rank < above.path.rank
                why = ", and has a lower priority" if has_priority and not each.published else ""
                yield (
                    f"{each.place}: {each.host or above.host}{each.path} would be served with no {nouns}, though "
                    f"{above.place} guards {above.host}{above.path}{why}; {fix} if that is meant"
                )
                break


def _overtaken(each: Neighbour, neighbours: Sequence[Neighbour]) -> Iterator[Neighbour]:
    """The published routes from which a raw path takes requests by its priority alone."""
    if each.priority is not None and not each.published:
        for other in neighbours:
            is_lower = other.published and other.priority is not None and other.priority < each.priority
            if is_lower and (not each.host or covers(each.host, other.host)) and other.path.overlaps(each.path):
                yield other


def _above(each: Neighbour, by_host: dict[str, list[Neighbour]]) -> Iterator[Neighbour]:
    """The paths that would get its requests without it, up to the first that would get them all."""
    own = [other for other in by_host[each.host] if other is not each and other.path.rank <= each.path.rank]
    wildcard = "*." + each.host.partition(".")[2]
    # A whole host that leads to another Service is an app of its own.
    wild = [
        other
        for other in by_host.get(wildcard, ())
        if wildcard != each.host and (each.path != Path("/") or other.service == each.service)
    ]
    for other in (other for other in (*own, *wild) if other.path.overlaps(each.path)):
        yield other
        if other.path.match == "prefix" and other.path.matches(each.path.start):
            return
