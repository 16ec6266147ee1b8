"""Compares two snapshots by what answers each host and path, zone and port, before and after."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from constructs_lib.routing.paths import Path, regex_mistake
from gatehouse.review.edge.route import ANY_HOST, is_parent
from gatehouse.review.exposure.gateway_guards import takes_all
from gatehouse.review.exposure.http import ANY_CASE
from gatehouse.review.exposure.values import Endpoint, Snapshot

_MAX_LABELS = 127  # of a name in DNS
_MAX_RIVALS = 8  # of the routes with the same host and path, this many are compared with each other


@dataclass(frozen=True)
class Difference:
    """Some requests that are answered in another way. A side is None where that way in does not answer them."""

    subject: str
    before: Endpoint | None
    after: Endpoint | None
    others_before: tuple[Endpoint, ...] = ()
    """What answered the same requests before, at other controllers or servers."""
    others_after: tuple[Endpoint, ...] = ()
    took_all: bool = False
    """True if an app there got these requests whatever their headers were, so a match on one kept nobody out."""


def path_of(route: Endpoint) -> Path:
    return Path(route.path.removeprefix(ANY_CASE), route.match, route.path.startswith(ANY_CASE))


def place_of(each: Endpoint) -> tuple[str, str]:
    """Its controller, Service or server. Two clusters may each have one of that name."""
    return each.cluster, each.through


def differences(before: Snapshot, after: Snapshot) -> list[Difference]:
    found: dict[tuple[Endpoint | None, Endpoint | None], Difference] = {}
    for each in (*_of_routes(before, after), *_of_others(before, after)):
        # Many paths may lead to the same two routes. The name of either route says it best.
        own = each.subject in (subject_of(side) for side in (each.before, each.after) if side)
        if own or (each.before, each.after) not in found:
            found[each.before, each.after] = each
    return list(found.values())


def subject_of(each: Endpoint) -> str:
    if each.kind == "route":
        return _subject(each.host, path_of(each))
    return each.through if each.kind == "port" or each.host == "." else each.host


def _subject(host: str, path: Path) -> str:
    return host + str(path) * (path != Path("/")) + " (in any case)" * path.ignore_case


def _paired(subject: str, old: Sequence[Endpoint], new: Sequence[Endpoint]) -> Iterator[Difference]:
    """Pairs what answers some requests before and after, at each controller or server."""
    had, has = ({replace(each, stack="") for each in side} for side in (old, new))
    for place in dict.fromkeys(map(place_of, (*new, *old))) if had != has else ():
        olds, news = ([each for each in side if place_of(each) == place] for side in (old, new))
        elsewhere = [tuple(each for each in side if place_of(each) != place) for side in (old, new)]
        others = (elsewhere[0], elsewhere[1], any(takes_all(each) and each.backend for each in olds))
        gone = [each for each in olds if replace(each, stack="") not in has]
        come = [each for each in news if replace(each, stack="") not in had]
        for now in come:
            yield from (Difference(subject, was, now, *others) for was in _rivals(gone or olds))
        for was in gone if not come else ():
            yield from (Difference(subject, was, now, *others) for now in _rivals(news))


def _rivals(endpoints: Sequence[Endpoint]) -> Sequence[Endpoint | None]:
    return endpoints[:_MAX_RIVALS] or (None,)


def _of_others(before: Snapshot, after: Snapshot) -> Iterator[Difference]:
    groups: dict[tuple[str, str], tuple[list[Endpoint], list[Endpoint]]] = defaultdict(lambda: ([], []))
    for number, side in enumerate((before, after)):
        for each in (each for each in side.endpoints if each.kind != "route"):
            groups[each.kind, each.name][number].append(each)
    for old, new in groups.values():
        for found in _paired("", old, new):
            either = found.after or found.before
            assert either is not None
            yield replace(found, subject=subject_of(either))


class Table:
    """The routes of one side."""

    def __init__(self, endpoints: Iterable[Endpoint]) -> None:
        self.by_host: dict[str, dict[Path, list[Endpoint]]] = defaultdict(lambda: defaultdict(list))
        for each in (each for each in endpoints if each.kind == "route"):
            self.by_host[each.host][path_of(each)].append(each)
        self._regexes = {
            host: [path for path in paths if path.match == "regex" and not regex_mistake(path.text)]
            for host, paths in self.by_host.items()
        }

    def takers(self, host: str, path: Path) -> list[Endpoint]:
        """The routes, at every controller, that get a request which is typical of `path`."""
        sample = path.text if path.match == "exact" else path.start.rstrip("/") + "/~"
        parts = sample.split("/")
        prefixes = [Path("/".join(parts[:end]) or "/") for end in range(1, len(parts) + 1)]
        found: dict[tuple[str, str], list[Endpoint]] = {}
        for pattern in _patterns(host):
            routes = self.by_host.get(pattern, {})
            matching = {path, *prefixes, *(each for each in self._regexes.get(pattern, ()) if each.matches(sample))}
            for each in sorted(matching & routes.keys(), key=lambda each: (each == path, each.rank), reverse=True):
                for place in dict.fromkeys(map(place_of, routes[each])):
                    reaches = is_parent(place[1]) or pattern in _patterns(host, any_depth=False)
                    if reaches and not any(map(takes_all, found.get(place, ()))):
                        found.setdefault(place, []).extend(route for route in routes[each] if place_of(route) == place)
        return [route for routes in found.values() for route in routes]


def _patterns(host: str, *, any_depth: bool = True) -> list[str]:
    """The hosts of the routes that may get a request for `host`, best match first.

    The wildcard of an Ingress stands for one label, and that of a Gateway's route for any number.
    """
    labels = host.split(".", _MAX_LABELS if any_depth else 1)
    wildcards = (".".join(["*", *labels[start:]]) for start in range(1, len(labels)))
    return list(dict.fromkeys([host, *wildcards, ANY_HOST]))


def _of_routes(before: Snapshot, after: Snapshot) -> Iterator[Difference]:
    old, new = Table(before.endpoints), Table(after.endpoints)
    # A host whose own routes stay gets from a wildcard only what the wildcard's own comparison shows.
    for host in sorted(host for host in {*old.by_host, *new.by_host} if old.by_host.get(host) != new.by_host.get(host)):
        paths = {path for side in (old, new) for pattern in _patterns(host) for path in side.by_host.get(pattern, ())}
        for path in sorted(paths, key=repr):
            yield from _paired(_subject(host, path), old.takers(host, path), new.takers(host, path))
