"""The settings in ingress-nginx's ConfigMap. The controller reloads them without a restart."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from constructs_lib.ingress.engines.nginx_routes import redirect_port
from constructs_lib.ingress.limits import MAX_TIMEOUT
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.settings import Settings

# The controller closes a route that sets a header which its settings do not list. These are always listed, so that
# a route can drop one in a single deploy.
_USUAL_HEADERS = (
    "Cache-Control Content-Security-Policy Cross-Origin-Opener-Policy Cross-Origin-Resource-Policy Permissions-Policy "
    "Referrer-Policy Server Strict-Transport-Security X-Content-Type-Options X-Frame-Options X-Powered-By X-Robots-Tag"
).split()
_HEADERS = "global-allowed-response-headers"
_JOINED = {"http-snippet": "\n", "server-snippet": "\n", "location-snippet": "\n", _HEADERS: ","}
_REQUEST = 'set $gatehouse_request "$proxy_upstream_name $request_uri";'
CLIENT_ADDRESS_KEYS = ("enable-real-ip", "proxy-real-ip-cidr", "use-forwarded-headers", "use-proxy-protocol")


def given_values(settings: Settings, *path: str) -> Mapping[str, Any]:
    """A section of `values`, which is empty if it is missing or is not a dict."""
    found: Any = settings.values
    for key in path:
        found = found.get(key) if isinstance(found, Mapping) else None
    return found if isinstance(found, Mapping) else {}


def is_on(value: object) -> bool:
    return str(value).lower() in ("true", "t", "1")


def finds_clients_itself(settings: Settings) -> bool:
    """True if the code has told nginx where to read a client's address."""
    given = given_values(settings, "controller", "config")
    return bool(settings.trusted_proxies) or any(is_on(given.get(key)) for key in CLIENT_ADDRESS_KEYS)


def config(settings: Settings, routes: Sequence[Route]) -> dict[str, Any]:
    """Ours, with those of `values` over them. Snippets and header names are added to ours."""
    headers = {name for route in routes for name in route.behaviour.get("response_headers", ())}
    redirects = [line for route in routes for line in _redirect(route)]
    lists = {
        "http-snippet": [*_trusted_peers(settings), *_behind_passthrough(settings, routes), *_node_port(settings)],
        "server-snippet": _ignoring_forged_headers(settings),
        "location-snippet": [_REQUEST, *redirects] if redirects else [],
        _HEADERS: sorted({*_USUAL_HEADERS, *headers}),
    }
    found: dict[str, Any] = {
        # As with Traefik: no limit and no header unless asked for, a WebSocket may be idle, and a redirect to HTTPS
        # keeps the whole path.
        "proxy-body-size": str(settings.max_body_size or 0),
        "hsts": "false",
        "proxy-read-timeout": str(MAX_TIMEOUT),
        "proxy-send-timeout": str(MAX_TIMEOUT),
        "preserve-trailing-slash": "true",
        "limit-req-status-code": "429",
    }
    if settings.access_log is False:
        found["disable-access-log"] = "true"
    if settings.trusted_proxies:
        found["use-proxy-protocol" if settings.proxy_protocol else "use-forwarded-headers"] = "true"
        found["proxy-real-ip-cidr"] = ",".join(settings.trusted_proxies)
    if any("backend_ca" in route.behaviour for route in routes):
        found["proxy-ssl-location-only"] = "true"  # or one route's CA would check the other backends of its host
    found |= given_values(settings, "controller", "config")
    for key, ours in lists.items():
        if ours:
            found[key] = _JOINED[key].join([*ours, *([str(found[key])] if found.get(key) else [])])
    return found


def _trusted_peers(settings: Settings) -> list[str]:
    if not settings.trusted_proxies or settings.proxy_protocol:
        return []
    ranges = " ".join(f"{network} 0;" for network in settings.trusted_proxies)
    return [f"geo $realip_remote_addr $gatehouse_untrusted {{ default 1; {ranges} }}"]


def _ignoring_forged_headers(settings: Settings) -> list[str]:
    """ingress-nginx checks the peer for X-Forwarded-For only, and believes these three from anyone."""
    real = {"proto": "$scheme", "port": "$server_port", "host": "$http_host"}
    resets = " ".join(f"set $http_x_forwarded_{name} {value};" for name, value in real.items())
    return [f"if ($gatehouse_untrusted) {{ {resets} }}"] if _trusted_peers(settings) else []


def passes_through(settings: Settings, routes: Sequence[Route]) -> bool:
    given = given_values(settings, "controller", "extraArgs").get("enable-ssl-passthrough")
    return given == "" or is_on(given) or any("passthrough" in route.behaviour for route in routes)


def _behind_passthrough(settings: Settings, routes: Sequence[Route]) -> list[str]:
    """With passthrough, all HTTPS reaches nginx from a proxy in its own pod, which names the client in a header."""
    theirs = str(given_values(settings, "controller", "config").get("http-snippet"))
    if not passes_through(settings, routes) or finds_clients_itself(settings) or "real_ip_header" in theirs:
        return []
    return ["real_ip_header proxy_protocol;", "set_real_ip_from 127.0.0.1;"]


def _node_port(settings: Settings) -> list[str]:
    """nginx always redirects to the port 443. This corrects its own redirect for a client on the node port."""
    http, https = settings.node_ports or (None, None)
    if not http or not https or https == 443:
        return []
    port = f":{http}" if http != 80 else "(?::80)?"
    return [
        'map "$scheme $http_host $upstream_addr $sent_http_location" $gatehouse_location {',
        rf'  "~^http ([^ :]+){port}  https://\1(/.*)?$" "https://$1:{https}$2";',
        "  default $sent_http_location;",
        "}",
        'more_set_headers -s 308 "Location: $gatehouse_location";',
    ]


def _redirect(route: Route) -> list[str]:
    """No annotation can keep the path of a permanent redirect, as the controller refuses variables in them.

    What is kept starts with "/" or "?", or follows a "/", so a client cannot make it part of the host.
    """
    if not (redirect := route.behaviour.get("redirect_to")):
        return []
    prefix = f"(?:{re.escape(route.path.text.rstrip('/'))})?"
    if not redirect["keep_path"]:
        kept = ".*()"
    elif route.path.match != "prefix":
        kept = "[^?]*([?].*)?"
    else:
        kept = f"{prefix}/?(.*)" if redirect["url"].endswith("/") else f"{prefix}([/?].*)?"
    request = f"^{route.backend.namespace}-route-[0-9a-f]+-{redirect_port(route)} {kept}$"
    status = 308 if redirect["permanent"] else 307
    return [f'if ($gatehouse_request ~ "{request}") {{ return {status} "{redirect["url"]}$1"; }}']
