"""Says what one route does, or how it changes."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from constructs_lib.routing.behaviour import ANNOTATION, UNGUARDED, Behaviour
from constructs_lib.routing.foreign import NGINX
from constructs_lib.routing.records import without_external_dns
from gatehouse.review.clauses import Clause, check, routine
from gatehouse.review.edge.certificates import ISSUER_ANNOTATIONS
from gatehouse.review.edge.derived import has_a_cause
from gatehouse.review.edge.route import Route
from gatehouse.review.fields import arrow, differences, show
from gatehouse.review.model import Body
from gatehouse.review.readers import route_gateway, route_guards, route_shape

_GUARDS = re.compile(r"auth|redirect|middlewares|entrypoints|(white|allow|deny)list|snippet|/limit-")
# Setting any other annotation is to check, as it may give a route another host or send its requests elsewhere.
_HARMLESS = re.compile(
    r"auth|redirect$|middlewares|(white|allow|deny)list|/limit-|^(cert-manager|prometheus)\.io/|^description$"
    r"|/proxy-(body-size|buffer|request-buffering|\w+-timeout)|/(affinity|session-cookie-[-a-z]+|backend-protocol)$"
)
_OPENS = re.compile(rf"/satisfy$|{UNGUARDED}|{ANNOTATION}")
_LOST = ", and requests are lost, as the old one is deleted first"


def destination(route: Route) -> str:
    """Where its requests go, as the words after "to"."""
    behaviour = route.behaviour
    if redirect := behaviour.get("redirect_to"):
        kind = "permanent" if redirect["permanent"] else "temporary"
        path = "keeps" if redirect["keep_path"] else "drops"
        return f"a {kind} redirect to {show(redirect['url'])} that {path} the path"
    if "external" in behaviour:
        return f"{route.targets[0]} outside the cluster"
    if shares := _shares(route):
        return " and ".join(f"{service} ({share})" for service, share in shares.items())
    return route.service or "no backend"


def _shares(route: Route) -> dict[str, str]:
    split = route.behaviour.get("split", [])
    total = sum(each["weight"] for each in split) or 1
    weights = Counter[str]()
    for each in split:
        weights[route.in_full(each["service"])] += each["weight"]
    return {service: f"{100 * weight / total:.4g}%" for service, weight in weights.items()}


def of_new(route: Route) -> Iterator[Clause]:
    """What a new route does, besides leading somewhere."""
    yield from _behaviour({"path": route.behaviour["path"]}, route.behaviour)
    yield from route_gateway.of_new(route)
    yield from _annotations({}, route.annotations)


def of_edit(old: Route, new: Route, deleted: Collection[str], *, keeps_tls: bool) -> Iterator[Clause]:
    """`deleted` has the Services and Secrets that the deploy deletes. `keeps_tls` is about the route's whole host."""
    yield from _destination(old, new, deleted)
    yield from _tls(old, new, deleted, keeps_tls)
    as_regex = any(f"{NGINX}use-regex" in side.derived for side in (old, new))  # for the sake of another path
    if old.path_type != new.path_type and not as_regex and old.kind == new.kind:
        yield routine(f"pathType {arrow(old.path_type, new.path_type)}")
    if old.ingress != new.ingress and (old.kind, old.edge) == (new.kind, new.edge):
        yield routine(f"{new.kind} {arrow(old.ingress, new.ingress)}")
    yield from _behaviour(old.behaviour, new.behaviour)
    yield from route_gateway.of_edit(old, new)
    derived = {*old.derived, *new.derived} if old.kind == new.kind else ()
    by_itself = [name for name in derived if not has_a_cause(name, old.behaviour, new.behaviour)]
    yield from _annotations(
        *({name: side.derived.get(name) for name in sorted(by_itself)} | side.annotations for side in (old, new))
    )


def _destination(old: Route, new: Route, deleted: Collection[str]) -> Iterator[Clause]:
    gap = any(target in deleted and target not in new.targets for target in old.targets)
    was, becomes = destination(old), destination(new)
    if (was, becomes) == (old.service, new.service):
        if was != becomes:
            yield check(f"service {arrow(was, becomes)}{_LOST * gap}", gap)
    elif was != becomes and (shares := _shares(old)) and list(shares) == list(_shares(new)):
        yield routine("split " + ", ".join(f"{name} {arrow(shares[name], now)}" for name, now in _shares(new).items()))
    elif was != becomes:
        yield check(f"now leads to {becomes}, and not to {was}{_LOST * gap}", gap or "external" in new.behaviour)
    elif _weights(old) != _weights(new) and _ports(old) == _ports(new):
        yield routine("its weights are written another way, and give the same shares")
    had, has = _ports(old), _ports(new)
    if (was, becomes) == (old.service, new.service):
        had = {new.service: old.port}
    for service in (service for service in has if service in had and had[service] != has[service]):
        yield routine(f"port {f'of {service} ' * (len(has) > 1)}{arrow(had[service], has[service])}")


def _weights(route: Route) -> list[int]:
    return [each["weight"] for each in route.behaviour.get("split", ())]


def _ports(route: Route) -> dict[str, object]:
    if split := route.behaviour.get("split"):
        return {route.in_full(each["service"]): each["port"] for each in split}
    return {route.service: route.port} if route.targets == [route.service] else {}


def _tls(old: Route, new: Route, deleted: Collection[str], keeps_tls: bool) -> Iterator[Clause]:
    was, becomes = (bool(side.behaviour.get("passthrough")) for side in (old, new))
    if was != becomes:
        yield check("passes TLS through to the app" if becomes else "no longer passes TLS through to the app")
    if old.certificate and new.certificate:
        if old.certificate != new.certificate:
            gap = f"{old.namespace}/{old.certificate}" in deleted
            yield check(f"certificate {arrow(old.certificate, new.certificate)}{_LOST * gap}", gap)
    elif new.certificate:
        yield routine(f"gets the certificate {new.certificate}" if old.behaviour.get("redirect") else "gets TLS")
    elif old.certificate and not becomes and new.on_gateway:
        yield check(f"has only the certificate that the Gateway gives it, and not {old.certificate}")
    elif old.certificate and not becomes:
        other = f"has its host's or its controller's certificate, in place of {old.certificate}"
        yield check(other if keeps_tls else "loses its TLS")
    if old.behaviour.get("redirect") != new.behaviour.get("redirect"):
        if new.behaviour.get("redirect"):
            yield routine("redirects to HTTPS")
        else:
            yield check("no longer redirects to HTTPS", new.targets)


def _behaviour(old: Behaviour, new: Behaviour) -> Iterator[Clause]:
    yield from route_guards.compare(old, new)
    if new.get("unguarded") and not old.get("unguarded"):
        yield check("is marked unguarded")
    elif old.get("unguarded") and not new.get("unguarded"):
        yield routine("is no longer marked unguarded")
    yield from route_shape.compare(old, new)


def _annotations(old: Body, new: Body) -> Iterator[Clause]:
    old, new = without_external_dns(old), without_external_dns(new)
    for found in differences(old, new) if old or new else ():
        name, lines = found.path, found.lines()
        guard = (found.old is not None or found.new == "false") and _GUARDS.search(name)
        wider = guard or (found.new is not None and (_OPENS.search(name) or not _HARMLESS.search(name)))
        if name in ISSUER_ANNOTATIONS and None in (found.old, found.new):
            verb = "asks" if found.old is None else "no longer asks"
            yield routine(f"{verb} the {ISSUER_ANNOTATIONS[name]} {show(found.new or found.old)} for its certificate")
        elif found.old is None and lines == [f"{name} {arrow(None, found.new)}"]:
            yield check(f"has the annotation {name} set to {show(found.new)}", wider)
        else:
            yield from (check(f"annotation {line}", wider) for line in lines)
