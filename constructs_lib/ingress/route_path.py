"""Checks the `path` argument of a route."""

import re

from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.routing.paths import MAX_PATH_LENGTH, Path, regex_mistake


def parse_path(path: object, *, exact: bool = False) -> Path:
    """A prefix loses its final slash, which makes no difference to it."""
    if isinstance(path, re.Pattern):
        return _parse_regex(path, exact)
    # The characters of ingress-nginx's validPathType, so that a change of engine loses no route.
    valid = isinstance(path, str) and re.fullmatch(r"(?=/)(/(?!\.\.?(/|\Z))[-.\w]+)*/?", path, re.ASCII)
    if not isinstance(path, str) or not valid or len(path) > MAX_PATH_LENGTH:
        raise ConfigError(
            f"path is {shown(path)}; write a prefix such as '/api', in up to {MAX_PATH_LENGTH} letters, digits, "
            "'-', '_', '.' and '/', or pass a regular expression as re.compile(...)"
        )
    return Path(path, "exact") if exact else Path(path.removesuffix("/") or "/")


def _parse_regex(pattern: re.Pattern[str], exact: bool) -> Path:
    if exact:
        raise ConfigError("exact is for a plain path; end the regular expression with $")
    if not isinstance(pattern.pattern, str) or pattern.flags & ~(re.IGNORECASE | re.UNICODE | re.ASCII):
        raise ConfigError("path is a regular expression of bytes, or with flags; use text, and at most re.IGNORECASE")
    text = pattern.pattern.removeprefix("(?i)").removeprefix("^")
    if mistake := regex_mistake(text):
        raise ConfigError(f"path is the regular expression {shown(pattern.pattern)}; {mistake}")
    return Path(text, "regex", bool(pattern.flags & re.IGNORECASE))
