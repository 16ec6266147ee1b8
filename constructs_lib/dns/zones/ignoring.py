"""Names the checks on a zone, so that a record can turn one off."""

import re
from collections.abc import Iterable

from constructs_lib.checks.errors import ConfigError, shown

MAIL_CHECKS = ("spf", "dmarc", "dkim")
CHECKS = ("name", "text", "ttl", "hidden", "target", "mx", "srv", "ds", "digest", *MAIL_CHECKS, "caa")

Finding = tuple[str, str]
"""The name of a check, and what it has to say about a record."""

_COMMENT = re.compile(r";\s*gatehouse:\s*ignore\b([^;]*)", re.IGNORECASE)


class _Place(str):
    """A record's file and line, with the checks that it turns off. So they follow it into derived zones."""

    ignored: frozenset[str]


def ignored_at(place: str) -> frozenset[str]:
    return place.ignored if isinstance(place, _Place) else frozenset()


def ignoring(place: str, checks: Iterable[str]) -> str:
    """Returns a copy of `place` at which these checks are off too."""
    if not (checks := list(checks)):
        return place
    for check in checks:
        if check not in CHECKS:
            raise ConfigError(f"there is no check {shown(check)} to ignore; use one of {', '.join(CHECKS)}")
    marked = _Place(place)
    marked.ignored = ignored_at(place).union(checks)
    return marked


def after(warnings: Iterable[str], place: str) -> str:
    """Returns a record's place. If its text was misread, what that text says is not worth a second warning."""
    return ignoring(place, MAIL_CHECKS) if any(warning.endswith("[text]") for warning in warnings) else place


def in_comment(comment: str) -> list[str]:
    """Returns the checks that a comment such as `; gatehouse: ignore spf, ttl ; the reason` names."""
    if not (match := _COMMENT.search(comment)):
        return []
    if not (checks := match[1].replace(",", " ").lower().split()):
        raise ConfigError("the comment names no check; write the word in a warning's brackets after `ignore`")
    return checks


def warnings_at(place: str, findings: Iterable[Finding]) -> list[str]:
    """Returns the warnings for a record's findings, except for those that it turns off."""
    return [f"{place}: {text} [{check}]" for check, text in findings if check not in ignored_at(place)]
