"""Reports HTTP routes by host and path, whichever Ingress each one is in."""

from collections.abc import Iterator
from typing import Any

from constructs_lib.contract import ROUTE_LABELS
from constructs_lib.routing.paths import Path
from gatehouse.review.change import Change, Changes
from gatehouse.review.clauses import Clause, check, findings, routine
from gatehouse.review.documents import at, items
from gatehouse.review.edge.controller import default_certificates
from gatehouse.review.edge.route import Key, Route, RouteTable, class_of, routes_in
from gatehouse.review.exposure.assumed import stand_ins
from gatehouse.review.exposure.controllers import Controllers
from gatehouse.review.exposure.network import Network
from gatehouse.review.model import REACH, Finding, Level
from gatehouse.review.readers import route_reach, route_words
from gatehouse.review.readers.helpers import helper_of
from gatehouse.review.readers.route_guards import lacking

_READ = (("spec", "rules"), ("spec", "tls"), ("spec", "ingressClassName"), ("metadata", "annotations"))


def read(changes: Changes) -> Iterator[Finding]:
    old: dict[Key, Route] = {}
    new: dict[Key, Route] = {}
    rewritten: set[Key] = set()
    for change in changes.of("Ingress"):
        before, after = (_routes(change, side) for side in (change.before, change.after))
        if before is None or after is None or before.keys() & old.keys() or after.keys() & new.keys():
            for host in sorted(_hosts(change.after) - _hosts(change.before)):
                yield Finding(
                    Level.CHECK, host, f"newly public through the ingress {class_of(change.after)}", about=(REACH,)
                )
            continue
        old |= before
        new |= after
        change.reported = not change.replaced
        differ = [was != becomes for was, becomes in (change.take(*field) for field in _READ)]
        if any(differ) and all(route.ours for route in after.values()):
            rewritten |= before.keys() & after.keys()
        if at(change.before or change.after, "metadata", "labels") == ROUTE_LABELS and not change.edited:
            change.take("metadata", "labels")
    if old == new and not rewritten:
        return
    edge, said = _Edge(changes, old, new), {}
    for key in sorted({*old, *new}, key=lambda key: (*key[:2], key[2].text, key[2].match, key[2].ignore_case)):
        said[key] = (
            edge.edited(key) if key in old and key in new else edge.added(key) if key in new else edge.removed(key)
        )
    explained = {key[:2] for key, found in said.items() if found}
    for key, found in said.items():
        yield from found
        # A route's Ingress also follows the other routes of its host, which may be in another stack.
        if key in rewritten and key[:2] not in explained and not changes.explained_elsewhere:
            yield Finding(Level.ROUTINE, new[key].subject, _side_effect(old[key], new[key]))


def _routes(change: Change, body: Any) -> dict[Key, Route] | None:
    return {} if body is None else None if helper_of(change) else routes_in(change.namespace, change.name, body)


def _side_effect(old: Route, new: Route) -> str:
    had, has = (
        [f"{each.get('host', '')}{Path.of(each)}" for each in side.behaviour.get("guarded_paths", ())]
        for side in (old, new)
    )
    parts = [f"leaves {path} to the route that guards it" for path in has if path not in had]
    parts += [f"no longer leaves {path} to another route" for path in had if path not in has]
    return "; ".join(parts) or "its Ingress is written another way"


class _Edge:
    """The routes that one stack changes, among those of all the stacks."""

    def __init__(self, changes: Changes, old: dict[Key, Route], new: dict[Key, Route]) -> None:
        self._old, self._new = old, new
        self._before, self._after = RouteTable(changes.everywhere_before), RouteTable(changes.everywhere)
        self._known = {
            (class_of(item.body), str(at(rule, "host") or "*"))
            for item in changes.before
            if item.kind == "Ingress"
            for rule in items(at(item.body, "spec", "rules"))
        }
        self._gone: dict[str, list[Route]] = {}
        for route in (route for key, route in old.items() if key not in new):
            self._gone.setdefault(route.host, []).append(route)
        objects = [*changes.everywhere, *stand_ins(changes.everywhere)]
        self._controllers = Controllers(objects, Network(objects))
        self._with_default = default_certificates(changes.everywhere)
        self._deleted = {change.subject for change in changes.of("Service", "Secret") if change.destroyed}

    def added(self, key: Key) -> list[Finding]:
        route = self._new[key]
        public = key[:2] not in self._known and any(way.public for way in self._controllers.of(route.edge).ways)
        verb = "newly public" if public else "published"
        text = f"{verb} through the ingress {route.edge} to {route_words.destination(route)}, {self._tls(route)}"
        clauses = [*self._opened_by_adding(route), *route_words.of_new(route)]
        if route.ours and route.targets and self._has_tls(route) and not route.behaviour.get("redirect"):
            clauses.append(routine("does not redirect to HTTPS"))
        return findings(
            route.subject, clauses, check(text, public or "external" in route.behaviour, [REACH]), _picture(route)
        )

    def removed(self, key: Key) -> list[Finding]:
        route = self._old[key]
        text = f"no longer published through the ingress {route.edge} to {route_words.destination(route)}"
        return findings(route.subject, self._opened_by_removing(route), routine(text))

    def edited(self, key: Key) -> list[Finding]:
        old, new = self._old[key], self._new[key]
        clauses = list(route_words.of_edit(old, new, self._deleted, keeps_tls=self._has_tls(new)))
        if any(way.public for way in self._controllers.of(new.edge).ways):
            clauses += route_reach.widened(old, new)
        return findings(new.subject, clauses, path=_picture(new))

    def _opened_by_adding(self, route: Route) -> Iterator[Clause]:
        """Compares a new route with those that had its requests, and with those of its host that it may replace."""
        replaced = (each for each in self._gone.get(route.host, ()) if _share_a_target(each, route))
        for other in (*self._before.serving(route), *replaced) if route.targets else ():
            if guards := lacking(other.behaviour, route.behaviour):
                where = f" on the ingress {other.edge}" * (other.edge != route.edge)
                yield check(f"lacks the {' and the '.join(guards)} that {other.subject} had{where}", about=guards)
                return

    def _opened_by_removing(self, route: Route) -> Iterator[Clause]:
        for other in self._after.serving(route):
            if other.key != route.key and other.targets and (guards := lacking(route.behaviour, other.behaviour)):
                goes = f"its requests now go to {route_words.destination(other)} by the route {other.subject}"
                yield check(f"{goes}, without its {' and '.join(guards)}", about=guards)

    def _has_tls(self, route: Route) -> bool:
        """A certificate belongs to the host. `publish` redirects to HTTPS only if there is one."""
        implied = route.behaviour.get("passthrough") or (route.ours and route.behaviour.get("redirect"))
        return bool(route.certificate or implied) or any(each.certificate for each in self._after.of_host(route))

    def _tls(self, route: Route) -> str:
        if route.behaviour.get("passthrough"):
            return "with TLS passed through to the app"
        if self._has_tls(route):
            return "with TLS"
        return "with the controller's default certificate" if route.edge in self._with_default else "with no TLS"


def _share_a_target(one: Route, other: Route) -> bool:
    return one.path == other.path or bool({*one.targets} & {*other.targets})


def _picture(route: Route) -> tuple[str, str, str]:
    return route.subject, route.edge, ", ".join(route.targets) or "a redirect"


def _hosts(body: Any) -> set[str]:
    return {str(host) for rule in items(at(body, "spec", "rules")) if (host := at(rule, "host"))}
