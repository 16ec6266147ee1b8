"""The rules and priorities of Traefik's routers.

Traefik itself serves plain routes and other people's Ingresses, each with the length of its rule as its priority. Our
routers take their places among those. Among each other they need no order, as each excludes the paths that outrank it.
"""

import json
from collections.abc import Iterable

from constructs_lib.ingress.router.entries import Entry
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import may_be_guarded
from constructs_lib.routing.paths import Path

# Traefik leaves these characters as they are. Many apps take them for the end of a segment.
_SLASH = "(?:/|%2[Ff]|%5[Cc])"
AMBIGUOUS = r"(?i)(/|%2F|%5C)\.\.?(%2F|%5C|;|%3B)|(%2F|%5C)\.\.?(/|$)|/(%2F|%5C|;)|(%2F|%5C)/"
"""Paths that an app may resolve to another route's, such as /public/..%2Fadmin."""


def call(matcher: str, *arguments: str) -> str:
    return f"{matcher}({', '.join(map(json.dumps, arguments))})"


def either(rules: Iterable[str]) -> str:
    return f"({' || '.join(rules)})"


def on_path(path: Path, *, guarded: bool = False) -> str:
    """A guarded path also takes the other spellings of itself, which would otherwise reach the app by an open route."""
    if path.match == "regex":
        return call("PathRegexp", path.regex)
    if guarded and path.text != "/":
        segments = path.text.replace(".", r"\.").replace("/", _SLASH).replace(_SLASH, f"(?:;[^/]*)?{_SLASH}")
        end = f"(?:{_SLASH}|;|$)" if path.match == "prefix" else "(?:;[^/]*)?$"
        return call("PathRegexp", f"^{segments}{end}")
    return call("Path", path.text) if path.match == "exact" else _on_prefix(path.text)


def _on_prefix(text: str) -> str:
    """As Traefik writes it for an Ingress."""
    return call("PathPrefix", "/") if text == "/" else either([call("Path", text), call("PathPrefix", f"{text}/")])


def whole(entry: Entry) -> str:
    return f"{call('Host', entry.host)} && {_on_entry(entry)}"


def _on_entry(entry: Entry) -> str:
    return on_path(entry.path, guarded=may_be_guarded(entry.behaviour))


def exclusive(entry: Entry, siblings: Iterable[Entry]) -> str:
    """The rule of `entry` without the requests that belong to another route of its host."""
    others = [each for each in siblings if each.path.rank > entry.path.rank and each.path.overlaps(entry.path)]
    excluded = [_on_entry(each) for each in others]
    excluded += [on_path(Path.of(keys), guarded=True) for keys in entry.behaviour.get("guarded_paths", ())]
    return " && ".join([whole(entry), *(f"!{rule}" for rule in dict.fromkeys(excluded))])


def priority(entry: Entry) -> int:
    """What Traefik would give a prefix of this length. An exact path and a regular expression get one more."""
    start, more = entry.path.start, entry.path.match != "prefix"
    if entry.host.startswith("*"):
        return min(traefik.wildcard_priority(start) + more, -3)  # 0 would mean the length of the rule
    return len(f"{call('Host', entry.host)} && {_on_prefix(start)}") + more


def body_fits(limit: int) -> str:
    """Matches a request whose body needs no counting: it declares a length within `limit`, or is a plain read."""
    digits = str(limit)
    lower = [
        f"{digits[:place]}[0-{int(digit) - 1}][0-9]{{{len(digits) - place - 1}}}"
        for place, digit in enumerate(digits)
        if digit != "0"
    ]
    within = "|".join([digits, *lower, f"[0-9]{{0,{len(digits) - 1}}}"])
    reads = either(call("Method", method) for method in ("GET", "HEAD", "OPTIONS"))
    declared = call("HeaderRegexp", "Content-Length", f"^0*(?:{within})$")
    return either([declared, f"({reads} && !{call('HeaderRegexp', 'Content-Length', '.')})"])
