"""What ingress-nginx cannot honour of a route, alone or beside the others."""

import re
from collections.abc import Iterator, Mapping, Sequence

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.checks.errors import shown
from constructs_lib.ingress.engines import nginx_paths
from constructs_lib.ingress.engines.nginx_annotations import Policy
from constructs_lib.ingress.engines.nginx_config import finds_clients_itself
from constructs_lib.ingress.engines.nginx_routes import route_annotations, sides, upstream
from constructs_lib.ingress.neighbours import Neighbour
from constructs_lib.ingress.options import speaks_https
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.settings import Settings
from constructs_lib.ingress.text import HOST
from constructs_lib.routing.behaviour import access_guards, secrets_of
from constructs_lib.routing.foreign import NGINX

_TRAEFIK = "use engine='traefik'"
_KEYS = {"auth": "auth", "client_ca": "ca.crt", "backend_ca": "ca.crt"}
_UNCHECKED = "/.well-known/acme-challenge"  # the default of no-auth-locations and no-tls-redirect-locations
_SUSPECT = re.compile(r"/etc/(?:passwd|shadow|group|nginx|ingress-controller)|/var/run/secrets|_by_lua")  # CheckRegex
_ARGUMENTS = {  # by the start of an annotation's name, the argument that writes it
    "ssl-redirect": "redirect=",
    "force-ssl-redirect": "redirect=",
    "backend-protocol": "protocol=",
    "proxy-ssl": "backend_ca=",
    "ssl-passthrough": "tls=Passthrough()",
    "denylist": "tls=Passthrough()",
    "affinity": "sticky=",
    "session-cookie": "sticky=",
    "auth-tls": "client_ca=",
    "auth": "auth=",
    "custom-headers": "response_headers=",
    "whitelist": "allow=",
    "limit": "rate_limit=",
    "rewrite-target": "rewrite= or strip_prefix=",
    "x-forwarded-prefix": "strip_prefix=",
    "upstream-vhost": "request_headers=",
    "proxy-body-size": "max_body_size=",
    "proxy-read-timeout": "timeout=",
    "proxy-next-upstream-timeout": "timeout=",
    "enable-cors": "cors=",
    "cors": "cors=",
    "use-regex": "path=re.compile(...)",
    "canary": "a Split",
}
# These change the other routes of the host or the Service too, so Gatehouse must know of them.
_ONLY_BY_ARGUMENT = ("canary", "rewrite-target", "ssl-passthrough", "ssl-redirect", "use-regex")


def _argument(name: str) -> str:
    return next(argument for start, argument in _ARGUMENTS.items() if name.startswith(start))


def of_route(route: Route, settings: Settings, policy: Policy) -> Iterator[str]:
    behaviour = route.behaviour
    yield from _of_guards(route, policy)
    yield from _of_backend(route, settings)
    for name, text in behaviour.get("request_headers", {}).items():
        if name.lower() != "host":
            yield f"request_headers has {name}, but ingress-nginx sets only Host on a route; remove it, or {_TRAEFIK}"
        elif not re.fullmatch(rf"{HOST}(?::\d+)?", text or "", re.ASCII):
            yield f"request_headers[{name!r}] is {shown(text)}; write a host name, with or without a port"
    if "cors" in behaviour and not behaviour["cors"]["headers"]:
        yield "cors has no headers, for which ingress-nginx would allow a list of its own; name one, such as 'Accept'"
    if not route.is_plain and (message := of_path(route)):
        yield message
    ours = route_annotations(route, settings)
    for name, text in ours.items():
        if objection := policy.objection(name, text):
            yield f"{_argument(name)} needs the annotation {name}, but {objection}"
    yield from _clashes(route, ours)


def of_path(route: Route) -> str | None:
    found = _SUSPECT.search(route.path.text)
    return f"ingress-nginx ignores a path that has {found[0]}; use another, or {_TRAEFIK}" if found else None


def _of_guards(route: Route, policy: Policy) -> Iterator[str]:
    behaviour = route.behaviour
    for argument, secret in secrets_of(behaviour).items():
        if secret["key"] != _KEYS[argument]:
            yield (
                f"{argument} has the key {secret['key']} of the Secret {secret['name']}, but ingress-nginx reads only "
                f"the key {_KEYS[argument]}; store it under that key"
            )
        if secret["namespace"] != route.backend.namespace and not policy.other_namespaces:
            yield (
                f"{argument} has the Secret {secret['namespace']}/{secret['name']}, but ingress-nginx reads Secrets "
                f"only in the route's namespace; declare it in {route.backend.namespace}, or let every Ingress name "
                "any Secret with values={'controller': {'config': {'allow-cross-namespace-resources': True}}}"
            )
    if "basic_auth" in behaviour and behaviour["basic_auth"]["realm"].strip() == "off":
        yield "realm is 'off', which turns nginx's login off; use another"
    if access_guards(behaviour) - {"allow"} and route.path.text.startswith(_UNCHECKED):
        yield f"ingress-nginx asks for no login or certificate under {_UNCHECKED}; use another path"
    if (rate := behaviour.get("rate_limit")) and rate["burst"] % rate["count"]:
        higher = (rate["burst"] // rate["count"] + 1) * rate["count"]
        yield f"burst is {rate['burst']}, but ingress-nginx takes only a multiple of {rate['count']}; use {higher}"


def _of_backend(route: Route, settings: Settings) -> Iterator[str]:
    behaviour, backends = route.behaviour, [backend for backend, _ in sides(route)]
    if behaviour.get("protocol") == "h2c":
        yield f"ingress-nginx speaks HTTP/2 to an app only for gRPC; pass protocol='grpc' or 'http', or {_TRAEFIK}"
    if "backend_ca" in behaviour and behaviour.get("protocol") == "grpcs":
        yield f"ingress-nginx does not check the certificate of a gRPC server; drop backend_ca, or {_TRAEFIK}"
    elif is_ip_address(behaviour.get("backend_name", "").strip("[]")):
        yield "nginx checks a certificate only against a DNS name; pass one of its names as backend_name="
    if len(backends) > 2:
        yield f"the Split has {len(backends)} weights above 0, but ingress-nginx takes 2; drop one, or {_TRAEFIK}"
    elif "protocol" not in behaviour and len({speaks_https(backend.port) for backend in backends}) > 1:
        yield "one port of the Split is for HTTPS, but ingress-nginx speaks one protocol to both; pass protocol="
    if "passthrough" in behaviour:
        if "allow" in behaviour:
            yield f"ingress-nginx checks no address with Passthrough; leave that to the app, or {_TRAEFIK}"
        if "external" in behaviour:
            yield f"ingress-nginx passes TLS through only to a cluster IP; publish a Service, or {_TRAEFIK}"
        if finds_clients_itself(settings):
            yield (
                "with Passthrough, ingress-nginx cannot tell a trusted proxy from any other HTTPS client; "
                f"publish it on a controller that trusts no proxy, or {_TRAEFIK}"
            )


def _clashes(route: Route, ours: Mapping[str, str]) -> Iterator[str]:
    for name in (key.removeprefix(NGINX) for key in route.annotations if key.startswith(NGINX)):
        same = name.replace("allowlist-source", "whitelist-source")
        if name.startswith(_ONLY_BY_ARGUMENT):
            yield f"annotations has {NGINX}{name}, which Gatehouse must write itself; use {_argument(name)}"
        elif same in ours or (name == "force-ssl-redirect" and route.redirect is False):
            if ours.get(name) != route.annotations[NGINX + name]:
                yield f"annotations has {NGINX}{name}, which {_argument(same)} decides; remove one of them"
        elif name == "satisfy" and route.annotations[NGINX + name] != "all" and access_guards(route.behaviour):
            yield f"annotations has {NGINX}{name}, with which a request may skip one of the route's guards; remove it"


def of_routes(routes: Sequence[Route], settings: Settings) -> Iterator[tuple[Route, str]]:
    users: dict[str, list[Route]] = {}
    for route in routes:
        for backend, _ in sides(route):
            users.setdefault(upstream(backend), []).append(route)
    for route in routes:
        if len(sides(route)) > 1:
            others = (other for backend, _ in sides(route) for other in users[upstream(backend)])
            if other := next((other for other in others if _shares(other) != _shares(route)), None):
                message = (
                    f"ingress-nginx ties a Split to its Services, so it would also change {other.call}; "
                    "give that route the same Split, or a Service of its own"
                )
                yield route, message
        if "client_ca" in route.behaviour and route.redirect and (reason := _unchecked_way(route, routes, settings)):
            fix = "pass redirect=False, with which every request that has no certificate gets the status 403"
            yield route, f"{reason}; {fix}"


def _shares(route: Route) -> list[tuple[str, int]]:
    return [(upstream(backend), weight) for backend, weight in sides(route)]


def _unchecked_way(route: Route, routes: Sequence[Route], settings: Settings) -> str | None:
    """Says how a request could pass `client_ca` on a route that relies on the redirect to HTTPS."""
    if finds_clients_itself(settings):
        return "ingress-nginx asks for no client certificate when a proxy says that it has ended TLS"
    if other := next((other for other in routes if other.host == route.host and not other.redirect), None):
        return f"{other.call} takes plain HTTP, and ingress-nginx has one rule for client certificates on a host"
    if not route.has_declared_ca:
        return (
            "ingress-nginx asks for no client certificate if the Secret has a key pair and no ca.crt, "
            "and synth cannot check a Secret that the app does not declare"
        )
    return None


def of_raw_path(raw: Neighbour, route: Route, regex: str) -> str | None:
    """Compares a path of a raw Ingress with a route of its host that is written as `regex`."""
    if raw.path == nginx_paths.ROOT or not raw.path.overlaps(route.path):
        return None
    if raw.path.rank > route.path.rank and len(raw.path.text) <= len(regex):
        winner, loser = route.path, raw.path
    elif raw.path.rank < route.path.rank and len(raw.path.text) + 1 >= len(regex):
        winner, loser = raw.path, route.path
    else:
        return None
    return (
        f"{raw.place}: beside {route.call}, ingress-nginx orders the paths of {raw.host} by the length of their "
        f"regular expressions, so {winner} would take the requests of {loser}; publish this path too, or move it"
    )
