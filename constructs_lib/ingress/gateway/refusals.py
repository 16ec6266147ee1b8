"""Refuses what the Gateway API standard cannot express of one route."""

import re
from collections.abc import Collection, Iterator, Sequence
from urllib.parse import urlsplit

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.checks.errors import shown
from constructs_lib.ingress.backend import Backend
from constructs_lib.ingress.gateway.objects import kind_of, request_headers
from constructs_lib.ingress.gateway.waiter.acceptance import FEATURES
from constructs_lib.ingress.options import speaks_https
from constructs_lib.ingress.route import Route
from constructs_lib.routing.paths import MAX_PATH_LENGTH

# The limits of the CRDs in Gateway API 1.5.1.
MAX_BACKENDS = 16
MAX_HEADERS = 16
MAX_HEADER_NAME_LENGTH = 256
MAX_HEADER_VALUE_LENGTH = 4096
MAX_CORS_MEMBERS = 64
_METHODS = frozenset("GET HEAD POST PUT DELETE CONNECT OPTIONS TRACE PATCH".split())
_GRPC_PATH = re.compile(r"/|/[a-z_]\w*(\.[a-z_]\w*)*(?P<method>/[a-z_]\w*)?", re.ASCII | re.IGNORECASE)
_CA_KEY = "ca.crt"

_CONTROLLER = "publish it on an IngressController"
_GUARD_FIX = f"{_CONTROLLER}, or have the app or a policy of the gateway's own do that"
_LACKING = {
    "allow": ("allow", "allow-list", _GUARD_FIX),
    "basic_auth": ("auth", "login", _GUARD_FIX),
    "forward_auth": ("auth", "login", _GUARD_FIX),
    "client_ca": (
        "client_ca",
        "client certificates",
        f"{_CONTROLLER}, or ask the Gateway's owner for a port with them",
    ),
    "rate_limit": ("rate_limit", "rate limit", _GUARD_FIX),
    "max_body_size": ("max_body_size", "limit on a body", _GUARD_FIX),
    "sticky": ("sticky", "sticky sessions", f"{_CONTROLLER}, or leave it out"),
    "external": ("ExternalService", "backend outside the cluster", _CONTROLLER),
}
_FOR_AN_INGRESS = re.compile(
    r"(.*\.)?(ingress\.kubernetes\.io|cert-manager\.io)/.*|kubernetes\.io/(ingress|tls-acme).*"
)


def refusals(route: Route, backends: Sequence[Backend], supports: Collection[str]) -> Iterator[str]:
    behaviour = route.behaviour
    for key, (argument, noun, fix) in _LACKING.items():
        if key in behaviour:
            yield f"{argument} cannot be kept, as a standard Gateway API route has no {noun}; {fix}"
    for argument, feature in FEATURES.items():
        if argument in behaviour and argument not in supports and kind_of(route) == "HTTPRoute":
            yield (
                f"{argument} is optional in the standard, and a gateway that lacks it may still accept the route; if "
                f"its GatewayClass lists {feature}, give the Gateway supports=[{argument!r}]"
            )
    if route.path.match == "regex":
        yield (
            f"path is a regular expression, which each gateway reads and ranks its own way; "
            f"use prefixes, or {_CONTROLLER}"
        )
    if len(backends) > MAX_BACKENDS:
        yield f"the Split has {len(backends)} Services, and the limit is {MAX_BACKENDS}; remove some"
    if len(behaviour.get("rewrite", "")) > MAX_PATH_LENGTH:
        yield f"rewrite has more than {MAX_PATH_LENGTH} characters; shorten it"
    for key in filter(_FOR_AN_INGRESS.fullmatch, route.annotations):
        yield f"annotations has {key}, which is for an Ingress, so a gateway would ignore it; remove it"
    yield from _of_backends(route, backends)
    yield from _of_grpc(route)
    yield from _of_headers(route)
    yield from _of_cors(route)
    yield from _of_redirect(route)


def _of_backends(route: Route, backends: Sequence[Backend]) -> Iterator[str]:
    behaviour, protocol = route.behaviour, route.behaviour.get("protocol")
    checked = f"pass backend_ca=secret.ref({_CA_KEY!r})"
    if protocol == "h2c":
        yield (
            "protocol is 'h2c', which a gateway reads from the Service; leave it out, "
            "and give the port the appProtocol kubernetes.io/h2c"
        )
    elif protocol in ("https", "grpcs") and "backend_ca" not in behaviour:
        yield f"protocol is {protocol!r}, but a gateway speaks TLS only to a backend that it can check; {checked}"
    elif not protocol and "passthrough" not in behaviour and any(speaks_https(each.port) for each in backends):
        yield (
            f"its port looks like one for HTTPS, on which gateways differ; {checked} "
            "and protocol='https', or protocol='http'"
        )
    if ca := behaviour.get("backend_ca"):
        if (ca["namespace"], ca["key"]) != (route.backend.namespace, _CA_KEY):
            yield (
                f"backend_ca must be the key {_CA_KEY} of a Secret in {route.backend.namespace}, "
                "where a gateway looks; move it"
            )
        if is_ip_address(behaviour["backend_name"].strip("[]")):
            yield "backend_name is an address, but a gateway checks only a name; write a name in the certificate"


def _of_grpc(route: Route) -> Iterator[str]:
    if kind_of(route) != "GRPCRoute":
        return
    if others := sorted(route.behaviour.keys() & {"cors", "rewrite", "strip_prefix", "timeout"}):
        yield f"a GRPCRoute cannot have {', '.join(others)}; leave that out, or {_CONTROLLER}"
    found = _GRPC_PATH.fullmatch(route.path.text)
    if route.path.match != "regex" and (not found or (route.path.match == "exact" and not found["method"])):
        yield (
            f"path is {route.path}, but a GRPCRoute takes '/', '/package.Service' or '/package.Service/Method'; use one"
        )


def _of_headers(route: Route) -> Iterator[str]:
    both = {"request_headers": request_headers(route), "response_headers": route.behaviour.get("response_headers", {})}
    for argument, headers in both.items():
        values = [text for text in headers.values() if text]
        if max(len(values), len(headers) - len(values)) > MAX_HEADERS:
            yield f"{argument} sets or removes more than {MAX_HEADERS} headers, which is the limit; drop some"
        for name, text in headers.items():
            if len(name) > MAX_HEADER_NAME_LENGTH or len(text or "") > MAX_HEADER_VALUE_LENGTH:
                limits = f"{MAX_HEADER_NAME_LENGTH} characters for a name and {MAX_HEADER_VALUE_LENGTH} for a value"
                yield f"{argument} has {shown(name)}, which is over the limit of {limits}; shorten it"
    if "host" in map(str.lower, both["request_headers"]):
        yield f"request_headers has Host, which gateways do not change as a header; remove it, or {_CONTROLLER}"


def _of_cors(route: Route) -> Iterator[str]:
    if cors := route.behaviour.get("cors"):
        for origin in (each for each in cors["origins"] if not each.startswith(("*", "http://", "https://"))):
            yield f"cors has the origin {origin}, but a gateway takes only http and https; remove it"
        for method in sorted(set(cors["methods"]) - _METHODS):
            yield f"cors has the method {method}, which the standard does not know; remove it"
        for members in (cors["origins"], cors["methods"], cors["headers"], cors["expose_headers"]):
            if len(members) > MAX_CORS_MEMBERS or len(set(members)) < len(members):
                yield f"a list in cors repeats a member, or has more than {MAX_CORS_MEMBERS}; shorten it"


def _of_redirect(route: Route) -> Iterator[str]:
    if redirect := route.behaviour.get("redirect_to"):
        url = urlsplit(redirect["url"])
        if "?" in redirect["url"]:
            yield "to has a query, which a gateway cannot set; remove it, or redirect on an IngressController"
        if is_ip_address(url.hostname or ""):
            yield "to has an address, but a gateway redirects only to a name; write a host name"
        if len(url.path) > MAX_PATH_LENGTH:
            yield f"the path in to has more than {MAX_PATH_LENGTH} characters; shorten it"
