"""The guards that an Ingress asks ingress-nginx for. Any other engine ignores them, and lets everyone in."""

import re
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
    "auth-tls-match-cn": "client_ca",
    "limit-connections": "rate_limit",
    "limit-rpm": "rate_limit",
    "limit-rps": "rate_limit",
    "configuration-snippet": "allow= or auth",
    "server-snippet": "allow= or auth",
}
# The directives that make a snippet a guard.
_DIRECTIVES = {
    "allow": r"deny\s|internal\s*;|return\s+40[134]\b|return\s+444\b",
    "auth": r"auth_(?:basic|digest|request)\s+(?!off\b)|access_by_lua",
    "client_ca": r"ssl_verify_client\s+on\b",
}


def nginx_guard_keys(annotations: Mapping[str, str]) -> list[str]:
    """The annotations without which more requests would get in."""
    return [NGINX + name for name in NGINX_GUARDS if _guards(name, annotations)]


def nginx_guards(annotations: Mapping[str, str]) -> set[str]:
    """Which of "allow", "auth" and "client_ca" those annotations give an Ingress."""
    is_optional = annotations.get(f"{NGINX}auth-tls-verify-client") in ("off", "optional", "optional_no_ca")
    names = (name for name in NGINX_GUARDS if not (is_optional and name == "auth-tls-secret"))
    return {guard for name in names for guard in _guards(name, annotations)} - {"rate_limit"}


def _guards(name: str, annotations: Mapping[str, str]) -> set[str]:
    text, guard = str(annotations.get(NGINX + name) or ""), NGINX_GUARDS[name]
    if name.endswith("-snippet"):
        code = re.sub(r"(?m)(?:^|\s)#.*", "", text)
        return {kind for kind, start in _DIRECTIVES.items() if re.search(rf"(?:^|[;{{}}])\s*(?:{start})", code)}
    return set() if not text or (guard == "rate_limit" and text == "0") else {guard}


def may_guard(name: str) -> bool:
    """True if an annotation's name, even a wrong one, suggests that it was meant to keep someone out."""
    return re.search("auth|list|middleware|range|satisfy|snippet", name) is not None
