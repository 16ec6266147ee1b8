"""Settles which route gets each request, so that none gets past a guard that ingress-nginx would have applied."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.ingress.text import check_url
from constructs_lib.routing.paths import Path
from constructs_lib.synth.service_ref import ServiceRef
from gatehouse.importing.ingress import shape
from gatehouse.importing.ingress.guards import with_host
from gatehouse.importing.ingress.notes import may_be_secret
from gatehouse.importing.ingress.paths import ROOT
from gatehouse.importing.ingress.route import ACCESS, Redirect, Route
from gatehouse.importing.ingress.routes import Host


def _near(routes: Sequence[Route]) -> dict[Route, list[Route]]:
    """For each route, the others whose paths begin alike. Comparing all pairs would be slow on a large host."""
    starts = {each: each.location.exact.start.lower().rstrip("/") for each in routes}
    by_start: dict[str, list[Route]] = {}
    for route, start in starts.items():
        by_start.setdefault(start, []).append(route)
    near: dict[Route, list[Route]] = {each: [] for each in routes}
    for route, start in starts.items():
        near[route] += [each for each in by_start[start] if each is not route]
        for shorter in (each for length in range(len(start)) for each in by_start.get(start[:length], ())):
            near[route].append(shorter)
            near[shorter].append(route)
    return near


def settle_paths(host: Host, wildcard: Sequence[Route]) -> None:
    """`wildcard` has the routes that get what this host's do not match."""
    _drop_repeats(host, lambda route: route.location.exact if host.as_regex else route.path)
    guards = {route: route.guards for route in (*host.routes, *wildcard)}
    near = _near(list(guards))
    for route in host.routes:
        where = route.location
        if where.plain != where.exact and host.as_regex and not route.is_redirect:
            # The plain path is narrower, except that "/api/" gains "/api". Neither may move a request past a guard.
            others = [each for each in near[route] if each.location.exact.overlaps(where.exact)]
            gains = route.rule.path.endswith("/")
            if any(guards[route] - guards[each] or (gains and guards[each] - guards[route]) for each in others):
                route.path = where.exact
        if not route.is_redirect and "tls" not in route.arguments:  # so far, only a Passthrough has that
            shape.rewrite(route)
        if route.path == where.plain != where.exact:
            route.notes.change(
                "Paths keep their case, and a prefix ends at a slash. ingress-nginx ignores both on a host that has "
                "a rewrite or a regular expression"
                if host.as_regex
                else "A path such as /api/ also serves /api, which nginx redirects to it"
            )
        if route.arguments.get("strip_prefix"):
            _drop_own_prefix(route)
    _drop_repeats(host, lambda route: route.path)
    _compare_order(host)


def close_gaps(host: Host, wildcard: Sequence[Route]) -> None:
    """A path that was left out may have been a guard, a dead end or a redirect that hides a part of an app."""
    for ingress, rule in host.unwritten:
        start = re.split(r"[^-\w/]|.[?*{]", rule.path.lstrip("^"), flags=re.ASCII)[0]
        path = Path(start if start.startswith("/") and "|" not in rule.path else "/", "regex", True)
        for route in (each for each in (*host.routes, *wildcard) if not each.is_redirect):
            is_first = route.host == host.name and (rule.is_fallback or len(route.rule.path) > len(rule.path))
            if route.path.overlaps(path) and not is_first:
                route.leave(f"would get the requests for {rule.path} of {ingress}, which is left out", guard=True)


def _drop_own_prefix(route: Route) -> None:
    headers = route.arguments.get("request_headers", {})
    if (headers.get("X-Forwarded-Prefix") or "").rstrip("/") == route.path.text:
        del headers["X-Forwarded-Prefix"]
        if not headers:
            del route.arguments["request_headers"]


def _nginx_order(route: Route, host: Host, *, last: bool = False) -> tuple[bool, bool, int, str]:
    """The route with the highest gets a request that several match.

    A Prefix is two locations, with and without a final slash, unless its own Ingress has regular expressions. `last`
    asks for the second.
    """
    rule, notes = route.rule, route.notes
    is_root = isinstance(route.target, Redirect) and route.target.source == "app-root"
    is_exact = is_root or (rule.path_type == "Exact" and not host.as_regex)
    is_two = (
        rule.path_type == "Prefix" and notes.peek("rewrite-target") in ("", rule.path) and not notes.is_on("use-regex")
    )
    text = rule.path.rstrip("/") + "/" if is_two and not (last and host.as_regex) else rule.path
    return not rule.is_fallback, is_exact, len(text), text


def _drop_repeats(host: Host, path_of: Callable[[Route], Path]) -> None:
    kept: dict[tuple[str, str], Route] = {}
    for route in sorted(host.routes, key=lambda each: _nginx_order(each, host), reverse=True):
        first = kept.setdefault((path_of(route).text, path_of(route).match), route)
        if first is route:
            continue
        host.routes.remove(route)
        same = (first.target, first.arguments, first.notes.peek("rewrite-target")) == (
            route.target,
            route.arguments,
            route.notes.peek("rewrite-target"),
        )
        if route.rule.is_fallback or (same and first.guards == route.guards):
            continue
        route.leave(f"is also a path of {first.ingress}, which gets its requests; remove one of them")
        if route.guards - first.guards and not first.is_redirect:
            first.leave(f"lacks a guard that {route.ingress} has for the same path", guard=True)


def _compare_order(host: Host) -> None:
    """nginx tries the longest text first, and the new controller the longest literal start."""
    first, last = ({each: _nginx_order(each, host, last=last) for each in host.routes} for last in (False, True))
    ranks = {each: each.path.rank for each in host.routes}
    for old, near in _near(host.routes).items():
        for new in (each for each in near if first[old] >= last[each] and ranks[each] > ranks[old]):
            if not old.path.overlaps(new.path):
                continue
            is_guard = bool(old.guards - new.guards) and not new.is_redirect
            is_seen = first[old] > first[new] and any(old.path.matches(new.path.start + end) for end in ("", "/", "/x"))
            if is_guard or is_seen:
                new.leave(f"now comes before {old.rule.path} of {old.ingress}, which nginx tries first", guard=is_guard)


def mark_unguarded(host: Host, wildcard: Sequence[Route]) -> None:
    """Says `unguarded=True` where the old routes had the same gap, which synth would otherwise refuse."""
    near, by_service = _near([*host.routes, *wildcard]), dict[object, list[Route]]()
    for route in host.routes:
        for service in _services(route):
            by_service.setdefault(service, []).append(route)
    for route in (each for each in host.routes if not each.is_redirect):
        is_rewritten = bool(route.arguments.keys() & {"strip_prefix", "rewrite"})
        beside = [each for service in _services(route) for each in by_service[service]] if is_rewritten else []
        lacking = set(ACCESS) - route.arguments.keys()
        for other in (each for each in (*near[route], *beside) if lacking & each.arguments.keys()):
            is_shared = any(each in _services(other) for each in _services(route))
            is_above = (
                other.path.rank <= route.path.rank if other.host == route.host else route.path != ROOT or is_shared
            )
            if (is_above and other.path.overlaps(route.path)) or (
                is_rewritten and is_shared and other.host == route.host
            ):
                route.arguments["unguarded"] = True
                route.notes.remark(f"As before, {route.rule.path} lacks a guard of {other.host}{other.rule.path}.")
                break


def _services(route: Route) -> list[object]:
    targets = [each for each, _ in getattr(route.target, "weights", ())] or [route.target]
    return [(each.namespace, each.name) if isinstance(each, ServiceRef) else each for each in targets]


def settle_redirects(host: Host, *, has_tls: bool) -> None:
    """Fills in each redirect's URL, or leaves the redirect out."""
    for route in list(host.routes):
        if not isinstance(redirect := route.target, Redirect):
            continue
        host.routes.remove(route)
        with route.notes.trying(redirect.source):
            url = with_host(redirect.to, host.name).replace("$scheme", "https" if has_tls else "http")
            if may_be_secret("", url) or "$" in url:
                raise ConfigError("its URL has a variable of nginx or a secret; write a redirect() for it")
            if route.path.match == "regex":
                if not re.fullmatch(r"(?:/[-\w]+(?:\\?\.\w+)*)+/?", route.path.text, re.ASCII):
                    raise ConfigError("redirect() takes no regular expression; write one for each path")
                route.path = Path(route.path.text.replace("\\", "").rstrip("/"))
                route.notes.change("A redirect's path ends at a slash, so one for /old leaves out /older")
            if redirect.whole_path and route.path != ROOT:
                url += route.path.text
            with Problems() as problems:
                check_url(problems, "to", url)
                problems.add(
                    *["its URL has a query, which the path cannot follow"] * (redirect.keep_path and "?" in url)
                )
            there = urlsplit(url)
            if there.hostname == host.name and there.port in (None, 80, 443):
                others = (each for each in host.routes if each.path.rank > route.path.rank)
                if route.path.matches(path := there.path or "/") and not any(
                    each.path.matches(path) for each in others
                ):
                    raise ConfigError("it leads back to its own path; publish redirects to HTTPS by itself")
            route.target = replace(redirect, to=url)
            host.routes.append(route)
        if route not in host.routes:
            host.unwritten.append((route.ingress, route.rule))
