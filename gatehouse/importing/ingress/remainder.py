"""What becomes of the annotations and settings that no argument was made from."""

import re

from constructs_lib.checks.arguments import check_metadata
from constructs_lib.checks.errors import Problems
from constructs_lib.ingress.engines.nginx_forms import FORMS
from gatehouse.importing.ingress.manifest import Ingress, flag, words
from gatehouse.importing.ingress.notes import Notes, Setting, may_be_secret
from gatehouse.importing.program import Program

# These tune nginx's own buffers, connections and retries. Traefik streams, and has no such limits to raise.
TUNING = re.compile(
    r"(global-)?auth-(cache-|keepalive).*|client-body-buffer-size|enable-rewrite-log|http2-push-preload"
    r"|preserve-trailing-slash|proxy-(buffer.*|busy-buffers-size|connect-timeout|http-version|max-temp-file-size"
    r"|next-upstream.*|request-buffering|send-timeout)"
)
_GUARD = re.compile(
    r"(?i)auth|allow-?list|white-?list|deny|black-?list|block|source-?range|cidr|middleware|modsec|owasp|waf|protect"
    r"|plugin|snippet|satisfy|limit-(conn|r[ep])|rate-?limit|jwt|oidc|polic|verify|security|tls\.options|template"
    r"|valuesF|postRenderers|namespace-?selector|bind-address|service\.enableHttp|disable-(catch-all|svc-external-name)"
)
_ADVICE = {
    "auth-secret": "guards nothing without auth-type; pass auth=BasicAuth(...) if it should",
    "custom-http-errors": "has no argument; clients get the app's own error pages",
    "default-backend": "has no argument; a Service with no pod answers 503",
    "denylist-source-range": "has no argument; list who may ask in allow=",
    "enable-modsecurity": "has no argument, as Traefik has no firewall; put one in front of it",
    "enable-owasp-core-rules": "has no argument, as Traefik has no firewall; put one in front of it",
    "modsecurity-snippet": "has no argument, as Traefik has no firewall; put one in front of it",
    "service-upstream": "has no argument; Traefik connects to the pods, so check that a service mesh allows it",
    "upstream-hash-by": "has no argument; sticky=True keeps a client on one pod with a cookie",
}
# A value with which the setting does nothing.
_IDLE = {
    "load-balance": "round_robin",
    "limit-rate": "0",
    "no-auth-locations": "/.well-known/acme-challenge",
    "proxy-redirect-from": "off",
    "proxy-redirect-to": "off",
    "proxy-ssl-verify": "off",
    "enable-access-log": "true",
}
# The annotations of older versions, and those with a prefix, which are another tool's.
_REMOVED = "/|base-url|influxdb|opentracing|grpc-backend|mirror-uri|rewrite-log|secure-|cookie-hash|upstream-(fail|max)"
# Leaving these out lets nobody in.
_STRICTER = ("limit-allowlist", "limit-whitelist", "modsecurity-transaction-id", "controller.networkPolicy.enabled")
# external-dns's settings for the record of a rule's host. The old Ingress and the new one must agree on them.
_SAME_RECORD = ("ttl", "cloudflare-proxied")
_TUNES = "These tune nginx itself, and have no counterpart in Traefik"
# What tools write about the old object. On a new one, they would take it for theirs.
_BOOKKEEPING = re.compile(
    r"([^/]*\.)?(kubectl\.kubernetes\.io|helm\.sh|argoproj\.io|fluxcd\.io|cattle\.io|config\.kubernetes\.io"
    r"|config\.k8s\.io|k14s\.io|pulumi\.com)/.*|kubernetes\.io/(ingress\.class|change-cause)|gatehouse/.*"
)
_OTHER_CONTROLLER = re.compile(r"[^/]*(ingress|nginx|traefik|haproxy|konghq|contour|citrix|appgw)[^/]*/.*")
_CERTIFICATES = re.compile(r"([^/]*\.)?(cert-manager\.io|certmanager\.k8s\.io)/.*|kubernetes\.io/tls-acme")


def notes_of(ingress: Ingress, prefix: str, program: Program) -> Notes:
    """ingress-nginx's annotations lose their prefix. Every other has a slash in its name, or gets one."""
    settings = {
        key.removeprefix(prefix) if "/" in key else f"/{key}": Setting(
            text, ingress.document.at("metadata", "annotations", key)
        )
        for key, text in ingress.annotations.items()
    }
    notes = Notes(program, str(ingress), ingress.document.place, settings)
    for key, text in (item for each in ingress.earlier for item in each.annotations.items()):
        if key.startswith(prefix) and _GUARD.search(key) and ingress.annotations.get(key) != text:
            notes.leave(key.removeprefix(prefix), "differs in an earlier copy of this Ingress; choose", guard=True)
    return notes


def for_other_tools(notes: Notes, ingress: Ingress) -> dict[str, str]:
    """The annotations that a route takes as they are."""
    kept = {}
    for name in (name for name in notes.settings if "/" in name and not _CERTIFICATES.fullmatch(name)):
        key, text, short = name.removeprefix("/"), notes.take(name), name.rpartition("/")[2]
        if _BOOKKEEPING.fullmatch(key):
            continue
        is_for_dns = key.startswith("external-dns.")
        is_unprefixed = name.startswith(("/auth-", "/whitelist-", "/allowlist-"))
        if _OTHER_CONTROLLER.fullmatch(key) or is_unprefixed or short in FORMS:
            if not text or (key.startswith("ingress.kubernetes.io/") and text == notes.peek(short)):
                continue  # it repeats one that ingress-nginx reads
            if key.startswith("ingress.kubernetes.io/") and TUNING.fullmatch(short):
                notes.program.change(_TUNES, key)
                continue
            is_guard = bool(_GUARD.search(short)) and flag(text) is not False
            advice = "is read by ingress-nginx only with --annotations-prefix; pass its settings, or use an argument"
            if short not in FORMS or is_unprefixed:
                advice = "is not read by ingress-nginx; use an argument if it was meant to apply"
            notes.leave(name, advice, guard=is_guard)
        elif is_for_dns and short == "hostname" and set(words(text.lower())) <= {rule.host for rule in ingress.rules}:
            notes.remark(f"{key} only repeats the hosts of the rules, which external-dns reads too.")
        elif is_for_dns and short not in _SAME_RECORD:
            notes.leave(name, "would have external-dns change records now; add it to annotations= when you move DNS")
        elif may_be_secret(short, text):
            notes.leave(name, "may hold a secret, so it is not written; add it to annotations= if it does not")
        else:
            with notes.trying(name):
                with Problems() as problems:
                    check_metadata(problems, None, {key: text})

                kept[key] = notes.settings[name].text
    return kept


def leave_annotations(notes: Notes) -> None:
    """One that ingress-nginx never had does nothing there, so nothing is lost, unless it was meant as a guard."""
    names = notes.unread()
    idle = [name for name in names if name not in FORMS and not re.search(_REMOVED, name) and not _GUARD.search(name)]
    for name in idle:
        notes.remark(f"ingress-nginx has no annotation {name}, so that had no effect.")
        notes.program.change("These are no annotations of ingress-nginx, so they had no effect, and are dropped", name)
    leave_unread(notes, [name for name in names if name not in idle])


def leave_unread(notes: Notes, names: list[str], tuning: re.Pattern[str] = TUNING) -> None:
    for name in names:
        text = notes.peek(name)
        if tuning.fullmatch(name):
            notes.program.change(_TUNES, name)
        elif text != _IDLE.get(name) and not (text.lower() == "false" and _is_off_by_default(name)):
            is_guard = bool(_GUARD.search(name.rpartition("/")[2])) and name not in _STRICTER
            notes.leave(name, _ADVICE.get(name, "has no argument; check that you can do without it"), guard=is_guard)


def _is_off_by_default(name: str) -> bool:
    return name not in (
        "enable-access-log",
        "use-http2",
        "controller.service.enableHttp",
        "controller.service.enableHttps",
    )
