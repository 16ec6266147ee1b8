"""All the routes of a cluster on one side of a deploy, and which of them gets a request."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gatehouse.review.edge.derived import is_canary
from gatehouse.review.edge.gateway import Gateways
from gatehouse.review.edge.route import Key, Route, routes_in
from gatehouse.review.objects import Item


class RouteTable:
    def __init__(self, objects: Sequence[Item]) -> None:
        routes = [
            route
            for item in objects
            if item.kind == "Ingress" and not is_canary(item.body)
            for route in (routes_in(item.namespace, item.name, item.body) or {}).values()
        ]
        routes += Gateways(objects).routes_in(objects).values()
        self.by_key: dict[Key, Route] = {route.key: route for route in routes}
        self._by_host: dict[tuple[str, str], list[Route]] = defaultdict(list)
        for route in routes:
            self._by_host[route.edge, route.host].append(route)

    def of_host(self, route: Route) -> list[Route]:
        return self._by_host.get((route.edge, route.host), [])

    def serving(self, route: Route) -> Iterator[Route]:
        """Yields the routes here that get the requests which `route` gets on the other side, best match first."""
        path = route.path
        own = [each for each in self.of_host(route) if each.path.rank <= path.rank]
        wildcard = self._by_host.get((route.edge, "*." + route.host.partition(".")[2]), [])
        for group in (own, [] if route.host.startswith("*") else wildcard):
            for each in sorted(group, key=lambda each: each.path.rank, reverse=True):
                if each.path.overlaps(path):
                    yield each
                    covers = each.path == path or (each.path.match == "prefix" and each.path.rank <= path.rank)
                    if covers and not each.conditions:
                        return  # it takes all of them
