"""Reports HTTP routes by host and path, whichever Ingress each one is in."""

import re
from collections.abc import Iterator
from typing import Any

from constructs_lib.contract import NGINX_REDIRECT, ROUTE_LABELS, TRAEFIK_REDIRECT, nginx_selector
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, has_only, items, mapping
from gatehouse.review.fields import arrow, differences
from gatehouse.review.model import Body, Finding, Level
from gatehouse.review.objects import RELEASE, Item
from gatehouse.review.readers.helpers import helper_of
from gatehouse.review.readers.ports import is_public

_Key = tuple[str, str, str]  # class, host, path
_FIELDS = "host http paths path pathType backend service name port number hosts secretName"
_REDIRECTS = TRAEFIK_REDIRECT | NGINX_REDIRECT
_GUARDS = re.compile(r"auth|redirect|middlewares|(white|allow)list|snippet")


def _class(body: Any) -> str:
    named = at(body, "spec", "ingressClassName") or at(body, "metadata", "annotations", "kubernetes.io/ingress.class")
    return str(named or "(default class)")


def _routes(change: Change, body: Any) -> dict[_Key, Body] | None:
    """Returns an Ingress's routes, or None if it is a controller's probe or has fields that a route cannot show."""
    annotations, rules, tls = (
        mapping(at(body, "metadata", "annotations")),
        at(body, "spec", "rules"),
        at(body, "spec", "tls"),
    )
    if helper_of(change):
        return None
    if not has_only([rules, tls], _FIELDS) or not all(items(at(entry, "hosts")) for entry in items(tls)):
        return None
    annotations, redirects = dict(annotations), False
    for name, on in _REDIRECTS.items():
        if annotations.get(name) == on:
            del annotations[name]
            redirects = True
    certificates = {
        str(host): entry.get("secretName") or "the controller's" for entry in items(tls) for host in entry["hosts"]
    }
    routes = {}
    for rule in items(rules):
        host = str(at(rule, "host") or "*")
        for entry in items(at(rule, "http", "paths")) or [None]:
            service, key = at(entry, "backend", "service"), (_class(body), host, str(at(entry, "path") or "/"))
            if not isinstance(service, dict) or key in routes:
                return None
            routes[key] = {
                "service": f"{change.namespace}/{service.get('name')}",
                "port": at(service, "port", "number") or at(service, "port", "name"),
                "certificate": certificates.get(host, certificates.get("*." + host.partition(".")[2])),
                "pathType": at(entry, "pathType"),
                "Ingress": change.subject,
                "redirect": redirects or None,
                **annotations,
            }
    unused = certificates.keys() - {host for _, host, _ in routes}
    return routes if routes and all(host.startswith("*.") for host in unused) else None


def _hosts(body: Any) -> set[str]:
    return {str(host) for rule in items(at(body, "spec", "rules")) if (host := at(rule, "host"))}


def _private_classes(objects: list[Item]) -> set[str]:
    """Returns the ingress classes whose controller is known to be reachable only inside the cluster."""

    def identity(selector: Any) -> str:
        return repr(sorted(mapping(selector).items()))

    on_nodes = {
        identity(at(item.body, "spec", "selector", "matchLabels"))
        for item in objects
        if item.kind == "Deployment" and re.search("'hostPort'|'hostNetwork': True", repr(item.body))
    }
    services = [(identity(at(item.body, "spec", "selector")), item.body) for item in objects if item.kind == "Service"]
    inside = {key for key, _ in services} - {key for key, body in services if is_public(body)} - on_nodes - {"[]"}
    classes = (item for item in objects if item.kind == "IngressClass")
    private = {item.name for item in classes if identity(at(item.body, "metadata", "labels")) in inside}
    for item in (item for item in objects if item.kind == RELEASE):  # the ingress-nginx chart, beside a Service of ours
        controller = mapping(at(item.body, "values", "controller"))
        selector = nginx_selector(item.name)
        if (
            identity(selector) in inside
            and not controller.get("hostNetwork")
            and not at(controller, "hostPort", "enabled")
        ):
            private.add(str(controller.get("ingressClass")))
    return private


def read(changes: Changes) -> Iterator[Finding]:
    old: dict[_Key, Body] = {}
    new: dict[_Key, Body] = {}
    for change in changes.of("Ingress"):
        before, after = ({} if side is None else _routes(change, side) for side in (change.before, change.after))
        if before is None or after is None or before.keys() & old.keys() or after.keys() & new.keys():
            for host in sorted(_hosts(change.after) - _hosts(change.before)):
                yield Finding(Level.CHECK, host, f"newly public through the ingress {_class(change.after)}")
            continue
        old, new, change.reported = old | before, new | after, not change.replaced
        for field in (("spec", "rules"), ("spec", "tls"), ("spec", "ingressClassName"), ("metadata", "annotations")):
            change.take(*field)
        if at(change.before or change.after, "metadata", "labels") == ROUTE_LABELS and not change.edited:
            change.take("metadata", "labels")
    if old == new:
        return
    known = {
        (_class(item.body), str(at(rule, "host") or "*"))
        for item in changes.before
        if item.kind == "Ingress"
        for rule in items(at(item.body, "spec", "rules"))
    }
    private = _private_classes(changes.everywhere)
    deleted = {change.subject for change in changes.of("Service", "Secret") if change.destroyed}
    for key in sorted({*old, *new}):
        edge, host, path = key
        subject, route = host + path * (path != "/"), new.get(key) or old[key]
        picture = (subject, edge, route["service"])
        if key not in old:
            public = edge not in private and (edge, host) not in known
            secure = "with TLS" if route["certificate"] else "with no TLS"
            verb = "newly public" if public else "published"
            text = f"{verb} through the ingress {edge} to {route['service']}, {secure}"
            yield Finding(Level.CHECK if public else Level.ROUTINE, subject, text, path=picture)
        elif key not in new:
            text = f"no longer published through the ingress {edge} to {route['service']}"
            yield Finding(Level.ROUTINE, subject, text)
        elif said := list(_edits(old[key], new[key], deleted)):
            yield Finding(min(level for level, _ in said), subject, "; ".join(text for _, text in said), path=picture)


def _edits(old: Body, new: Body, deleted: set[str]) -> Iterator[tuple[Level, str]]:
    lost = ", and requests are lost, as the old one is deleted first"
    for difference in differences(old, new):
        field = difference.path
        if field == "certificate" and (difference.old is None or difference.new is None):
            yield (Level.ROUTINE, "gets TLS") if difference.new else (Level.CHECK, "loses its TLS")
        elif field in ("service", "certificate"):
            name = difference.old if field == "service" else f"{old['service'].partition('/')[0]}/{difference.old}"
            gap = name in deleted
            yield Level.CHECK if gap else Level.ROUTINE, f"{field} {arrow(difference.old, difference.new)}{lost * gap}"
        elif field == "redirect":
            yield (
                (Level.ROUTINE, "redirects to HTTPS")
                if difference.new
                else (Level.CHECK, "no longer redirects to HTTPS")
            )
        else:
            guard = (difference.old is not None or difference.new == "false") and _GUARDS.search(field)
            yield Level.CHECK if guard else Level.ROUTINE, "; ".join(difference.lines())
