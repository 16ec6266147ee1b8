"""The annotations and objects that an engine derives from a route, and that so say nothing of their own."""

import re
from collections.abc import Mapping
from typing import Any

from constructs_lib.contract import NAME_LABEL, ROUTE_LABELS, ROUTES_ADDRESS
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import Behaviour
from constructs_lib.routing.foreign import NGINX
from gatehouse.review.documents import at
from gatehouse.review.objects import Item

_CLOSING = {f"{traefik.ROUTER}.entrypoints": traefik.PROBE, traefik.MIDDLEWARES: f"{traefik.CLOSED}@file"}
# For each key of a Behaviour, the annotations with which ingress-nginx does the same.
_FOR_NGINX = {
    "allow": "whitelist-source-range",
    "basic_auth": "auth-type auth-secret auth-realm",
    "forward_auth": "auth-url auth-response-headers auth-signin auth-proxy-set-headers",
    "client_ca": "auth-tls-secret auth-tls-verify-client auth-tls-verify-depth auth-tls-match-cn "
    "auth-tls-pass-certificate-to-upstream",
    "rate_limit": "limit-rps limit-rpm limit-burst-multiplier",
    "cors": "enable-cors cors-allow-origin cors-allow-methods cors-allow-headers cors-allow-credentials cors-max-age "
    "cors-expose-headers",
    "strip_prefix": "rewrite-target x-forwarded-prefix",
    "rewrite": "rewrite-target",
    "request_headers": "upstream-vhost",
    "response_headers": "custom-headers",
    "max_body_size": "proxy-body-size",
    "timeout": "proxy-read-timeout proxy-next-upstream-timeout",
    "protocol": "backend-protocol",
    "backend_ca": "proxy-ssl-secret proxy-ssl-verify proxy-ssl-verify-depth proxy-ssl-server-name proxy-ssl-protocols",
    "backend_name": "proxy-ssl-name",
    "sticky": "affinity affinity-mode session-cookie-name session-cookie-path session-cookie-secure",
    "passthrough": "ssl-passthrough denylist-source-range",
    "redirect": "force-ssl-redirect",
    "path": "use-regex",
}
# These also follow the route's redirect, its Service, its Ingress's name, or the other routes of its host.
_FOLLOW_MORE = {
    NGINX + name
    for name in "auth-proxy-set-headers auth-tls-match-cn custom-headers force-ssl-redirect session-cookie-name "
    "session-cookie-secure use-regex".split()
}
_PLACEHOLDER = re.compile(r"route-[0-9a-f]+(-ipv[46])?")


def has_route_label(body: Any) -> bool:
    return bool(at(body, "metadata", "labels", NAME_LABEL) == ROUTE_LABELS[NAME_LABEL])


def is_canary(body: Any) -> bool:
    return bool(at(body, "metadata", "annotations", f"{NGINX}canary") == "true")


def derived_annotations(annotations: Mapping[str, Any], host: str, behaviour: Behaviour) -> set[str]:
    """The names of the annotations that an engine has put on an Ingress of ours."""
    ours = {**_CLOSING, f"{NGINX}ssl-redirect": "false"}
    if host.startswith("*"):
        ours[f"{traefik.ROUTER}.priority"] = str(traefik.wildcard_priority(behaviour["path"]))
    names = {name for name, text in ours.items() if annotations.get(name) == text}
    if f"{NGINX}ssl-redirect" in annotations:  # every route of that engine has it
        names |= {name for key in behaviour for name in _for_nginx(key) if name in annotations}
    if not any(name.lower() == "host" for name in behaviour.get("request_headers", ())):
        names.discard(f"{NGINX}upstream-vhost")
    return names


def has_a_cause(name: str, old: Mapping[str, object], new: Mapping[str, object]) -> bool:
    """True if a derived annotation may differ between two behaviours. If not, it has changed by itself."""
    if name in _FOLLOW_MORE or name == f"{NGINX}ssl-redirect":
        return True
    if name.startswith(traefik.PREFIX):  # they come and go with a route's first behaviour
        return any(side.keys() <= {"path", "redirect"} for side in (old, new))
    return any(old.get(key) != new.get(key) for key in _FOR_NGINX if name in _for_nginx(key))


def _for_nginx(key: str) -> list[str]:
    return [NGINX + name for name in _FOR_NGINX.get(key, "").split()]


def is_route_part(item: Item) -> bool:
    """True for an object beside a route's Ingress: a placeholder Service, a canary Ingress, or nginx's headers."""
    if not item.address.startswith(ROUTES_ADDRESS):
        return False
    match item.kind:
        case "Ingress":
            return is_canary(item.body) and item.name.endswith("-canary")
        case "Service" | "EndpointSlice":
            inert = not at(item.body, "spec", "selector") and at(item.body, "spec", "type") in (None, "ExternalName")
            return inert and has_route_label(item.body) and bool(_PLACEHOLDER.fullmatch(item.name))
        case "ConfigMap":
            return has_route_label(item.body) and item.name.startswith("headers-")
    return False
