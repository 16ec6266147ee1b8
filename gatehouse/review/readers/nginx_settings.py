"""Says how the values of an ingress-nginx controller change, in the words of its arguments."""

import re
from collections.abc import Iterator

from gatehouse.review.change import Change
from gatehouse.review.clauses import Clause, routine
from gatehouse.review.documents import at
from gatehouse.review.edge.addresses import Addresses
from gatehouse.review.edge.controller import NGINX_CONFIG, NGINX_DEFAULT_TLS
from gatehouse.review.readers.controller_words import (
    FORWARDED_FOR,
    LOG,
    METRICS,
    PROXY_PROTOCOL,
    default_tls,
    proxies,
    take_scraping,
    take_usual,
)

_CONTROLLER = ("values", "controller")
_TOLD_BY = {"use-forwarded-headers": FORWARDED_FOR, "use-proxy-protocol": PROXY_PROTOCOL}
_SNIPPETS = ("http-snippet", "server-snippet", "location-snippet")
# The lines that Gatehouse writes into those snippets, by what they are for.
_OUR_LINES = {
    "redirects": r'set \$gatehouse_request "[$\w ]+";'
    r'|if \(\$gatehouse_request ~ "[^"]*"\) \{ return 30[78] "[^"]*"; \}',
    "trusted proxies": r"geo \$realip_remote_addr \$gatehouse_untrusted \{ default 1;( \S+ 0;)+ \}"
    r"|if \(\$gatehouse_untrusted\) \{( set \$http_x_forwarded_\w+ \$\w+;)+ \}",
    "TLS passthrough": r"real_ip_header proxy_protocol;|set_real_ip_from 127\.0\.0\.1;",
    "redirects to the HTTPS node port": r'map "[$\w ]+" \$gatehouse_location \{\n  "[^"]*" "[^"]*";\n'
    r'  default \$sent_http_location;\n\}\nmore_set_headers -s 308 "Location: \$gatehouse_location";',
}
# The settings that Gatehouse writes, with what each is for.
_OUR_SETTINGS = {
    "limit-req-status-code": ("429", "rate limits"),
    "preserve-trailing-slash": ("true", "redirects"),
    "proxy-ssl-location-only": ("true", "backend certificates"),
}


def compare(change: Change) -> Iterator[Clause]:
    """The settings that only a new pod reads."""
    old, new = (name and str(name).removeprefix(f"{change.namespace}/") for name in change.take(*NGINX_DEFAULT_TLS))
    yield from default_tls(old, new)
    if change.edited:
        metrics = take_usual(change, {"enabled": True, "service": {"enabled": False}}, *_CONTROLLER, "metrics")
        if said := list(METRICS.compare(*(at(side, "enabled") for side in metrics))):
            take_scraping(change, *_CONTROLLER, "podAnnotations")
            yield from said
        old, new = take_usual(change, "true", *_CONTROLLER, "extraArgs", "enable-ssl-passthrough")
        if (old, new) in ((None, "true"), ("true", None)):
            yield routine(f"turns TLS passthrough {'on' if new else 'off'}")


def compare_config(change: Change) -> Iterator[Clause]:
    """The settings that the running pods reload."""
    trusted = list(_trusted(change))
    yield from trusted
    yield from LOG.compare(
        *(side != "true" for side in take_usual(change, "true", *NGINX_CONFIG, "disable-access-log"))
    )
    purposes = {*_snippets(change), *_settings(change)} - ({"trusted proxies"} if trusted else set())
    if purposes and change.edited:
        yield routine(f"reloads its settings for {', '.join(sorted(purposes, key=str.lower))}")


def _trusted(change: Change) -> Iterator[Clause]:
    lists = change.get(*NGINX_CONFIG, "proxy-real-ip-cidr")
    old, new = (Addresses.parse(str(side).split(",") if side else ()) for side in lists)
    if old is None or new is None:
        return
    for key, way in _TOLD_BY.items():
        was, becomes = change.get(*NGINX_CONFIG, key)
        # Without a list, nginx trusts everyone. That is left to be shown as it is.
        is_usual = all(on is None or (on == "true" and listed) for on, listed in ((was, old), (becomes, new)))
        if is_usual and (said := list(proxies(way, old if was else Addresses(), new if becomes else Addresses()))):
            change.take(*NGINX_CONFIG, key)
            change.take(*NGINX_CONFIG, "proxy-real-ip-cidr")
            yield from said


def _snippets(change: Change) -> Iterator[str]:
    """A snippet in which the user's own lines change is left to be shown line by line."""
    patterns = {purpose: re.compile(rf"(?m)^(?:{lines})$\n?") for purpose, lines in _OUR_LINES.items()}
    for name in _SNIPPETS:
        texts = [str(side or "") for side in change.get(*NGINX_CONFIG, name)]
        purposes = []
        for purpose, pattern in patterns.items():
            old, new = ([found[0].strip() for found in pattern.finditer(text)] for text in texts)
            purposes += [purpose] * (old != new)
            texts = [pattern.sub("", text) for text in texts]
        if purposes and texts[0].strip() == texts[1].strip():
            change.take(*NGINX_CONFIG, name)
            yield from purposes


def _settings(change: Change) -> Iterator[str]:
    for name, (usual, purpose) in _OUR_SETTINGS.items():
        if take_usual(change, usual, *NGINX_CONFIG, name) in ((None, usual), (usual, None)):
            yield purpose
    old, new = change.take(*NGINX_CONFIG, "global-allowed-response-headers")
    if old != new:
        yield "the response headers that routes may set"
