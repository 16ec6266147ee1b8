"""Checks the annotations of an Ingress as ingress-nginx v1.15.1 would.

The controller only logs a mistake. It then ignores the whole Ingress, the annotation, or the guard that has it.
"""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from constructs_lib.checks.errors import Problems, nearest, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.ingress.engines.nginx_config import given_values, is_on
from constructs_lib.ingress.engines.nginx_forms import FORMS, RANGES
from constructs_lib.ingress.settings import Settings
from constructs_lib.routing import traefik
from constructs_lib.routing.foreign import NGINX, NGINX_GUARDS, may_guard

_HIGH_RISK = frozenset(
    "auth-signin auth-tls-error-page auth-tls-match-cn auth-url mirror-host mirror-target modsecurity-transaction-id "
    "proxy-ssl-name server-alias upstream-hash-by".split()
)
_MEDIUM_RISK = frozenset(
    "affinity-mode allowlist-source-range app-root auth-cache-duration auth-cache-key auth-proxy-set-headers "
    "auth-realm auth-request-redirect auth-response-headers auth-secret auth-signin-redirect-param auth-tls-secret "
    "auth-tls-verify-client canary-by-cookie canary-by-header canary-by-header-pattern canary-by-header-value "
    "cors-allow-headers cors-allow-methods cors-allow-origin cors-expose-headers custom-headers denylist-source-range "
    "fastcgi-index fastcgi-params-configmap force-ssl-redirect opentelemetry-operation-name permanent-redirect "
    "preserve-trailing-slash proxy-body-size proxy-cookie-domain proxy-cookie-path proxy-next-upstream "
    "proxy-redirect-from proxy-redirect-to proxy-ssl-ciphers proxy-ssl-secret rewrite-target session-cookie-domain "
    "session-cookie-expires session-cookie-max-age session-cookie-name session-cookie-path temporal-redirect "
    "whitelist-source-range x-forwarded-prefix".split()
)
_LEVELS = ["low", "medium", "high", "critical"]


@dataclass(frozen=True)
class Policy:
    """What a controller's image and `values` let an Ingress ask for."""

    validates: bool
    snippets: bool
    risk: int
    other_namespaces: bool

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """The defaults became stricter in v1.9 and v1.12. An image of no known version is taken to be the last."""
        version = re.match(r"v1\.(\d+)\.", settings.image.tag or "")
        minor = int(version[1]) if version else 15
        controller, config = given_values(settings, "controller"), given_values(settings, "controller", "config")
        level = str(config.get("annotations-risk-level") or ("high" if minor >= 12 else "critical")).lower()
        return cls(
            validates=minor >= 12 and is_on(controller.get("enableAnnotationValidations", True)),
            snippets=is_on(
                config.get("allow-snippet-annotations", controller.get("allowSnippetAnnotations") or minor < 9)
            ),
            risk=_LEVELS.index(level) if level in _LEVELS else 0,
            other_namespaces=is_on(config.get("allow-cross-namespace-resources", minor < 12)),
        )

    def objection(self, name: str, text: str) -> str | None:
        """Says why the controller would not follow a known annotation, and what to do."""
        is_snippet = name.endswith("-snippet")
        risk = 3 if is_snippet else 2 if name in _HIGH_RISK else int(name in _MEDIUM_RISK)
        needed = {"annotations-risk-level": _LEVELS[risk].title()} if risk > self.risk else {}
        if is_snippet and not self.snippets:
            needed["allow-snippet-annotations"] = "true"
        if needed:
            fix = f"give the controller values={ {'controller': {'config': needed}} }"
            return f"the controller does not allow it; {'use an argument of publish, or ' * is_snippet}{fix}"
        pattern, wanted = FORMS[name]
        if not self.validates or is_token(text) or not text:
            return None
        fits = _are_ranges(text) if wanted == RANGES else re.fullmatch(pattern, text, re.ASCII)
        return None if fits else f"ingress-nginx refuses {shown(text)} there; write {wanted}"


def check_annotations(annotations: Mapping[str, str], policy: Policy, problems: Problems, ignored: list[str]) -> None:
    for key, text in annotations.items():
        prefix, _, name = key.rpartition("/")
        if key.startswith(NGINX):
            for mistake in _mistakes(name, text, annotations, policy):
                (problems.add if may_guard(f"{name} {nearest(name, FORMS)}") else ignored.append)(mistake)
        elif key.lower() == traefik.MIDDLEWARES or key.lower().startswith(f"{traefik.ROUTER}.tls.options"):
            problems.add(
                f"ingress-nginx does not read the annotation {key}, and would skip any guard in it; "
                "use the arguments of publish, such as allow= and auth="
            )
        elif key.startswith(traefik.PREFIX):
            ignored.append(f"ingress-nginx does not read the annotation {key}; remove it")
        elif name in FORMS and (
            prefix in ("", "ingress.kubernetes.io") or "nginx" in prefix or nearest(prefix, [NGINX])
        ):
            message = f"ingress-nginx does not read the annotation {key}; start it with {NGINX}"
            is_harmless = name not in NGINX_GUARDS or NGINX + name in annotations
            (ignored.append if is_harmless else problems.add)(message)


def _mistakes(name: str, text: str, annotations: Mapping[str, str], policy: Policy) -> Iterator[str]:
    if name not in FORMS:
        meant = nearest(name, FORMS)
        yield f"ingress-nginx has no annotation {NGINX}{name}; {f'did you mean {meant}?' if meant else 'remove it'}"
    elif objection := policy.objection(name, text):
        yield f"it has the annotation {NGINX}{name}, but {objection}"
    elif name == "auth-secret" and not any(annotations.get(NGINX + key) for key in ("auth-type", "auth-url")):
        yield f"the annotation {NGINX}{name} guards nothing without auth-type; add that"


def _are_ranges(text: str) -> bool:
    try:
        return all(ipaddress.ip_interface(each.strip()) for each in text.split(","))
    except ValueError:
        return False
