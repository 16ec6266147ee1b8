"""Reports a published host whose clients DNS sends somewhere else, or nowhere, and what they lose there."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from gatehouse.review.clauses import Clause, check
from gatehouse.review.edge.controller import with_default_certificate
from gatehouse.review.edge.route import Route, in_words
from gatehouse.review.edge.table import RouteTable
from gatehouse.review.exposure import guards
from gatehouse.review.exposure.difference import Table, path_of
from gatehouse.review.exposure.pointers import Pointer, Pointers
from gatehouse.review.exposure.records import is_private, zones_of
from gatehouse.review.exposure.values import Endpoint, Exposure
from gatehouse.review.objects import Item
from gatehouse.review.readers.route_gateway import on_listeners
from gatehouse.review.readers.zone_text import followed_in, records_of

POINTER = "pointer"  # the topic of these findings, which no reader makes


def repointed(exposure: Exposure, before: Sequence[Item], after: Sequence[Item]) -> Iterator[tuple[str, str, Clause]]:
    """Yields the stack, the host and what to say of it, for one cluster."""
    comparison = _Comparison(exposure, before, after)
    for stack, host, text in (*comparison.in_zones(), *comparison.at_external_dns()):
        yield stack, host, check(text, about=[POINTER])


class _Comparison:
    def __init__(self, exposure: Exposure, before: Sequence[Item], after: Sequence[Item]) -> None:
        self._exposure = exposure
        self._old, self._new = Pointers(exposure.before, before), Pointers(exposure.after, after)
        self._hosts = sorted(self._old.routes.keys() & self._new.routes.keys())

    def in_zones(self) -> Iterator[tuple[str, str, str]]:
        """A zone that is removed, or cannot be read, has a line of its own."""
        if not self._hosts:
            return
        old, new = zones_of(self._exposure.before, self._old.objects), zones_of(self._exposure.after, self._new.objects)
        for name, servers in new.items():
            hosts = [host for host in self._hosts if f".{host}".endswith(f".{name}")]
            for server, text in servers if hosts else ():
                earlier = [each for was, each in old.get(name, ()) if was.through == server.through]
                earlier = earlier or [each for _, each in old.get(name, ())]  # it comes from another server
                if not earlier or text in earlier or not (parsed := records_of([earlier[0], text], f"{name}.")):
                    continue
                followed = followed_in(earlier[0]), followed_in(text)
                children = [each for each in new if each.endswith(f".{name}") and _has(new[each], server)]
                for host in (host for host in hosts if not any(f".{host}".endswith(f".{c}") for c in children)):
                    was = self._old.in_zone(host, parsed[0], followed[0])
                    now = self._new.in_zone(host, parsed[1], followed[1])
                    if was and not now:
                        still = " and ".join(map(in_words, self._new.edges(host)))
                        said = [f"loses its DNS record at {server.through}, but is still published through {still}"]
                    else:
                        said = list(self._moved(host, was, now)) if was and now else []
                    yield from ((server.stack, host, each) for each in said)

    def at_external_dns(self) -> Iterator[tuple[str, str, str]]:
        """Its reader reports a host that it gains or loses as a whole."""
        old, new = self._old.handed(), self._new.handed()
        for host in (host for host in self._hosts if host in old and host in new):
            had, has = old[host], new[host]
            left = [was for edge, was in had.items() if edge not in has]
            come = [now for edge, now in has.items() if edge not in had]
            pairs = [(had[edge], has[edge]) for edge in had if edge in has]
            pairs += [(was, now) for was in left for now in come or has.values()]
            routes = self._new.routes[host]
            for was, now in pairs:
                stack = next((each for each in routes if each.through == now.edge), routes[0]).stack
                said = list(self._moved(host, was, now))
                if not said and any(map(is_private, now.places)) and not any(map(is_private, was.places)):
                    said = ["its DNS record gets a private address"]
                yield from ((stack, host, each) for each in said)
            for now in come if not left else ():
                stack = next((each for each in routes if each.through == now.edge), routes[0]).stack
                yield stack, host, f"external-dns also points it at {_place(now)}"

    def _moved(self, host: str, was: Pointer, now: Pointer) -> Iterator[str]:
        if was.places == now.places:
            return
        edges = sorted({*self._old.edges(host), *self._new.edges(host)})
        if was.edge == now.edge and (now.edge or len(edges) == 1):
            return  # the same server has another address
        moves = f"DNS sends its clients to {_place(now)}, and no longer to {_place(was)}"
        if not was.edge or not now.edge:
            yield moves + f"; it is published through {' and '.join(map(in_words, edges))}" * (len(edges) > 1)
            return
        yield moves
        yield from dict.fromkeys(self._lacking(host, was.edge, now.edge))
        if was.edge in self._old.edges(host) and was.edge not in self._new.edges(host):
            yield "clients that have cached the old record get no answer"

    def _lacking(self, host: str, old_edge: str, new_edge: str) -> Iterator[str]:
        for old in (each for each in self._old.routes[host] if each.through == old_edge):
            takers = [each for each in self._takers.takers(host, path_of(old)) if each.through == new_edge]
            path = str(path_of(old))
            if not takers:
                yield f"there it has no route for {path}"
                continue
            new = takers[0]
            if old.public and not new.public:
                yield "there it is not public"
            elif old.public and not old.internal and new.internal:
                yield "there it is only internal"
            if old.backend != new.backend:
                yield f"there {path} goes to {new.backend or 'no app'}, and not to {old.backend or 'a redirect'}"
            for guard in guards.lost(old.guards, new.guards) if new.backend else ():
                yield f"there {path} {guards.in_words(guard, new.guards)}"
        had, has = (
            [route for route in side if (route.edge, route.host) == (edge, host)]
            for side, edge in zip(self._routes, (old_edge, new_edge), strict=True)
        )
        if has and _has_tls(had, self._old.objects) and not _has_tls(has, self._new.objects):
            only = f"there it is only {on_listeners(has[0].listeners)}, which may have no TLS"
            yield only if has[0].on_gateway else "there it has no certificate"
        elif has and any(map(_redirects, had)) and not any(map(_redirects, has)):
            yield "there it does not redirect to HTTPS"

    @cached_property
    def _takers(self) -> Table:
        return Table(self._exposure.after.endpoints)

    @cached_property
    def _routes(self) -> list[list[Route]]:
        return [list(RouteTable(side.objects).by_key.values()) for side in (self._old, self._new)]


def _has(servers: Sequence[tuple[Endpoint, str]], server: Endpoint) -> bool:
    return any(each.through == server.through for each, _ in servers)


def _place(pointer: Pointer) -> str:
    return in_words(pointer.edge) if pointer.edge else ", ".join(pointer.places)


def _redirects(route: Route) -> bool:
    return bool(route.behaviour.get("redirect"))


def _has_tls(routes: Sequence[Route], objects: Sequence[Item]) -> bool:
    """`routes` are those of one host at one edge. On a Gateway, a second listener is taken to be for HTTPS."""
    return any(
        route.certificate or route.behaviour.get("passthrough") or _redirects(route) or len(route.listeners) > 1
        for route in routes
    ) or (bool(routes) and routes[0].edge in with_default_certificate(objects))
