"""What the routes of one host must agree on, and what each takes from the others."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import cast
from urllib.parse import urlsplit

from constructs_lib.ingress.route import Route
from constructs_lib.routing.behaviour import Behaviour, GuardedPath, access_guards
from constructs_lib.routing.paths import Path, covers

Refuse = Callable[[Route, str], None]
_GUARDS = ("allow", "basic_auth", "forward_auth", "client_ca", "middlewares")


def check_host(routes: Sequence[Route], refuse: Refuse, *, has_certificate: bool) -> None:
    first = min(routes, key=lambda route: ("passthrough" not in route.behaviour, "client_ca" not in route.behaviour))
    for route in routes:
        if route is not first and "passthrough" in first.behaviour:
            refuse(route, f"{first.call} passes all of {route.host} through to its app; use another host")
        elif route.behaviour.get("client_ca") != first.behaviour.get("client_ca"):
            refuse(
                route,
                f"{first.call} asks for a client certificate, which TLS does for all of {route.host} before the path "
                "is known; pass the same client_ca=, or use another host",
            )
        elif "client_ca" in route.behaviour and not has_certificate:
            refuse(route, "client_ca needs HTTPS; pass tls=, or give the controller default_tls=")


def check_rewrites(routes: Sequence[Route], refuse: Refuse) -> None:
    """Refuses a route of a host that can hand an app the path that another route of that host guards."""
    for route in (route for route in routes if _is_rewritten(route) and "unguarded" not in route.behaviour):
        for other in routes:
            lacking = sorted(access_guards(other.behaviour) - access_guards(route.behaviour))
            if lacking and _targets(other) & _targets(route) and _sent(route).overlaps(_sent(other)):
                refuse(
                    route,
                    f"it changes the path, so it can send {route.target} the requests that {other.call} guards at "
                    f"{other.path}; pass {' and '.join(f'{guard}=' for guard in lacking)} here too, or unguarded=True "
                    "if that is meant",
                )
                break


def opens(route: Route, guarded: Route) -> bool:
    """True if `route`, on another server, hands an app requests for a host and path that `guarded` has."""
    # A gateway's wildcard takes any number of labels.
    is_under = route.host.startswith("*") and guarded.host.endswith(route.host[1:])
    same_host = is_under or covers(guarded.host, route.host)
    return same_host and bool(_targets(route) & _targets(guarded)) and _sent(route).overlaps(_sent(guarded))


def _is_rewritten(route: Route) -> bool:
    return bool(route.behaviour.keys() & {"strip_prefix", "rewrite"})


def _sent(route: Route) -> Path:
    """The paths that its app can get."""
    rewrite = route.behaviour.get("rewrite")
    if rewrite is not None and "$" not in rewrite:
        return Path(rewrite, "exact")
    if rewrite is not None:
        return Path(re.escape(rewrite.partition("$")[0]), "regex")
    return Path("/") if _is_rewritten(route) else route.path


def check_round_trips(routes: Sequence[Route], refuse: Refuse) -> None:
    """Refuses a redirect or a sign-in page that leads back to where it came from."""
    for route in routes:
        url = route.behaviour["forward_auth"].get("sign_in") if "forward_auth" in route.behaviour else None
        if url and (there := _route_of(url, routes)) and there.behaviour.get("forward_auth", {}).get("sign_in") == url:
            refuse(
                route,
                f"sign_in is {url}, which needs that very login; publish the sign-in server at that path, with "
                "unguarded=True",
            )
        seen, there = [], route
        while there and there not in seen and "redirect_to" in there.behaviour:
            seen.append(there)
            there = _route_of(there.behaviour["redirect_to"]["url"], routes)
        if seen and there is route:
            refuse(route, f"to is {route.behaviour['redirect_to']['url']}, which leads back here; change one of them")


def _route_of(url: str, routes: Sequence[Route]) -> Route | None:
    parts = urlsplit(url)
    host = (parts.hostname or "").removesuffix(".")
    found = [route for route in routes if covers(route.host, host) and route.path.matches(parts.path or "/")]
    if parts.port not in (None, 80, 443):
        return None
    return max(found, key=lambda route: (route.host == host, route.path.rank), default=None)


def with_guarded_paths(route: Route, guarded: Mapping[str, Sequence[Route]]) -> Route:
    """Has a route name the paths that the `guarded` routes take from it. Those are given by host.

    Ingresses arrive one by one, move between stacks, and can be deleted. The route must not serve those paths
    meanwhile. A wildcard names another host only if that leads to its own Service.
    """
    others = [other for other in guarded[route.host] if other.path.rank > route.path.rank]
    for host in guarded if route.host.startswith("*") else ():
        if host != route.host and covers(route.host, host):
            others += [other for other in guarded[host] if _targets(other) & _targets(route)]
    paths: list[GuardedPath] = []
    for other in others if "redirect_to" not in route.behaviour else ():
        differs = any(other.behaviour.get(key) not in (None, route.behaviour.get(key)) for key in _GUARDS)
        if differs and other.path.overlaps(route.path):
            paths.append(
                cast(GuardedPath, {**other.path.keys, **({} if other.host == route.host else {"host": other.host})})
            )
    behaviour: Behaviour = {**route.behaviour, "guarded_paths": paths}
    return replace(route, behaviour=behaviour) if paths else route


def _targets(route: Route) -> set[str]:
    others = (f"{route.backend.namespace}/{each['service']}" for each in route.behaviour.get("split", ()))
    return {route.target, *others}
