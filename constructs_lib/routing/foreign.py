"""The guards that an Ingress asks ingress-nginx for. Any other engine ignores them, and lets everyone in."""

from collections.abc import Mapping

NGINX = "nginx.ingress.kubernetes.io/"
NGINX_GUARDS = {  # each with the argument of `publish` that does the same
    "allowlist-source-range": "allow",
    "whitelist-source-range": "allow",
    "denylist-source-range": "allow",
    "auth-type": "auth",
    "auth-secret": "auth",
    "auth-url": "auth",
    "auth-tls-secret": "client_ca",
}


def nginx_guard_keys(annotations: Mapping[str, str]) -> list[str]:
    return [NGINX + name for name in NGINX_GUARDS if annotations.get(NGINX + name)]


def nginx_guards(annotations: Mapping[str, str]) -> set[str]:
    return {NGINX_GUARDS[key.removeprefix(NGINX)] for key in nginx_guard_keys(annotations)}
