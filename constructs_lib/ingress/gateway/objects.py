"""The Gateway API objects of one route, in the standard channel of version 1.5."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from constructs_lib.checks.arguments import short_hash
from constructs_lib.contract import ROUTE_LABELS
from constructs_lib.ingress.backend import Backend
from constructs_lib.ingress.gateway.listeners import Listeners
from constructs_lib.ingress.gateway.waiter.acceptance import API_VERSION, POLICY
from constructs_lib.ingress.route import Route
from constructs_lib.pods.deployment import Object
from constructs_lib.routing.behaviour import UNGUARDED, Redirect
from constructs_lib.routing.paths import Path

GROUP = API_VERSION.partition("/")[0]
_PERMANENT, _TEMPORARY = 301, 302  # the only two that every gateway must have


@dataclass(frozen=True)
class Parent:
    namespace: str
    name: str
    listeners: Listeners

    def objects(self, route: Route, backends: Sequence[Backend], release: str) -> list[Object]:
        """Starts with the object that serves the route. `backends` has the port of each of its Services."""
        behaviour = route.behaviour
        weights = [{"weight": side["weight"]} for side in behaviour.get("split", ())] or [{}] * len(backends)
        targets = [{"name": b.name, "port": b.port.port, **weight} for b, weight in zip(backends, weights, strict=True)]
        rule: Object = {"matches": _matches(route), "filters": list(_filters(route)), "backendRefs": targets}
        if "timeout" in behaviour:
            rule["timeouts"] = {"request": f"{behaviour['timeout']}s"}
        found = [self._route(kind_of(route), route.name, route, self.listeners.serving(route), rule)]
        if listener := self.listeners.redirecting(route):
            to_https = _filter("RequestRedirect", {"scheme": "https", "statusCode": _PERMANENT})
            rule = {"matches": _path_matches(route.path), "filters": [to_https]}
            found.append(self._route("HTTPRoute", f"{route.name}-http", route, [listener], rule))
        return found + [_policy(route, each, release) for each in backends if "backend_ca" in behaviour]

    def _route(self, kind: str, name: str, route: Route, listeners: Sequence[str], rule: Object) -> Object:
        parent = {"group": GROUP, "kind": "Gateway", "namespace": self.namespace, "name": self.name}
        spec = {
            "parentRefs": [{**parent, "sectionName": listener} for listener in listeners],
            "hostnames": [route.host],
            "rules": [{field: value for field, value in rule.items() if value}],
        }
        annotations = {**route.annotations, **({UNGUARDED: "true"} if "unguarded" in route.behaviour else {})}
        return _object(kind, name, spec, annotations)


def kind_of(route: Route) -> str:
    if "passthrough" in route.behaviour:
        return "TLSRoute"
    return "GRPCRoute" if route.behaviour.get("protocol") in ("grpc", "grpcs") else "HTTPRoute"


def request_headers(route: Route) -> dict[str, str | None]:
    """With `strip_prefix`, the app learns the prefix as it does from a controller."""
    own = route.behaviour.get("request_headers", {})
    is_told = "strip_prefix" in route.behaviour and "x-forwarded-prefix" not in map(str.lower, own)
    return {**own, "X-Forwarded-Prefix": route.path.text} if is_told else own


def _object(kind: str, name: str, spec: Object, annotations: Mapping[str, str]) -> Object:
    metadata = {"name": name, "labels": ROUTE_LABELS, **({"annotations": annotations} if annotations else {})}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def _matches(route: Route) -> list[Object]:
    if kind_of(route) == "HTTPRoute":
        return _path_matches(route.path)
    method = dict(zip(("service", "method"), filter(None, route.path.text.split("/")), strict=False))
    return [{"method": {"type": "Exact", **method}}] if method else []


def _path_matches(path: Path) -> list[Object]:
    return [{"path": {"type": "Exact" if path.match == "exact" else "PathPrefix", "value": path.text}}]


def _filter(kind: str, settings: Object) -> Object:
    field = {"URLRewrite": "urlRewrite", "CORS": "cors"}.get(kind, kind[0].lower() + kind[1:])
    return {"type": kind, field: {key: value for key, value in settings.items() if value}}


def _filters(route: Route) -> Iterator[Object]:
    behaviour = route.behaviour
    for kind, headers in (("Request", request_headers(route)), ("Response", behaviour.get("response_headers"))):
        if headers:
            changes = {
                "set": [{"name": name, "value": text} for name, text in headers.items() if text],
                "remove": [name for name, text in headers.items() if not text],
            }
            yield _filter(f"{kind}HeaderModifier", changes)
    if cors := behaviour.get("cors"):
        allowed = {"allowOrigins": cors["origins"], "allowMethods": cors["methods"], "allowHeaders": cors["headers"]}
        rest = {"exposeHeaders": cors["expose_headers"], "allowCredentials": cors["credentials"]}
        yield _filter("CORS", {**allowed, **rest, "maxAge": cors["max_age"]})
    if "strip_prefix" in behaviour or "rewrite" in behaviour:
        path = _new_path(behaviour.get("rewrite", "/"), keeps_rest="strip_prefix" in behaviour)
        yield _filter("URLRewrite", {"path": path})
    if redirect := behaviour.get("redirect_to"):
        yield _filter("RequestRedirect", _redirect(redirect, route.path))


def _new_path(path: str, *, keeps_rest: bool) -> Object:
    if keeps_rest:
        return {"type": "ReplacePrefixMatch", "replacePrefixMatch": path}
    return {"type": "ReplaceFullPath", "replaceFullPath": path}


def _redirect(redirect: Redirect, path: Path) -> Object:
    url, keeps_rest = urlsplit(redirect["url"]), redirect["keep_path"] and path.match == "prefix"
    is_same = keeps_rest and (url.path or "/") == path.text  # fewer gateways can change the path than the host
    return {
        "scheme": url.scheme,
        "hostname": (url.hostname or "").removesuffix("."),
        "port": url.port,
        "path": None if is_same else _new_path(url.path or "/", keeps_rest=keeps_rest),
        "statusCode": _PERMANENT if redirect["permanent"] else _TEMPORARY,
    }


def _policy(route: Route, backend: Backend, release: str) -> Object:
    """The routes of a release that lead to one port share this object."""
    port = {"sectionName": backend.port.name} if backend.port.name else {}
    authority = {"group": "", "kind": "Secret", "name": route.behaviour["backend_ca"]["name"]}
    spec = {
        "targetRefs": [{"group": "", "kind": "Service", "name": backend.name, **port}],
        "validation": {
            "caCertificateRefs": [authority],
            "hostname": route.behaviour["backend_name"].lower().rstrip("."),
        },
    }
    return _object(POLICY, f"tls-{short_hash(f'{release} {backend.name} {backend.port.name}')}", spec, {})
