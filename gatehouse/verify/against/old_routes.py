"""Reads the old controller's routes from the cluster's Ingresses, and makes up requests for them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from constructs_lib.checks.errors import ConfigError
from constructs_lib.contract import ROUTE_LABELS, DeclaredRoute
from constructs_lib.routing.behaviour import Behaviour, Rate
from constructs_lib.routing.foreign import NGINX
from constructs_lib.routing.paths import Path, covers
from gatehouse.importing.cluster import CLUSTER
from gatehouse.importing.documents import Document
from gatehouse.importing.ingress.classes import Classes
from gatehouse.importing.ingress.guards import ALLOW, BURST_MULTIPLIER
from gatehouse.importing.ingress.manifest import Ingress, Objects, Rule, flag, number, texts, words
from gatehouse.importing.ingress.paths import location
from gatehouse.verify.against.questions import STRANGER, Question, plain_question
from gatehouse.verify.live import Object
from gatehouse.verify.objects import is_solver
from gatehouse.verify.routes.matching import behaviour_of, sample_host, sample_paths, winner

_HOST = re.compile(r"(\*\.)?[a-z0-9][-a-z0-9.]{0,252}")


@dataclass(frozen=True, eq=False)
class OldRoute:
    route: DeclaredRoute
    """Its host, rate limit, allow-list and split, in the form that our routes have."""
    path: Path | None
    """What it matches. None for a regular expression that cannot be read here."""
    ingress: Ingress
    canary: Ingress | None = None


def setting(ingress: Ingress, name: str) -> str:
    return ingress.annotations.get(NGINX + name, "")


def per_second(rate: Rate) -> float:
    return rate["count"] / rate["seconds"]


def old_routes(ingresses: Iterable[Object], classes: Iterable[Object], our_class: str) -> list[OldRoute]:
    """The rules of every Ingress that ingress-nginx may serve, the oldest first."""
    known = Classes(Objects([Document({**each, "kind": "IngressClass"}, CLUSTER) for each in classes], ""), {}, ())
    rules: list[tuple[Ingress, Rule]] = []
    for document in (Document(each, CLUSTER) for each in ingresses):
        labels = texts(document.get("metadata", "labels"))
        if not is_solver(document.value) and not ROUTE_LABELS.items() <= labels.items():
            with suppress(ConfigError):
                ingress = Ingress(document, "")
                if ingress.class_name != our_class and known.is_nginx(ingress.class_name) is not False:
                    rules += [(ingress, rule) for rule in ingress.rules if rule.service]
    rules.sort(key=lambda each: (each[1].is_fallback, each[0].created, str(each[0])))
    canaries = {_place(*each): each for each in reversed(rules) if flag(setting(each[0], "canary"))}
    # The request for a host that has no route already stands for a default backend.
    mains = [(i, rule) for i, rule in rules if not flag(setting(i, "canary")) and (rule.host or not rule.is_fallback)]
    as_regex = {
        (ingress.class_name, rule.host)
        for ingress, rule in mains
        if flag(setting(ingress, "use-regex")) or setting(ingress, "rewrite-target") not in ("", rule.path)
    }
    found = []
    for ingress, rule in mains:
        path, canary = None, canaries.get(_place(ingress, rule))
        with suppress(ConfigError):
            path = location(rule, as_regex=(ingress.class_name, rule.host) in as_regex).exact
        found.append(OldRoute(_route(ingress, rule, canary), path, ingress, canary[0] if canary else None))
    return [*found, *_other_hosts(found)]


def serving(olds: Sequence[OldRoute], host: str, path: str) -> list[OldRoute]:
    """The route that gets a request, for each class that has one. A host with rules of its own has no wildcard."""
    by_class: dict[str, list[OldRoute]] = {}
    for old in (each for each in olds if covers(each.route["host"], host)):
        by_class.setdefault(old.ingress.class_name, []).append(old)
    found = []
    for members in by_class.values():
        own = [each for each in members if each.route["host"] == host] or members
        plain = {each.route["path"] for each in own if each.path and not each.path.ignore_case}
        is_redirected = f"{path}/" in plain and path not in plain  # nginx adds the final slash
        if not is_redirected and (matching := [each for each in own if each.path and each.path.matches(path)]):
            found.append(max(matching, key=_rank))
    return found


def old_questions(old: OldRoute, olds: Sequence[OldRoute], routes: Sequence[DeclaredRoute]) -> list[Question]:
    """One question for each of our `routes` that gets requests of `old`, and one for those that none gets."""
    host, scheme = sample_host(old.route), "https" if old.route["tls"] else "http"
    asked = Question(scheme, host, "", edge="a path of an old Ingress", source=old.route)
    if "passthrough" in behaviour_of(old.route):
        return [replace(asked, scheme="https", method="TLS", route=winner(routes, host, "/"))]
    found: dict[int, Question] = {}
    for path in sample_paths(old.path) if old.path else ():
        if id(route := winner(routes, host, path)) not in found and old in serving(olds, host, path):
            own = plain_question(route, routes) if route else None
            found[id(route)] = own if own and own.method != "GET" else replace(asked, path=path, route=route)
    return list(found.values())


def _rank(old: OldRoute) -> tuple[bool, int, str]:
    return bool(old.path and old.path.match == "exact"), len(old.route["path"]), old.route["path"]


def _place(ingress: Ingress, rule: Rule) -> tuple[str, ...]:
    return ingress.class_name, ingress.namespace, rule.host, rule.path


def _other_hosts(olds: Sequence[OldRoute]) -> Iterator[OldRoute]:
    """An alias has all the routes of its host, and from-to-www-redirect has one with no guard."""
    by_host: dict[tuple[str, str], list[OldRoute]] = {}
    for old in olds:
        by_host.setdefault((old.ingress.class_name, old.route["host"]), []).append(old)
    for (class_name, host), members in by_host.items():
        aliases = " ".join(setting(each.ingress, "server-alias") for each in members).lower().replace(",", " ").split()
        for alias in (each for each in dict.fromkeys(aliases) if (class_name, each) not in by_host):
            is_read = bool(_HOST.fullmatch(alias))
            for old in members:
                route: DeclaredRoute = {**old.route, "host": alias if is_read else host}
                yield replace(old, route=route, path=old.path if is_read else None)
        other = host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"
        asking = next((each for each in members if flag(setting(each.ingress, "from-to-www-redirect"))), None)
        if asking and _HOST.fullmatch(other) and (class_name, other) not in by_host:
            to: Behaviour = {"path": "/", "redirect_to": {"url": host, "permanent": True, "keep_path": True}}
            route = {**asking.route, "host": other, "path": "/", "tls": None, "behaviour": to}
            yield OldRoute(route, Path("/"), asking.ingress)


def _route(ingress: Ingress, rule: Rule, canary: tuple[Ingress, Rule] | None) -> DeclaredRoute:
    behaviour: Behaviour = {"path": rule.path}
    if ranges := next(filter(None, (words(setting(ingress, name)) for name in ALLOW)), None):
        behaviour["allow"] = ranges
    multiplier = number(setting(ingress, "limit-burst-multiplier")) or BURST_MULTIPLIER
    rates: list[Rate] = [
        {"count": count, "seconds": seconds, "burst": count * multiplier}
        for name, seconds in (("limit-rps", 1), ("limit-rpm", 60))
        if (count := number(setting(ingress, name)))
    ]
    if rates:
        behaviour["rate_limit"] = min(rates, key=per_second)
    if flag(setting(ingress, "ssl-passthrough")):
        behaviour["passthrough"] = True
    if canary:
        weight, total = (number(setting(canary[0], name)) or 0 for name in ("canary-weight", "canary-weight-total"))
        shares = (rule, max(0, max(100, total) - weight)), (canary[1], weight)
        behaviour["split"] = [{"service": each.service, "port": each.port, "weight": share} for each, share in shares]
    secret = next((name for hosts, name in ingress.tls if rule.host in hosts), None)
    return {
        "namespace": ingress.namespace,
        "ingress": ingress.name,
        "host": rule.host or STRANGER,
        "path": rule.path,
        "service": rule.service,
        "tls": None if secret is None else {"namespace": ingress.namespace, "secret": secret},
        "redirect": False,
        "content": None,
        "behaviour": behaviour,
    }
