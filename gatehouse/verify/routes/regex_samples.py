"""Makes up a few texts that a regular expression is likely to match."""

import itertools
import re
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]  # Python has no public way to read an expression's parts
from string import ascii_letters, digits
from typing import Any

MAX_SAMPLES = 32
_CHARACTERS = dict.fromkeys(f"a1{ascii_letters}{digits}-_~./,=+@:")
_CATEGORIES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "WORD": r"\w", "NOT_WORD": r"\W", "SPACE": r"\s", "NOT_SPACE": r"\S"}


def samples(expression: str) -> list[str]:
    """Anchors are ignored, so the caller must check each text."""
    return _sequence(_parser.parse(expression))


def _sequence(parts: Any) -> list[str]:
    choices = [list(itertools.islice(_part(str(kind), value), MAX_SAMPLES)) for kind, value in parts]
    return ["".join(texts) for texts in itertools.islice(itertools.product(*choices), MAX_SAMPLES)]


def _part(kind: str, value: Any) -> Iterator[str]:
    if kind == "LITERAL":
        yield chr(value)
    elif kind in ("ANY", "NOT_LITERAL", "IN"):
        yield from itertools.islice((each for each in _CHARACTERS if _takes(kind, value, each)), 2)
    elif kind == "SUBPATTERN":
        yield from _sequence(value[-1])
    elif kind == "BRANCH":
        yield from (text for branch in value[1] for text in _sequence(branch))
    elif kind in ("MAX_REPEAT", "MIN_REPEAT"):
        least, most, repeated = value
        yield from [""] * (not least)
        yield from (text * max(least, 1) for text in _sequence(repeated) if most)
    elif kind == "AT":
        yield ""


def _takes(kind: str, value: Any, character: str) -> bool:
    match kind:
        case "IN":
            negated = str(value[0][0]) == "NEGATE"
            return negated != any(_takes(str(member), its, character) for member, its in value[negated:])
        case "LITERAL" | "NOT_LITERAL":
            return (chr(value) == character) == (kind == "LITERAL")
        case "RANGE":
            return bool(value[0] <= ord(character) <= value[1])
        case "CATEGORY":
            return re.match(_CATEGORIES[str(value).removeprefix("CATEGORY_")], character) is not None
    return True
