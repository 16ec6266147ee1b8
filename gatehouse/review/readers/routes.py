"""Reports HTTP routes by host and path, whichever Ingress or route of a Gateway each one is in."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from constructs_lib.contract import ROUTE_LABELS
from constructs_lib.routing.paths import Path
from gatehouse.review.change import Change, Changes
from gatehouse.review.clauses import Clause, check, findings, routine
from gatehouse.review.documents import at, items
from gatehouse.review.edge.controller import with_default_certificate
from gatehouse.review.edge.gateway import Gateways, backend_tls
from gatehouse.review.edge.gateway_fields import BACKEND_TLS, KINDS
from gatehouse.review.edge.route import EVERY_LISTENER, Key, Route, class_of, routes_in
from gatehouse.review.edge.successors import predecessors
from gatehouse.review.edge.table import RouteTable
from gatehouse.review.exposure.assumed import stand_ins
from gatehouse.review.exposure.controllers import Controllers
from gatehouse.review.exposure.network import Network
from gatehouse.review.model import REACH, Finding, Level
from gatehouse.review.objects import Item
from gatehouse.review.readers import route_gateway, route_reach, route_words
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
        _take_labels(change)
    had, has = _of_gateways(changes)
    old |= had
    new |= has
    rewritten |= had.keys() & has.keys()
    if old != new or rewritten:
        yield from _compared(changes, old, new, rewritten)
    yield from _of_gateway_objects(changes, had, has)


def _take_labels(change: Change) -> None:
    if at(change.before or change.after, "metadata", "labels") == ROUTE_LABELS and not change.edited:
        change.take("metadata", "labels")


def _of_gateways(changes: Changes) -> tuple[dict[Key, Route], dict[Key, Route]]:
    """The stack's routes that differ. A route also follows its Gateway, its redirect and the policy of its Service."""
    if not any(item.kind in KINDS for item in (*changes.before, *changes.after)):
        return {}, {}
    old = Gateways(changes.everywhere_before).routes_in(changes.before)
    new = Gateways(changes.everywhere).routes_in(changes.after)
    same = {key for key in old if old[key] == new.get(key)}
    return {key: old[key] for key in old if key not in same}, {key: new[key] for key in new if key not in same}


def _of_gateway_objects(changes: Changes, old: dict[Key, Route], new: dict[Key, Route]) -> Iterator[Finding]:
    """Marks what the lines about routes explain, and names an object whose edit changes no route."""
    for change in changes.of(*KINDS):
        change.reported = not change.replaced
        _take_labels(change)
        differ = [was != becomes for was, becomes in (change.take("spec"), change.take("metadata", "annotations"))]
        if any(differ) and not old and not new and not changes.explained_elsewhere:
            yield change.say(Level.ROUTINE, f"its {change.kind} is written another way")
    if policies := changes.of(BACKEND_TLS):
        tables = (RouteTable(side).by_key.values() for side in (changes.everywhere_before, changes.everywhere))
        checked = [
            {
                target
                for route in table
                if route.on_gateway and "backend_ca" in route.behaviour
                for target in route.targets
            }
            for table in tables
        ]
        for change in policies:
            sides = zip((change.before, change.after), checked, strict=True)
            services = [
                ({each for each, _, _ in backend_tls(change.namespace, body)}, by) for body, by in sides if body
            ]
            if all(named and named <= by_routes for named, by_routes in services):
                change.reported = not change.replaced
                _take_labels(change)
                change.take("spec", "validation")


def _compared(changes: Changes, old: dict[Key, Route], new: dict[Key, Route], rewritten: set[Key]) -> Iterator[Finding]:
    edge, said = _Edge(changes, old, new), {}
    for key in sorted({*old, *new}, key=lambda key: (*key[:2], key[2].text, key[2].match, key[2].ignore_case, key[3])):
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
    return "; ".join(parts) or f"its {new.kind} is written another way"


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
        self._known |= {key[:2] for key, route in self._before.by_key.items() if route.on_gateway}
        self._was = predecessors(self._before.by_key, self._after.by_key)
        self._becomes = {route.key: self._after.by_key[key] for key, route in self._was.items()}
        self._gone: dict[str, list[Route]] = {}
        for route in (route for key, route in old.items() if key not in new):
            self._gone.setdefault(route.host, []).append(route)
        self._controllers, self._objects_before = _controllers(changes.everywhere), changes.everywhere_before
        self._with_default = with_default_certificate(changes.everywhere)
        self._deleted = {change.subject for change in changes.of("Service", "Secret") if change.destroyed}
        self._closed = {
            (change.subject, port)
            for change in changes.of("Service")
            if change.edited
            for port in _ports(change.before) - _ports(change.after)
        }

    def added(self, key: Key) -> list[Finding]:
        route = self._new[key]
        if was := self._was.get(key):
            return self._replaced(was, route)
        public = key[:2] not in self._known and self._is_public(route)
        text = f"{'newly public' if public else 'published'} {_leading(route)}, {self._tls(route)}"
        clauses = [*self._opened_by_adding(route), *self._rivals(route), *route_words.of_new(route)]
        has_tls = len(route.listeners) > 1 or self._has_tls(route)
        if route.ours and route.targets and has_tls and not route.behaviour.get("redirect"):
            clauses += [routine("does not redirect to HTTPS")] * (route.kind != "TLSRoute")
        return findings(
            route.subject, clauses, check(text, public or "external" in route.behaviour, [REACH]), _picture(route)
        )

    def removed(self, key: Key) -> list[Finding]:
        route = self._old[key]
        if successor := self._becomes.get(key):
            away = f"the route moves to {f'{successor.through} in ' * (successor.edge != route.edge)}another stack"
            gap = check(f"{away}, and is not served from this deploy until that one")
            return [] if successor.key in self._new else findings(route.subject, [gap])
        return findings(
            route.subject, self._opened_by_removing(route), routine(f"no longer published {_leading(route)}")
        )

    def edited(self, key: Key) -> list[Finding]:
        return self._edit(self._old[key], self._new[key])

    def _edit(self, old: Route, new: Route, lead: Clause | None = None) -> list[Finding]:
        clauses = list(route_words.of_edit(old, new, self._deleted, keeps_tls=self._has_tls(new)))
        if old.on_gateway and new.on_gateway and any((name, str(port)) in self._closed for name, port in old.ports):
            clauses.append(check("requests fail from when its Service changes until the Gateway has the new port"))
        if self._is_public(new):
            clauses += route_reach.widened(old, new)
        if clauses and new.conditions and old.conditions == new.conditions:
            clauses = [each._replace(text=f"{each.text} ({route_gateway.requests(new)})") for each in clauses]
        return findings(new.subject, clauses, lead, _picture(new))

    def _replaced(self, old: Route, new: Route) -> list[Finding]:
        """One story for a route that comes from another controller, Gateway, object or stack."""
        if old.edge == new.edge:
            arrives = None if old.key in self._old else routine("the route moves here from another stack")
            return self._edit(old, new, arrives)
        earlier = self._controllers_before.of(old.edge)
        opens = self._is_public(new) and not any(way.public for way in earlier.ways)
        where = f", {route_gateway.on_listeners(new.listeners)}" * new.on_gateway
        text = f"{'newly public, as it ' * opens}moves from {old.through} to {new.through}{where}"
        return self._edit(old, new, check(text, about=[REACH]))

    @cached_property
    def _controllers_before(self) -> Controllers:
        return _controllers(self._objects_before)

    def _is_public(self, route: Route) -> bool:
        return any(way.public for way in self._controllers.of(route.edge).ways)

    def _rivals(self, route: Route) -> Iterator[Clause]:
        """A Gateway takes two routes for the same requests, and serves the older."""
        for other in self._after.of_host(route) if route.on_gateway else ():
            shared = other.listeners & route.listeners or EVERY_LISTENER in other.listeners | route.listeners
            if shared and other.key != route.key and (other.path, other.conditions) == (route.path, route.conditions):
                yield check(f"the {other.kind} {other.ingress} is for the same requests, and the older one gets them")
                return

    def _opened_by_adding(self, route: Route) -> Iterator[Clause]:
        """Compares a new route with those that had its requests, and with those of its host that it may replace."""
        replaced = (each for each in self._gone.get(route.host, ()) if _share_a_target(each, route))
        for other in (*self._before.serving(route), *replaced) if route.targets else ():
            if guards := lacking(other.behaviour, route.behaviour):
                where = f" on {other.through}" * (other.edge != route.edge)
                yield check(
                    f"lacks the {' and the '.join(guards)} that {other.subject} had{where}", about=_topics(guards)
                )
                return

    def _opened_by_removing(self, route: Route) -> Iterator[Clause]:
        for other in self._after.serving(route):
            if other.key != route.key and other.targets and (guards := lacking(route.behaviour, other.behaviour)):
                goes = f"its requests now go to {route_words.destination(other)} by the route {other.subject}"
                yield check(f"{goes}, without its {' and '.join(guards)}", about=_topics(guards))

    def _has_tls(self, route: Route) -> bool:
        """A certificate belongs to the host. `publish` redirects to HTTPS only if there is one."""
        implied = route.behaviour.get("passthrough") or (
            (route.ours or route.on_gateway) and route.behaviour.get("redirect")
        )
        return bool(route.certificate or implied) or any(each.certificate for each in self._after.of_host(route))

    def _tls(self, route: Route) -> str:
        """Only a Gateway's listener knows whether it has TLS, unless the route tells."""
        where = f" {route_gateway.on_listeners(route.listeners)}" * route.on_gateway
        if route.behaviour.get("passthrough"):
            return f"with TLS passed through to the app{where}"
        if self._has_tls(route):
            return f"with TLS{where}"
        if where:
            return where.strip()
        return "with the controller's default certificate" if route.edge in self._with_default else "with no TLS"


def _controllers(objects: list[Item]) -> Controllers:
    whole = [*objects, *stand_ins(objects)]
    return Controllers(whole, Network(whole))


def _ports(service: Any) -> set[str]:
    return {str(at(port, "port")) for port in items(at(service, "spec", "ports"))}


def _topics(guards: list[str]) -> list[str]:
    """To the comparison of exposure, a middleware that it cannot see is a guard of another kind."""
    return [*guards, *["other"] * ("middlewares" in guards)]


def _leading(route: Route) -> str:
    return f"through {route.through} to {route_words.destination(route)} {route_gateway.requests(route)}".strip()


def _share_a_target(one: Route, other: Route) -> bool:
    return one.path == other.path or bool({*one.targets} & {*other.targets})


def _picture(route: Route) -> tuple[str, str, str]:
    return (
        route.subject,
        route.edge,
        ", ".join(route.targets) or ("a redirect" if "redirect_to" in route.behaviour else "no backend"),
    )


def _hosts(body: Any) -> set[str]:
    return {str(host) for rule in items(at(body, "spec", "rules")) if (host := at(rule, "host"))}
