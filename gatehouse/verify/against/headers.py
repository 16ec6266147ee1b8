"""Compares response headers and cookies. A value is printed only if that header never holds a secret."""

import re
from collections.abc import Iterator, Sequence

from constructs_lib.routing.behaviour import ANSWER_HEADER
from gatehouse.health.hiding import safe
from gatehouse.verify.against.questions import Question
from gatehouse.verify.against.result import Difference, Kind, Outcome, Usual
from gatehouse.verify.against.sides import Seen
from gatehouse.verify.against.steady import steady_differences

_NOISE = re.compile(
    rf"date|age|connection|keep-alive|transfer-encoding|content-length|trailer|server-timing|{ANSWER_HEADER.lower()}"
    r"|(.*-)?(request|correlation|trace|span)-?id|trace(parent|state)|cf-ray"
    r"|location|www-authenticate|set-cookie|access-control-.*"  # these have comparisons of their own
)
_PRINTED = re.compile(
    r"cache-control|content-(type|language|encoding)|strict-transport-security|referrer-policy|vary|grpc-status"
    r"|x-(frame-options|content-type-options|xss-protection|robots-tag)|cross-origin-.*-policy"
)
_DEFAULT_HSTS = re.compile(r"max-age=(31536000|15724800); includeSubDomains")  # today's, and that before v1.9.5
_OUR_STICKY_COOKIE = re.compile(r"route-[0-9a-z]{8}")
_NO_REALM = ("", "traefik")


def header_differences(question: Question, olds: Sequence[Seen], ours: Sequence[Seen]) -> Iterator[Outcome]:
    for name, old, our in steady_differences([*map(_headers, olds)], [*map(_headers, ours)]):
        if name == "strict-transport-security" and question.scheme == "http":  # a browser ignores it there
            continue
        if name == "server":
            yield Usual.SERVER
        elif name == "strict-transport-security" and our is None and _DEFAULT_HSTS.fullmatch(old or ""):
            yield Usual.HSTS
        elif _PRINTED.fullmatch(name):
            yield Difference(Kind.HEADER, f"The header {safe(name)} {change(old, our)}")
        else:
            yield Difference(Kind.HEADER, _without_values(f"header {safe(name)}", old, our, "another value"))


def cookie_differences(question: Question, olds: Sequence[Seen], ours: Sequence[Seen]) -> Iterator[Outcome]:
    found = list(steady_differences([*map(_cookies, olds)], [*map(_cookies, ours)]))
    if question.behaviour.get("sticky"):
        added = [each for each in found if each[1] is None and _OUR_STICKY_COOKIE.fullmatch(each[0])]
        if added and (lost := next((name for name, _, our in found if our is None), None)):
            # Traefik's provider for nginx's annotations sets a second one, for the side of a canary.
            found = [each for each in found if each not in added and each[0] not in (lost, f"{lost}-wrr")]
            yield Usual.STICKY
    for name, old, our in found:
        yield Difference(Kind.HEADER, _without_values(f"cookie {safe(name)}", old, our, "other attributes"))


def login_differences(olds: Sequence[Seen], ours: Sequence[Seen]) -> Iterator[Outcome]:
    for name, old, our in steady_differences([*map(_login, olds)], [*map(_login, ours)]):
        if name != "realm" or None not in (old, our):
            text = f"The {name} of the login {change(old, our)}"
            yield Usual.REALM if name == "realm" and old in _NO_REALM else Difference(Kind.HEADER, text)


def cors_differences(question: Question, olds: Sequence[Seen], ours: Sequence[Seen]) -> Iterator[Outcome]:
    """Compares what a browser makes of the answers, as each engine has its own way to say that."""
    found = list(steady_differences(*([_cors(question, each) for each in side] for side in (olds, ours))))
    if allowed := next((each for each in found if each[0] == "origin"), None):
        who = "the old controller" if allowed[1] else "ours"
        yield Difference(Kind.CORS, f"Only {who} lets a page of that origin call it")
        return
    for name, old, our in found:
        yield Difference(Kind.CORS, f"The header access-control-{name} {change(old, our)}")
    if question.method == "OPTIONS" and {olds[0].status, ours[0].status} == {200, 204} and _cors(question, ours[0]):
        yield Usual.PREFLIGHT


def change(old: str | None, our: str | None) -> str:
    had, has = ("absent" if text is None else f'"{safe(text)}"' for text in (old, our))
    return f"is {had} on the old controller, and {has} on ours"


def _without_values(what: str, old: str | None, our: str | None, other: str) -> str:
    if old is None or our is None:
        return f"Only {'ours' if old is None else 'the old controller'} sends the {what}"
    return f"The {what} has {other}"


def _headers(seen: Seen) -> dict[str, str]:
    headers = {name: text for name, text in seen.headers.items() if not _NOISE.fullmatch(name)}
    if varies_by := _words(headers.pop("vary", "").lower(), but=("origin", "accept-encoding")):
        headers["vary"] = varies_by
    return headers


def _cookies(seen: Seen) -> dict[str, str]:
    """The attributes of each cookie, by its name."""
    cookies = {}
    for line in seen.headers.get_list("set-cookie"):
        pair, *attributes = (part.strip() for part in line.split(";"))
        name = pair.partition("=")[0] if "=" in pair else "with no name"
        cookies[name] = ";".join(sorted(a.lower() for a in attributes if not a.lower().startswith("expires")))
    return cookies


def _login(seen: Seen) -> dict[str, str]:
    if not (asked := seen.headers.get("www-authenticate", "").strip()):
        return {}
    realm = re.search(r'realm="([^"]*)"', asked)
    return {"scheme": asked.split()[0].lower(), "realm": realm[1] if realm else ""}


def _cors(question: Question, seen: Seen) -> dict[str, str]:
    """Empty if a browser would refuse the call."""
    is_preflight, origin = question.method == "OPTIONS", seen.headers.get("access-control-allow-origin")
    if origin not in (question.origin, "*") or (is_preflight and seen.status >= 300):
        return {}
    names = ("allow-methods", "allow-headers", "max-age") if is_preflight else ("expose-headers",)
    facts = {name: _words(seen.headers.get(f"access-control-{name}", "").lower()) for name in names}
    if origin != "*" and seen.headers.get("access-control-allow-credentials") == "true":  # it never holds for *
        facts["allow-credentials"] = "true"
    return {"origin": "allowed", **{name: text for name, text in facts.items() if text}}


def _words(text: str, but: Sequence[str] = ()) -> str:
    return ", ".join(sorted({word.strip() for word in text.split(",")} - {"", *but}))
