"""Finds what may keep a client out of a Gateway's route: its matches, its filters and the policies that name it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gatehouse.review.documents import at, items
from gatehouse.review.edge.route import Route
from gatehouse.review.exposure.values import Endpoint, Guard
from gatehouse.review.objects import Item

_MATCH = "a match on "


class GatewayGuards:
    def __init__(self, objects: Iterable[Item]) -> None:
        self._policies: dict[str, list[tuple[object, Guard]]] = defaultdict(list)  # each with the section that it names
        for item in (item for item in objects if item.kind.endswith("Policy")):
            spec, guard = item.body.get("spec"), Guard("other", f"the {item.kind} {item.namespace}/{item.name}")
            for each in filter(None, [at(spec, "targetRef"), *items(at(spec, "targetRefs"))]):
                target = f"{at(each, 'kind')} {at(each, 'namespace') or item.namespace}/{at(each, 'name')}"
                self._policies[target].append((at(each, "sectionName"), guard))

    def of(self, route: Route) -> Iterator[Guard]:
        yield from (Guard("other", _MATCH + each.words) for each in route.conditions)
        for name, values in route.unread.items():
            for each in (each for each in values if at(each, "type")) if name.startswith("the ") else ():
                if each["type"] == "ExternalAuth":
                    yield Guard("login", f"a login that {at(each, 'externalAuth', 'backendRef', 'name')} checks")
                else:
                    yield Guard("other", name)
        for target, sections in ((f"{route.kind} {route.ingress}", {route.rule}), (route.edge, route.listeners)):
            yield from (guard for name, guard in self._policies.get(target, ()) if not name or sections == {str(name)})


def is_match(guard: Guard) -> bool:
    return guard.kind == "other" and guard.detail.startswith(_MATCH)


def takes_all(route: Endpoint) -> bool:
    """False if it leaves some of the requests for its path to the next route."""
    return not any(map(is_match, route.guards))
