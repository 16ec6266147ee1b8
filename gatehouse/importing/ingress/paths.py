"""Which requests a path of an Ingress gets from ingress-nginx, and how a route says that."""

import re
from dataclasses import dataclass
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.ingress.route_path import parse_path
from constructs_lib.routing.paths import Path, regex_mistake
from gatehouse.importing.ingress.manifest import Rule

ROOT = Path("/")
_PLAIN = r"(?:/(?:[-\w.]|\\\.)+)"
_EVERYTHING = re.compile(r"/\??(?:\(\)\(\.\*\)|\(\.\*\)|\.\*)\$?")
_WITH_REST = re.compile(rf"(?P<prefix>{_PLAIN}+)\((?:\?:)?(?:/\|\$|\$\|/)\)\(\.\*\)\$?", re.ASCII)
# As engines/nginx_paths.py writes a path, with a comment that pads it.
_OWN = re.compile(
    r"(?:/\(\?s-i\)(?P<text>.*?)(?P<end>\\z|\(\?:/\|\\z\)\(\.\*\))|/\{0\}\(\?(?P<case>-?)i:(?P<regex>.*?)\))(?:\(\?#-*\))?"
)


@dataclass(frozen=True)
class Location:
    plain: Path
    """The path that was meant."""
    exact: Path
    """The path that matches just what nginx does."""
    rest: str = ""
    """The group, such as "$2", that holds what follows a `plain` prefix and its slash."""
    regex: Path | None = None
    """The path whose groups a rewrite names, if it is not `exact`."""


def location(rule: Rule, *, as_regex: bool) -> Location:
    """`as_regex` is for a host on which some Ingress has use-regex or a rewrite.

    See updateServerLocations and buildLocation in ingress-nginx.
    """
    text = rule.path
    if not as_regex:
        if rule.path_type == "Exact":
            return Location(path := _literal(text, exact=True), path)
        starts = _regex(_escaped(text))
        if text.endswith("/"):  # nginx redirects /api to /api/
            return Location(plain := _literal(text), ROOT if plain == ROOT else starts)
        return Location(path := _literal(text) if rule.path_type == "Prefix" else starts, path)
    if own := _OWN.fullmatch(text):
        if own["regex"]:
            return Location(path := _regex(own["regex"], ignore_case=not own["case"]), path)
        is_exact = own["end"] == r"\z"
        return Location(
            path := _literal("/" + own["text"].replace("\\", ""), exact=is_exact), path, "$1" * (not is_exact)
        )
    exact = _regex(text, ignore_case=True)
    if text == "/" or _EVERYTHING.fullmatch(text):
        return Location(ROOT, ROOT, _last_group(text), exact)
    if parts := _WITH_REST.fullmatch(text):
        return Location(_literal(parts["prefix"].replace("\\", "")), exact, _last_group(text))
    is_plain = re.fullmatch(r"[-\w./]+", text, re.ASCII) and rule.path_type != "ImplementationSpecific"
    return Location(_literal(text, exact=rule.path_type == "Exact") if is_plain else exact, exact)


def _last_group(text: str) -> str:
    return f"${groups}" if (groups := re.compile(text).groups) else ""


def _literal(text: str, *, exact: bool = False) -> Path:
    try:
        return parse_path(text, exact=exact)
    except ConfigError:  # it has characters that only a regular expression may
        return _regex(_escaped(text) + "$" if exact else _escaped(text.rstrip("/")) + "(?:/|$)")


def _escaped(text: str) -> str:
    return re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", text)


def _regex(text: str, *, ignore_case: bool = False) -> Path:
    text = text.removeprefix("^")
    if mistake := regex_mistake(text):
        raise ConfigError(mistake)
    return Path(text, "regex", ignore_case)


def arguments(path: Path) -> dict[str, Any]:
    if path.match == "regex":
        return {"path": re.compile(path.text, re.IGNORECASE if path.ignore_case else 0)}
    return ({} if path == ROOT else {"path": path.text}) | ({"exact": True} if path.match == "exact" else {})
