"""Finds a rewrite that lets a client ask the app for paths that the route did not lead to."""

from collections.abc import Iterator

from gatehouse.review.clauses import Clause, check
from gatehouse.review.edge.route import Route


def widened(old: Route, new: Route) -> Iterator[Clause]:
    (had, had_more), (has, has_more) = _reach(old), _reach(new)
    within = has.startswith(had) if had_more else (has, has_more) == (had, False)
    if old.targets and new.targets and not within:
        yield check(f"the public can now ask the app for {has}{'*' * has_more}")


def _reach(route: Route) -> tuple[str, bool]:
    """How the paths start that the app can be sent, and whether more can follow."""
    if rewrite := route.behaviour.get("rewrite"):
        start, group, _ = rewrite.partition("$")
        return start or "/", bool(group)
    return "/" if route.behaviour.get("strip_prefix") else route.path.start, route.path.match != "exact"
