"""The rules and priorities of Traefik's routers.

Traefik itself serves plain routes and other people's Ingresses, each with the length of its rule as its priority. Our
routers take their places among those. Among each other they need no order, as each excludes the paths that outrank it.
"""

import json
import re
from collections.abc import Iterable

from constructs_lib.ingress.router.entries import Entry
from constructs_lib.routing.behaviour import may_be_guarded
from constructs_lib.routing.paths import Path

# Traefik leaves these characters as they are. Many apps take them for the end of a segment.
_ODD = "%2[Ff]|%5[Cc]|;"
_SLASH = "(?:(?:;[^/]*)?(?:/|%2[Ff]|%5[Cc]))+"
HIDDEN_DOTS = rf"(/|{_ODD})\.\.?({_ODD})|({_ODD})\.\.?(/|$)"
"""Matches a path such as /public/..%2Fadmin, which an app may resolve to another route's."""


def call(matcher: str, *arguments: str) -> str:
    return f"{matcher}({', '.join(map(json.dumps, arguments))})"


def either(rules: Iterable[str]) -> str:
    return f"({' || '.join(rules)})"


def on_path(path: Path, *, guarded: bool = False) -> str:
    """A guarded path also takes the other spellings of itself, which would otherwise reach the app by an open route."""
    if guarded and path.start != "/":
        spelt = "^" + re.escape(path.start).replace("/", _SLASH)
        if path.match == "regex":
            odd = f"({call('PathRegexp', '(?i)' * path.ignore_case + spelt)} && {call('PathRegexp', f'//|{_ODD}')})"
            return either([call("PathRegexp", path.regex), odd])
        return call("PathRegexp", spelt + (f"(?:/|{_ODD}|$)" if path.match == "prefix" else "(?:;[^/]*)?$"))
    if path.match == "exact":
        return call("Path", path.text)
    return call("PathPrefix", "/") if path == Path("/") else call("PathRegexp", path.regex)


def whole(entry: Entry) -> str:
    return f"{call('Host', entry.host)} && {_on_entry(entry)}"


def _on_entry(entry: Entry) -> str:
    return on_path(entry.path, guarded=may_be_guarded(entry.behaviour))


def exclusive(entry: Entry, siblings: Iterable[Entry]) -> str:
    """The rule of `entry` without the requests that belong to another route of its host."""
    others = [each for each in siblings if each.path.rank > entry.path.rank and each.path.overlaps(entry.path)]
    excluded = [_on_entry(each) for each in others]
    for keys in entry.behaviour.get("guarded_paths", ()):
        rule = on_path(Path.of(keys), guarded=True)
        excluded.append(f"({call('Host', keys['host'])} && {rule})" if "host" in keys else rule)
    return " && ".join([whole(entry), *(f"!{rule}" for rule in dict.fromkeys(excluded))])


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
