"""Lets a value that only Terraform knows stand for whatever the cluster has in its place."""

import re
from collections.abc import Iterable
from typing import Any

from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import UNKNOWN

_WILDCARD = re.compile(re.escape(UNKNOWN) + r"[^()]*\)")


def has_wildcard(text: object) -> bool:
    return isinstance(text, str) and UNKNOWN in text


def matches(pattern: str, text: str) -> bool:
    """It takes linear time, which a regular expression would not for a zone with many such values."""
    first, *rest = _WILDCARD.split(pattern)
    if not rest or not text.startswith(first):
        return pattern == text
    position = len(first)
    for part in rest[:-1]:
        if (position := text.find(part, position)) < 0:
            return False
        position += len(part)
    return text[position:].endswith(rest[-1])


def filled(declared: Any, found: Any) -> Any:
    """Returns `declared`, with the value from `found` in place of each wildcard that matches it."""
    if isinstance(declared, dict):
        return _filled_dict(declared, mapping(found))
    if isinstance(declared, list):
        named = {item["name"]: item for item in items(found) if isinstance(at(item, "name"), str)}
        in_place = [*items(found), *[None] * len(declared)]
        return [
            filled(item, named.get(str(at(item, "name")), other))
            for item, other in zip(declared, in_place, strict=False)
        ]
    if not has_wildcard(declared):
        return declared
    if _WILDCARD.fullmatch(declared) or (isinstance(found, str) and matches(declared, found)):
        return found
    if isinstance(found, str):  # so that only the lines that really differ are reported
        lines = found.split("\n")
        return "\n".join(_first_match(line, lines) for line in declared.split("\n"))
    return declared


def _filled_dict(declared: dict[str, Any], found: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for pattern, value in declared.items():
        key = _first_match(pattern, (key for key in found if key not in declared and key not in result))
        member = filled(value, found.get(key))
        if key in found or member is not None or value is None:  # Terraform may have given a null
            result[key] = member
    return result


def _first_match(pattern: str, texts: Iterable[str]) -> str:
    return next((text for text in texts if matches(pattern, text)), pattern) if has_wildcard(pattern) else pattern
