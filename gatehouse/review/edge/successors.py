"""Finds the route that a new one takes the place of, where one of the two is a Gateway's."""

from collections import defaultdict
from collections.abc import Mapping

from gatehouse.review.edge.route import Key, Route

MAX_COMPARED = 2500  # pairs for one host and path; with more, the routes are reported as removed and new


def predecessors(before: Mapping[Key, Route], after: Mapping[Key, Route]) -> dict[Key, Route]:
    """Maps the key of a route after the deploy to what it was, also if it stays as it is."""
    found = {key: before[key] for key, route in after.items() if key in before and route.on_gateway}
    groups: dict[str, tuple[list[Route], list[Route]]] = defaultdict(lambda: ([], []))
    for number, (side, other) in enumerate(((before, after), (after, before))):
        for route in (route for key, route in side.items() if key not in other):
            groups[route.subject][number].append(route)
    for gone, come in (group for group in groups.values() if len(group[0]) * len(group[1]) <= MAX_COMPARED):
        pairs = [(old, new) for old in gone for new in come if old.on_gateway or new.on_gateway]
        taken: set[Key] = set()
        for old, new in sorted(pairs, key=lambda pair: _likeness(*pair), reverse=True):
            if old.key not in taken and new.key not in found:
                taken.add(old.key)
                found[new.key] = old
    return found


def _likeness(old: Route, new: Route) -> tuple[bool, ...]:
    return (
        old.conditions == new.conditions,
        bool(old.targets) == bool(new.targets),
        old.edge == new.edge,
        old.listeners == new.listeners,
        old.targets == new.targets,
    )
