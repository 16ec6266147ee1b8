"""Reads the old controller's Ingresses, for the routes that the code lacks and for what no request shows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_network

from constructs_lib.checks.errors import ConfigError
from constructs_lib.contract import ROUTE_LABELS, SOLVER_LABEL, DeclaredRoute
from constructs_lib.routing.behaviour import Behaviour, access_guards
from constructs_lib.routing.foreign import NGINX, nginx_guards
from constructs_lib.routing.paths import Path
from gatehouse.importing.cluster import CLUSTER
from gatehouse.importing.documents import Document
from gatehouse.importing.ingress.classes import Classes
from gatehouse.importing.ingress.manifest import Ingress, Objects, Rule, flag, number, texts, words
from gatehouse.verify.against.result import Difference, Kind, Outcome, Unknown
from gatehouse.verify.live import Object
from gatehouse.verify.routes.matching import behaviour_of, services_of

_GUARDS = {"allow": "an allow-list", "auth": "a login", "client_ca": "a check of the client's certificate"}
_LISTS = ("allowlist-source-range", "whitelist-source-range")
_GUARD_NAMES = (*_LISTS, "denylist-source-range", "auth-type", "auth-url", "auth-tls-secret", "auth-tls-verify-client")
_BURST_MULTIPLIER = 5


@dataclass(frozen=True)
class OldRoute:
    route: DeclaredRoute
    """Its path, rate limit, allow-list and split, in the form that our routes have."""
    ingress: Ingress

    @property
    def guards(self) -> set[str]:
        """A snippet is left out, as it may guard only some of the paths."""
        given = self.ingress.annotations
        return nginx_guards({NGINX + name: given.get(NGINX + name, "") for name in _GUARD_NAMES})


def old_routes(ingresses: Iterable[Object], classes: Iterable[Object], our_class: str) -> list[OldRoute]:
    """The rules of every Ingress that ingress-nginx may serve, in the order in which it prefers them."""
    known = Classes(Objects([Document({**each, "kind": "IngressClass"}, CLUSTER) for each in classes], ""), {}, ())
    rules: list[tuple[Ingress, Rule]] = []
    for document in (Document(each, CLUSTER) for each in ingresses):
        labels = texts(document.get("metadata", "labels"))
        if SOLVER_LABEL not in labels and not ROUTE_LABELS.items() <= labels.items():
            with suppress(ConfigError):
                ingress = Ingress(document, "")
                if ingress.class_name != our_class and known.is_nginx(ingress.class_name) is not False:
                    rules += [(ingress, rule) for rule in ingress.rules if rule.host and rule.service]
    rules.sort(key=lambda each: (each[1].is_fallback, each[0].created, str(each[0])))
    canaries = {_place(*each): each for each in reversed(rules) if flag(_setting(each[0], "canary"))}
    return [
        OldRoute(_route(ingress, rule, canaries.get(_place(ingress, rule))), ingress)
        for ingress, rule in rules
        if not flag(_setting(ingress, "canary"))
    ]


def unseen_differences(olds: Sequence[OldRoute], new: DeclaredRoute, *, was_let_in: bool) -> list[Outcome]:
    """Compares our route for a request with the old ones. `was_let_in` is true if the answers show a lost guard.

    Several classes may each have a route for it. The old address may be that of any, so they must all differ.
    """
    first, *others = ([*_differences(old, new, was_let_in)] for old in olds)
    return [each for each in first if all(each in other for other in others)]


def _differences(old: OldRoute, new: DeclaredRoute, was_let_in: bool) -> Iterator[Outcome]:
    had, has = behaviour_of(old.route), behaviour_of(new)
    if "redirect_to" in has or "passthrough" in had:
        return
    lost = [] if was_let_in else [_GUARDS[each] for each in sorted(old.guards - access_guards(has))]
    lost += ["a rate limit"] * ("rate_limit" in had and "rate_limit" not in has)
    for guard in lost:
        if "middlewares" in has:
            yield Unknown(f"{guard} of the old Ingress, which a middleware may replace")
        else:
            yield Difference(Kind.GUARD, f"The old Ingress has {guard}, and our route has none")
    if "allow" in had and not _is_within(has.get("allow", ()), had["allow"]):
        yield Difference(Kind.GUARD, "Our allow-list has addresses that the old Ingress's does not")
    if "rate_limit" in had and "rate_limit" in has and _per_minute(has) > _per_minute(had):
        yield Difference(Kind.GUARD, "Our rate limit allows more than that of the old Ingress")
    was, now = (" and ".join(sorted({*services_of(each)})) for each in (old.route, new))
    if "split" in had.keys() | has.keys() and was != now:
        yield Difference(Kind.BACKEND, f"The old Ingresses lead to {was}, and our route to {now or 'no Service'}")


def _setting(ingress: Ingress, name: str) -> str:
    return ingress.annotations.get(NGINX + name, "")


def _place(ingress: Ingress, rule: Rule) -> tuple[str, ...]:
    return ingress.class_name, ingress.namespace, rule.host, rule.path


def _route(ingress: Ingress, rule: Rule, canary: tuple[Ingress, Rule] | None) -> DeclaredRoute:
    behaviour = Path.of_raw(rule.path, rule.path_type if not flag(_setting(ingress, "use-regex")) else None).keys
    behaviour["path"] = rule.path  # with any final slash, as the path without it may be another rule's
    if ranges := next(filter(None, (words(_setting(ingress, name)) for name in _LISTS)), None):
        behaviour["allow"] = ranges
    for name, seconds in (("limit-rpm", 60), ("limit-rps", 1)):
        if count := number(_setting(ingress, name)):
            burst = count * (number(_setting(ingress, "limit-burst-multiplier")) or _BURST_MULTIPLIER)
            behaviour["rate_limit"] = {"count": count, "seconds": seconds, "burst": burst}
    if flag(_setting(ingress, "ssl-passthrough")):
        behaviour["passthrough"] = True
    if canary:
        weight, total = (number(_setting(canary[0], name)) or 0 for name in ("canary-weight", "canary-weight-total"))
        shares = (rule, max(0, max(100, total) - weight)), (canary[1], weight)
        behaviour["split"] = [{"service": each.service, "port": each.port, "weight": share} for each, share in shares]
    secret = next((name for hosts, name in ingress.tls if rule.host in hosts), None)
    return {
        "namespace": ingress.namespace,
        "ingress": ingress.name,
        "host": rule.host,
        "path": behaviour["path"],
        "service": rule.service,
        "tls": None if secret is None else {"namespace": ingress.namespace, "secret": secret},
        "redirect": False,
        "content": None,
        "behaviour": behaviour,
    }


def _per_minute(behaviour: Behaviour) -> float:
    return 60 * behaviour["rate_limit"]["count"] / behaviour["rate_limit"]["seconds"]


def _is_within(ranges: Iterable[str], allowed: Sequence[str]) -> bool:
    """ingress-nginx lets nobody in if it cannot read its list."""
    try:
        outer = [ip_network(each, strict=False) for each in allowed]
    except ValueError:
        outer = []
    inner = map(ip_network, ranges)
    return all(any(each[0] in other and each[-1] in other for other in outer) for each in inner)
