"""The annotations that say how a request is passed on."""

import re
from typing import Any

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.ingress.cors import Cors
from constructs_lib.ingress.limits import MAX_TIMEOUT, BodySize
from constructs_lib.ingress.options import Options
from constructs_lib.routing.syntax import GROUP
from gatehouse.importing.ingress import guards
from gatehouse.importing.ingress.manifest import number, words
from gatehouse.importing.ingress.notes import Notes, may_be_secret
from gatehouse.importing.ingress.paths import ROOT, Location
from gatehouse.importing.ingress.route import Redirect, Route
from gatehouse.importing.ingress.snippets import redirect_to

# The defaults in internal/ingress/annotations/cors/main.go.
_CORS_METHODS = "GET,PUT,POST,DELETE,PATCH,OPTIONS"
_CORS_HEADERS = (
    "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization"
)
_CORS_MAX_AGE = 1_728_000
_UNITS = {"G": 2**30, "M": 2**20, "K": 2**10}


def body_size(notes: Notes) -> int | str | None:
    """None stands for no limit."""
    given = notes.take("proxy-body-size")
    if re.fullmatch("0*[kKmMgG]?", given):
        return None
    with notes.trying("proxy-body-size"):
        with Problems() as problems:
            size = BodySize.checked(problems, given)
        total = size.bytes if size else 0
        return next((f"{total // each}{unit}" for unit, each in _UNITS.items() if total % each == 0), total)
    return None


def timeout(notes: Notes) -> int | None:
    given = notes.take("proxy-read-timeout")
    if given and not (seconds := number(given)):
        notes.leave("proxy-read-timeout", "is not a whole number of seconds, so ingress-nginx ignores it; correct it")
    elif given and seconds:
        if seconds <= MAX_TIMEOUT:
            return seconds
        notes.change(f"A proxy-read-timeout above {MAX_TIMEOUT} becomes no limit")
    return None


def protocol(notes: Notes, reach: guards.Reach) -> dict[str, Any]:
    """ingress-nginx speaks HTTP to every port, whatever its number and name."""
    found: dict[str, Any] = {"protocol": notes.take("backend-protocol").lower() or "http"}
    if found["protocol"] not in ("http", "https", "grpc", "grpcs"):
        notes.leave("backend-protocol", "is none of HTTP, HTTPS, GRPC and GRPCS; have the app speak one of them")
        found["protocol"] = "http"
    if not notes.peek("proxy-ssl-secret"):
        return found
    if notes.take("proxy-ssl-verify") != "on" or found["protocol"] not in ("https", "grpcs"):
        notes.leave("proxy-ssl-secret", "gives the app a client certificate, which no argument does")
        return found
    notes.take("proxy-ssl-verify-depth", "proxy-ssl-server-name", "proxy-ssl-protocols")
    notes.change("The app's certificate is checked, but the app gets no client certificate from proxy-ssl-secret")
    with notes.trying("proxy-ssl-secret", guard=True):
        checked = {**found, "backend_ca": guards.secret(notes, "proxy-ssl-secret", "ca.crt", reach)}
        checked |= {"backend_name": name} if (name := notes.take("proxy-ssl-name")) else {}
        Options(**checked).behaviour(ROOT, namespace=reach.route, home=reach.controller, domain="")
        return checked
    return found


def cors(notes: Notes) -> dict[str, Any]:
    if not notes.is_on("enable-cors"):
        notes.unread("cors-")  # they have no effect
        return {}
    origins = [
        re.sub(r"(?<=^http://)(.*):80$|(?<=^https://)(.*):443$", r"\1\2", each.lower())
        for each in words(notes.take("cors-allow-origin"))
    ]
    origins = ["*"] if "*" in origins or not origins else origins
    methods = words(notes.take("cors-allow-methods").upper() or _CORS_METHODS)
    headers = list({each.lower(): each for each in words(notes.take("cors-allow-headers") or _CORS_HEADERS)}.values())
    exposed, max_age = words(notes.take("cors-expose-headers")), number(notes.take("cors-max-age")) or _CORS_MAX_AGE
    # A browser sends no credentials to the origin "*", whatever the answer says.
    credentials = notes.is_on("cors-allow-credentials", True) and origins != ["*"]
    with notes.trying("enable-cors"):
        made = Cors(
            origins, methods=methods, headers=headers, expose_headers=exposed, credentials=credentials, max_age=max_age
        )
        return {"cors": made}
    return {}


def sticky(notes: Notes) -> dict[str, Any]:
    if notes.peek("affinity") != "cookie":
        notes.unread("session-cookie-", "affinity-")  # they have no effect
        return {}
    notes.take("affinity", "affinity-mode", "session-cookie-name", "session-cookie-path", "session-cookie-secure")
    notes.change("A sticky session gets a new cookie, so each client is given a pod once more")
    return {"sticky": True}


def redirect(notes: Notes) -> Redirect | None:
    for name, usual in (("temporal-redirect", "302"), ("permanent-redirect", "301")):
        status = notes.take(f"{name}-code") or usual
        if url := notes.take(name):
            notes.take("permanent-redirect", "permanent-redirect-code")
            return redirect_to(url, name, permanent=status in ("301", "308"))
    return None


def rewrite_as_redirect(notes: Notes, location: Location) -> Redirect | None:
    """nginx answers 302 if a rewrite's result is a URL."""
    url = notes.peek("rewrite-target")
    if not url.startswith(("http://", "https://", "$scheme")):
        return None
    notes.take("rewrite-target")
    if location.rest and url.endswith(f"/{location.rest}"):
        base = url.removesuffix(location.rest)
        return Redirect(base.rstrip("/") if base.count("/") == 3 else base, False, True, "rewrite-target")
    if not url.endswith(("$request_uri", "?")):
        notes.change("A redirect to a fixed URL drops the request's query")
    return redirect_to(url.removesuffix("?"), "rewrite-target", permanent=False)


def rewrite(route: Route) -> None:
    """Sets the route's rewrite, and the path whose groups it names."""
    notes, location = route.notes, route.location
    target = notes.take("rewrite-target")
    if not target or target == route.rule.path:
        return
    is_whole = route.path == location.plain and bool(location.rest)
    if is_whole and target == f"/{location.rest}":
        if route.path != ROOT:
            route.arguments["strip_prefix"] = True
            if notes.peek("x-forwarded-prefix").rstrip("/") != route.path.text:
                notes.change("With strip_prefix, the app gets the prefix in X-Forwarded-Prefix")
        return
    path = location.regex or location.exact
    groups = re.compile(path.text).groups if path.match == "regex" else 0
    target = GROUP.sub(lambda group: group[0] if int(group[1]) <= groups else "", target)  # nginx has nothing for those
    # The app may rely on the rewrite to keep clients out of its other paths.
    with notes.trying("rewrite-target", guard=True):
        if may_be_secret("", target):
            raise ConfigError("it may hold a secret")
        Options(rewrite=target).behaviour(path, namespace="", home="", domain="")
        route.path, route.arguments["rewrite"] = path, target
        if "$" not in target and path.match == "regex":
            notes.remark("The app gets this one path for every request. Before 0.22, this meant strip_prefix=True.")
