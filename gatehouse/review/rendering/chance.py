"""Finds what a chart makes by chance or from the clock, by comparing two renderings of the same inputs."""

import re
from collections.abc import Sequence
from typing import Any

from gatehouse.review.model import Body
from gatehouse.review.rendering.helm import Unavailable

RANDOM = "(random)"
TIME_ZONES = ("Etc/GMT+12", "Etc/GMT-14")  # one for each rendering; they are 26 hours apart, so even a date differs

# A key or a certificate is one piece, because its number of lines varies.
_PIECE = re.compile(r"(?s)[ \t]*-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----\n?|[^\n]*\n|[^\n]+")
# Two random texts can start or end alike, so only whole words are kept. A date or a time is one word.
_WORDS_BEFORE = re.compile(r"""(?s).*(?:[\s="']|(?<!\d)[-:])""")
_WORDS_AFTER = re.compile(r"""(?s)[\s@,;&"'].*""")


def settled(first: Sequence[Body], second: Sequence[Body]) -> list[Body]:
    """Returns the objects with RANDOM in place of whatever differs between the two renderings."""
    if [body["kind"] for body in first] != [body["kind"] for body in second]:
        raise Unavailable("the chart renders other objects each time")
    return [_common(*pair) for pair in zip(first, second, strict=True)]


def _common(one: Any, other: Any) -> Any:
    if one == other:
        return one
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _common(one[key], other[key]) for key in one if key in other}
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return [_common(*pair) for pair in zip(one, other, strict=True)]
    if not (isinstance(one, str) and isinstance(other, str)):
        return RANDOM
    pieces = [_PIECE.findall(text) for text in (one, other)]
    if len(pieces[0]) != len(pieces[1]):
        return RANDOM
    return "".join(_common_words(*pair) for pair in zip(*pieces, strict=True))


def _common_words(one: str, other: str) -> str:
    if one == other:
        return one
    if one.lstrip().startswith("-----BEGIN"):
        return RANDOM + "\n" * one.endswith("\n")
    start = _WORDS_BEFORE.match(_shared_start(one, other))
    end = _WORDS_AFTER.search(_shared_start(one[::-1], other[::-1])[::-1])
    return f"{start[0] if start else ''}{RANDOM}{end[0] if end else ''}"


def _shared_start(one: str, other: str) -> str:
    differing = (index for index, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return one[: next(differing, len(other))]


def fitted(stored: Any, rendered: Any) -> Any:
    """Returns a stored value, which cannot be rendered twice, with RANDOM wherever `rendered` has that."""
    if isinstance(stored, dict) and isinstance(rendered, dict):
        return {key: fitted(member, rendered.get(key)) for key, member in stored.items()}
    if isinstance(stored, list) and isinstance(rendered, list):
        return [fitted(member, _counterpart(member, index, rendered)) for index, member in enumerate(stored)]
    if not isinstance(rendered, str) or RANDOM not in rendered:
        return stored
    if rendered.strip() == RANDOM:
        return rendered
    gaps = [line for line in _PIECE.findall(rendered) if RANDOM in line and line.strip() != RANDOM]
    lines = _PIECE.findall(str(stored))
    return "".join(next((gap for gap in gaps if _fits(line, gap)), _without_key(line)) for line in lines)


def _without_key(piece: str) -> str:
    return RANDOM + "\n" * piece.endswith("\n") if piece.lstrip().startswith("-----BEGIN") else piece


def _fits(text: str, pattern: str) -> bool:
    start, gap, end = pattern.partition(RANDOM)
    return text.startswith(start) and text.endswith(end) if gap else text == pattern


def _counterpart(member: Any, index: int, others: list[Any]) -> Any:
    """Objects and most members of lists are found by their names, and the rest by position."""
    kind, name = _identity(member)
    if name is None:
        return others[index] if index < len(others) else None
    named = [(_identity(other), other) for other in others]
    same = (other for identity, other in named if identity == (kind, name))
    alike = (other for (its_kind, its_name), other in named if its_kind == kind and its_name and _fits(name, its_name))
    return next(same, None) or next(alike, None)


def _identity(value: Any) -> tuple[Any, str | None]:
    match value:
        case {"kind": kind, "metadata": {"name": str(name)}}:
            return kind, name
        case {"name": str(name)}:
            return None, name
    return None, None
