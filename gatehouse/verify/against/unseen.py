"""Compares an old Ingress with our route in what no request from this machine shows."""

from collections.abc import Iterator, Sequence

from constructs_lib.contract import DeclaredRoute
from constructs_lib.routing.behaviour import access_guards
from constructs_lib.routing.foreign import NGINX, nginx_guards
from gatehouse.importing.ingress.guards import ALLOW
from gatehouse.review.edge.addresses import Addresses
from gatehouse.verify.against.old_routes import OldRoute, per_second, setting
from gatehouse.verify.against.result import Difference, Kind, Outcome, Unknown
from gatehouse.verify.routes.matching import behaviour_of, services_of

_GUARDS = {"allow": "an allow-list", "auth": "a login", "client_ca": "a check of the client's certificate"}
# A snippet is not among these, as it may guard only some of the paths.
_READ = (*ALLOW, "denylist-source-range", "auth-type", "auth-url", "auth-tls-secret", "auth-tls-verify-client")
_UNREAD = ("denylist-source-range", "limit-connections", "enable-modsecurity", "canary-by-header", "canary-by-cookie")


def unseen_differences(olds: Sequence[OldRoute], new: DeclaredRoute, *, was_let_in: bool) -> list[Outcome]:
    """`olds` has each class's route for one request. `was_let_in` is true if the answers already show a lost guard.

    The old address may be that of any class, so a difference is sure only if they all have it.
    """
    found = [[*_differences(old, new, was_let_in)] for old in olds]
    return [
        each
        if not isinstance(each, Difference) or all(each in other for other in found)
        else Unknown(f"what only the Ingress of one of several classes shows ({each.text})")
        for each in dict.fromkeys(each for outcomes in found for each in outcomes)
    ]


def _differences(old: OldRoute, new: DeclaredRoute, was_let_in: bool) -> Iterator[Outcome]:
    had, has = behaviour_of(old.route), behaviour_of(new)
    if "redirect_to" in had.keys() | has.keys() or "passthrough" in had:
        return
    for name in _UNREAD:
        source = old.canary if name.startswith("canary") else old.ingress
        if source and setting(source, name) not in ("", "0", "false"):
            yield Unknown(f"the old Ingress's {name}, which a route cannot have")
    guards = nginx_guards({NGINX + name: setting(old.ingress, name) for name in _READ})
    lost = [] if was_let_in else [_GUARDS[each] for each in sorted(guards - access_guards(has))]
    lost += ["a rate limit"] * ("rate_limit" in had and "rate_limit" not in has)
    for guard in lost:
        if "middlewares" in has:
            yield Unknown(f"{guard} of the old Ingress, which a middleware may replace")
        else:
            yield Difference(Kind.GUARD, f"The old Ingress has {guard}, and our route has none")
    # ingress-nginx lets nobody in if it cannot read its list.
    allowed, ours_allows = (Addresses.parse(each.get("allow", ())) or Addresses() for each in (had, has))
    if "allow" in had and ours_allows.beyond(allowed):
        yield Difference(Kind.GUARD, "Our allow-list has addresses that the old Ingress's does not")
    if "rate_limit" in had and "rate_limit" in has:
        limit, ours = had["rate_limit"], has["rate_limit"]
        if per_second(ours) > per_second(limit) or ours["burst"] > limit["burst"]:
            yield Difference(Kind.GUARD, "Our rate limit or its burst allows more than that of the old Ingress")
    was, now = (" and ".join(sorted({*services_of(each)})) for each in (old.route, new))
    if "split" in had.keys() | has.keys() and was != now:
        yield Difference(Kind.BACKEND, f"The old Ingresses lead to {was}, and our route to {now or 'no Service'}")
