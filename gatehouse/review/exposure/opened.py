"""Says in a reviewer's words what a difference opens, or which guard it loses."""

from collections.abc import Iterator, Sequence
from functools import cache

from gatehouse.review.clauses import Clause, check
from gatehouse.review.exposure import guards
from gatehouse.review.exposure.difference import Difference, differences, place_of
from gatehouse.review.exposure.gateway_guards import is_match
from gatehouse.review.exposure.values import Endpoint, Exposure, Way
from gatehouse.review.model import REACH

INTERNET = "internet"  # the topic of a finding that no reader makes, as a reader takes any load balancer for public

_BY = {
    Way.LOAD_BALANCER: "by a load balancer",
    Way.INTERNAL_LOAD_BALANCER: "by an internal load balancer",
    Way.NODE_PORT: "by a node port",
    Way.HOST_PORT: "by a port of its nodes",
    Way.UNKNOWN: "by a way in that the review cannot see",
    Way.TAILNET: "from the tailnet",
}


def openings(exposure: Exposure) -> list[tuple[Difference, list[Clause]]]:
    """The differences that a reviewer must check, each with what to say of it."""
    earlier = cache(lambda cluster: _Earlier(exposure, cluster))
    found = (
        (each, list(earlier(either.cluster).clauses(each)))
        for each in differences(exposure.before, exposure.after)
        if (either := each.after or each.before)
    )
    return [(each, clauses) for each, clauses in found if clauses]


class _Earlier:
    """Judges a difference against all that was reachable before in one cluster."""

    def __init__(self, exposure: Exposure, cluster: str) -> None:
        before = exposure.before
        self._had, self._has = (
            {each.name: each for each in side.backends if each.cluster == cluster} for side in (before, exposure.after)
        )
        self._routes_to: dict[str, list[Endpoint]] = {}
        for each in (each for each in before.endpoints if each.kind == "route" and each.cluster == cluster):
            for backend in _backends(each):
                self._routes_to.setdefault(backend, []).append(each)

    def clauses(self, found: Difference) -> Iterator[Clause]:
        old, new = found.before, found.after
        remaining = _all_after(found)  # a zone that is removed has a line of its own
        if old and old.kind == "zone" and old.public and remaining and not any(each.public for each in remaining):
            yield check("is no longer answered publicly", about=[REACH])
        if new is None:
            return
        earlier = [*found.others_before, *filter(None, [old])]
        if (gained := _gained(old, new)) and _leaves_its_network(earlier, new):
            what = "its load balancer now faces the internet" if new.kind == "port" else "is now on the internet"
            yield check(
                f"{what}, and {'is no longer' if new.kind == 'port' else 'was only'} internal", about=[INTERNET]
            )
        elif gained:
            text = _reached(new, gained[0], earlier)
            yield check(text, about=[f"{REACH} {new.port}".strip()])
        elif old and new.kind == "route" and new.public:
            yield from self._other_backends(old, new)
        elif old and new.kind == "port" and new.public and old.backend != new.backend:
            yield check(f"{new.port} now leads to {new.backend or 'its own pods'}", about=[f"{REACH} {new.port}"])
        if old and new.kind == "port" and new.public:
            for guard in guards.lost(old.guards, new.guards):
                yield check(f"its load balancer {guards.in_words(guard, new.guards)}", about=[guard.kind])
        if new.kind == "route" and new.backend:  # the reader of Corefiles reports the guards of a zone
            # A route that comes to a controller is compared with the one that leaves another.
            left = [each for each in found.others_before if place_of(each) not in map(place_of, found.others_after)]
            for was in [old] if old and (old.path == new.path or not left) else [*filter(None, [old]), *left]:
                for guard in guards.lost(was.guards, new.guards):
                    if not (found.took_all and is_match(guard)):
                        yield check(guards.in_words(guard, new.guards), about=[guard.kind])

    def _other_backends(self, old: Endpoint, new: Endpoint) -> Iterator[Clause]:
        """A route may get a new version of its app. Whatever else was less open is another matter."""
        is_new = (old.host, old.path, old.match) != (new.host, new.path, new.match)
        for backend in (backend for backend in _backends(new) if backend not in _backends(old)):
            earlier = self._routes_to.get(backend, [])
            as_open = self._as_open(backend, new)
            if not (is_new or earlier or "/" in backend):
                continue  # the reader of routes reports an address outside the cluster
            if new not in earlier if is_new else not as_open and not self._is_new_version(backend, old):
                yield check(f"now opens {backend} to the public", about=[REACH])
        for address in (each for each in new.backend_ports if old.backend_ports and each not in old.backend_ports):
            backend, _, port = address.rpartition(":")
            as_open = self._as_open(backend, new)
            if any(address in each.backend_ports for each in as_open):
                continue
            if (as_open or backend in _backends(old)) and not self._is_renumbered(backend, port, old):
                yield check(f"now opens port {port} of {backend} to the public", about=[REACH])

    def _as_open(self, backend: str, new: Endpoint) -> list[Endpoint]:
        """The public routes that led to a Service, with no guard that `new` lacks."""
        earlier = self._routes_to.get(backend, [])
        public = (each for each in earlier if each.public and (new.internal or not each.internal))
        return [each for each in public if not guards.lost(each.guards, new.guards)]

    def _is_new_version(self, backend: str, old: Endpoint) -> bool:
        """True for a Service that this change creates, and whose pods run only what the route led to."""
        if backend in self._had or backend in self._routes_to or backend not in self._has:
            return False
        ran = {each for name in _backends(old) if name in self._had for each in self._had[name].repositories}
        return set() < {*self._has[backend].repositories} <= ran

    def _is_renumbered(self, backend: str, port: str, old: Endpoint) -> bool:
        """True if the Service gains this port as it loses the one that the route led to."""
        if backend not in self._had or backend not in self._has or port in self._had[backend].ports:
            return False
        return any(
            f"{backend}:{each}" in old.backend_ports
            for each in {*self._had[backend].ports} - {*self._has[backend].ports}
        )


def _backends(route: Endpoint) -> list[str]:
    return route.backend.split(", ") if route.backend else []


def _all_after(found: Difference) -> list[Endpoint]:
    return [*found.others_after, *filter(None, [found.after])]


def _gained(old: Endpoint | None, new: Endpoint) -> list[Way]:
    had = {*(old.ways if old else ()), Way.CLUSTER}
    if old and old.public:
        had |= {Way.UNKNOWN, Way.TAILNET}
    if old and old.internal and Way.UNKNOWN in new.ways:
        had.remove(Way.UNKNOWN)
    if Way.LOAD_BALANCER in had:
        had.add(Way.INTERNAL_LOAD_BALANCER)
    return [way for way in new.ways if way not in had]


def _leaves_its_network(earlier: Sequence[Endpoint], new: Endpoint) -> bool:
    """True if internal load balancers were the only public way in, and now are not."""
    public = [each for each in earlier if each.public]
    return bool(public) and all(each.internal for each in public) and Way.LOAD_BALANCER in new.ways


def _reached(new: Endpoint, way: Way, earlier: Sequence[Endpoint]) -> str:
    by = _BY[way]
    if new.kind == "port":
        return f"opens {new.port} {by}"
    if new.kind == "resolver":
        who = "anyone" if way.public and not new.guards else "clients"
        if new.host == ".":
            return f"is now {'an open' if who == 'anyone' else 'a'} resolver, reached {by}"
        return f"is now resolved for {who} who can reach {new.through} {by}"
    was_public = any(each.public for each in earlier)
    if new.kind == "zone":
        what = "now answers for every name" if new.host == "." else "is now answered"
        return f"{what}{' publicly' * (way.public and not was_public)} at {new.through}, {by}"
    if way.public and not was_public:
        return f"is now public, {by}"
    return f"is now reached {by} through {new.through}"
