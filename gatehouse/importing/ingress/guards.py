"""The annotations that keep someone out. Whatever is not understood of them is left over as a guard."""

import ipaddress
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.ingress.guards import BasicAuth, ForwardAuth, RateLimit, networks
from constructs_lib.kube.refs import SecretRef
from constructs_lib.routing.traefik import usual_scheme
from constructs_lib.synth.service_ref import ServiceRef
from gatehouse.importing.ingress.manifest import Objects, number, texts, words
from gatehouse.importing.ingress.notes import Notes, may_be_secret
from gatehouse.importing.ingress.snippets import directives, is_usual

ALLOW = ("allowlist-source-range", "whitelist-source-range")
ServiceAt = Callable[[str, str, str], ServiceRef | None]
"""Gives the Service behind an auth server's host and path, if there is one. The last argument is the host that asks."""

BURST_MULTIPLIER = 5  # defBurst in ingress-nginx
_HOST = re.compile(r"\$(?:host|http_host|best_http_host|server_name)\b")
_URL = re.compile(r"(?P<scheme>https?)://(?P<host>[^/:?]+)(?::(?P<port>\d{1,5}))?(?P<path>[/?].*)?")
_IN_CLUSTER = re.compile(r"([-a-z0-9]+)\.([-a-z0-9]+)\.svc(?:\.cluster\.local\.?)?")
_BACK_HERE = re.compile(r"(?<=[?&])rd=[^&]*\$(?:escaped_)?request_uri(?:&|$)")
# These servers have a path for each kind of proxy, and redirect to their sign-in page by themselves.
_FOR_TRAEFIK = {
    "/api/authz/auth-request": "/api/authz/forward-auth",
    "/outpost.goauthentik.io/auth/nginx": "/outpost.goauthentik.io/auth/traefik",
}


@dataclass(frozen=True)
class Reach:
    """The namespaces of an Ingress, of the route that it becomes, and of the new controller."""

    ingress: str
    route: str
    controller: str


def with_host(url: str, host: str) -> str:
    return url if host.startswith("*") else _HOST.sub(lambda _: host, url)


def ranges(given: Sequence[str]) -> list[str]:
    """nginx takes an address with a length for its whole range."""
    try:
        found = [str(ipaddress.ip_network(each, strict=False)) for each in given]
    except ValueError:
        raise ConfigError("it is not a list of addresses and ranges; correct it") from None
    with Problems() as problems:
        return networks(problems, "allow", found)


def allow(notes: Notes, *others: Sequence[str]) -> dict[str, Any]:
    """`others` are the lists that the controller's settings and snippets give."""
    name = next((name for name in ALLOW if notes.peek(name)), "allow")
    own = notes.take(*ALLOW)
    lists = [each for each in (words(own) or [own] * bool(own), *others) if each]
    if lists[1:]:
        notes.leave(name, "is also given in a snippet; write one allow=", guard=True)
    with notes.trying(name, guard=True):
        return {"allow": ranges(lists[0])} if lists else {}
    return {}


def secret(notes: Notes, name: str, key: str, reach: Reach) -> SecretRef:
    """A route reads Secrets in its own namespace and the controller's. It is closed while one is missing."""
    own, _, secret_name = notes.take(name).rpartition("/")
    if (own or reach.ingress) == reach.route:
        return SecretRef(secret_name, key)
    found = SecretRef(secret_name, key, namespace=reach.controller)
    if (own or reach.ingress) != reach.controller:
        notes.leave(name, f"is a Secret that the route cannot read where it is; copy it to {reach.controller}")
    return found


def basic_auth(notes: Notes, reach: Reach) -> BasicAuth | None:
    kind, realm, form = notes.take("auth-type"), notes.take("auth-realm"), notes.take("auth-secret-type")
    if not kind:
        return None  # an auth-secret is then left unread
    if kind != "basic":
        notes.take("auth-secret")
        notes.leave("auth-type", "is not basic; store the users with htpasswd -B, and use BasicAuth", guard=True)
        return None
    if form not in ("", "auth-file"):
        notes.leave("auth-secret-type", "has a key for each user; put an htpasswd file under the key auth", guard=True)
    with notes.trying("auth-secret", guard=True):
        users = secret(notes, "auth-secret", "auth", reach)
        plain = re.sub(r"[^-\w .,:/]", "", realm, flags=re.ASCII)[:100].strip()
        if plain != realm:
            notes.change("A login's realm loses the characters that BasicAuth does not take")
        return BasicAuth(users, plain) if plain else BasicAuth(users)
    return None


def forward_auth(
    notes: Notes, objects: Objects, namespace: str, host: str, service_at: ServiceAt, prefix: str = ""
) -> ForwardAuth | None:
    """`prefix` is "global-" for the controller's own settings."""
    name = f"{prefix}auth-url"
    if not (url := with_host(notes.take(name), host)):
        return None
    headers, sign_in = words(notes.take(f"{prefix}auth-response-headers")), _sign_in(notes, host, prefix)
    _check_request(notes, objects, namespace, prefix)
    if may_be_secret("", url) or "$" in url or not (parts := _URL.fullmatch(url)):
        notes.leave(name, "has a variable of nginx or a secret, or is no URL; write a ForwardAuth", guard=True)
        return None
    path = parts["path"] or "/"
    path = path if path.startswith("/") else f"/{path}"
    if path in _FOR_TRAEFIK:
        notes.change(
            "Authelia and Authentik are asked at their path for Traefik, and redirect to sign in by themselves"
        )
        path, sign_in = _FOR_TRAEFIK[path], None
    elif path.partition("?")[0] == "/api/verify":
        text = "is Authelia's old path, which would believe a client's X-Original-URL; use /api/authz/forward-auth"
        notes.leave(name, text, guard=True)
    elif not path.startswith("/oauth2/auth"):
        notes.change(
            "An auth server learns the request from X-Forwarded-Host, -Uri and -Method. It must not believe "
            "X-Original-URL or X-Original-Method, which a client can now send"
        )
    with notes.trying(name, guard=True):
        port = int(parts["port"] or (443 if parts["scheme"] == "https" else 80))
        service = None if parts["port"] else service_at(parts["host"], path.partition("?")[0], host)
        if (inside := _IN_CLUSTER.fullmatch(parts["host"])) and usual_scheme(port, "") == parts["scheme"]:
            service = ServiceRef(inside[1], inside[2], [port])
        if service:
            return ForwardAuth(service, None if path == "/" else path, headers=headers, sign_in=sign_in)
        if parts["scheme"] == "https":
            notes.change("The certificate of an https:// auth server is checked")
        return ForwardAuth(
            url.removesuffix(parts["path"] or "") + path * bool(parts["path"]), headers=headers, sign_in=sign_in
        )
    return None


def _sign_in(notes: Notes, host: str, prefix: str) -> str | None:
    name = f"{prefix}auth-signin"
    if not (url := notes.take(name)):
        return None
    url = with_host(_BACK_HERE.sub("", url).rstrip("?&"), host).replace("$scheme", "https")
    if notes.take(f"{name}-redirect-param") not in ("", "rd"):
        notes.leave(f"{name}-redirect-param", "cannot be set; the sign-in page gets the requested URL in rd")
    with notes.trying(name):
        if may_be_secret("", url):
            raise ConfigError("it may hold a secret")
        return ForwardAuth("http://auth.invalid", sign_in=url).sign_in
    return None


def _check_request(notes: Notes, objects: Objects, namespace: str, prefix: str) -> None:
    """The auth server may decide by how it is asked."""

    def is_sent(header: str, value: str) -> bool:
        return is_usual(header, value) or (header.lower(), value) == ("x-forwarded-uri", "$request_uri")

    if notes.take(name := f"{prefix}auth-method") not in ("", "GET"):
        notes.leave(name, "cannot be set; the auth server is asked with GET", guard=True)
    lines = directives(notes.take(name := f"{prefix}auth-snippet"))
    if not all(len(each) == 3 and each[0] == "proxy_set_header" and is_sent(*each[1:]) for each in lines):
        notes.leave(name, "changes the request to the auth server, which no argument does", guard=True)
    if reference := notes.take(name := f"{prefix}auth-proxy-set-headers"):
        found = objects.take("ConfigMap", namespace, reference)
        if not found or not all(is_sent(*each) for each in texts(found.get("data")).items()):
            notes.leave(name, "sends the auth server headers, which no argument does", guard=True)


def client_ca(notes: Notes, reach: Reach) -> SecretRef | None:
    mode = notes.take("auth-tls-verify-client") or "on"
    notes.take("auth-tls-verify-depth", "auth-tls-pass-certificate-to-upstream")
    if notes.take("auth-tls-match-cn") not in ("", "CN=|."):  # the second is ours, and matches any
        notes.leave("auth-tls-match-cn", "has no argument; use a CA that signs only those clients", guard=True)
    if notes.take("auth-tls-error-page"):
        notes.leave("auth-tls-error-page", "has no argument; a client with no certificate fails the TLS handshake")
    if not notes.take("auth-tls-secret") or mode == "off":
        return None
    if mode != "on":
        text = "leaves the decision to the app, whose ssl-client-verify header a client could now send"
        notes.leave("auth-tls-verify-client", text, guard=True)
        return None
    notes.change(
        "A client's certificate may have a chain of any length. The app gets it in X-Forwarded-Tls-Client-Cert, and "
        "must not believe the ssl-client-* headers any more"
    )
    with notes.trying("auth-tls-secret", guard=True):
        return secret(notes, "auth-tls-secret", "ca.crt", reach)
    return None


def rate_limit(notes: Notes) -> dict[str, Any]:
    second, minute = (notes.take(name).lstrip("0") for name in ("limit-rps", "limit-rpm"))
    multiplier = number(notes.take("limit-burst-multiplier")) or BURST_MULTIPLIER
    if notes.take("limit-connections").lstrip("0"):
        notes.leave("limit-connections", "has no argument; rate_limit= limits requests", guard=True)
    if second and minute:
        notes.leave("limit-rpm", "is given beside limit-rps, and a route has one rate_limit=; choose", guard=True)
    if not (second or minute):
        return {}
    notes.change("A client over a rate limit gets 429, where ingress-nginx answers 503 by default")
    with notes.trying("limit-rps" if second else "limit-rpm", guard=True):
        if not (count := number(second or minute)):
            raise ConfigError("it is not a whole number; correct it")
        burst = count * multiplier if multiplier > 1 else None
        return {"rate_limit": RateLimit(**{"per_second" if second else "per_minute": count}, burst=burst)}
    return {}
