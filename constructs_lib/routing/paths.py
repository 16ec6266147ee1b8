"""Which requests a route's host and path match, and which route wins when several do."""

import math
import re
from dataclasses import dataclass
from typing import Literal, Self

from constructs_lib.routing.behaviour import Behaviour, PathKeys

Match = Literal["prefix", "exact", "regex"]

MAX_PATH_LENGTH = 1024
_MAX_REPEATS = 1000  # Go's limit, which counts a repeat inside another as their product
# The pieces that Python, Go and PCRE all read in the same way.
_PIECE = re.compile(
    r"""\\[dDwWsSbB] | \\[^\w\s]
    | \[\^?(?:\\[dDwWsS]|\\[^\w\s]|[^]\[\\])+\]
    | \((?:\?:)?(?!\?) | \)
    | (?:[*+?]|\{\d{1,4}(?:,\d{0,4})?\})\??(?![*+?{])
    | [^\\\[\](){}*+?]""",
    re.VERBOSE,
)
_LITERAL = re.compile(r"\\[^\w\s]|[^\\\[\](){}*+?.|^$]")


@dataclass(frozen=True)
class Path:
    text: str
    match: Match = "prefix"
    ignore_case: bool = False

    @classmethod
    def of(cls, keys: PathKeys) -> Self:
        return cls(keys["path"], keys.get("match", "prefix"), keys.get("ignore_case", False))

    @classmethod
    def of_raw(cls, text: str, path_type: object) -> Self:
        """Reads a path of an Ingress that `publish` did not make. Only its text tells a regular expression."""
        if path_type == "Exact":
            return cls(text, "exact")
        if path_type != "Prefix" and set(text) & set("([*+$") and not regex_mistake(text):
            return cls(text, "regex")
        return cls(text.rstrip("/") or "/")

    @property
    def keys(self) -> Behaviour:
        keys: Behaviour = {"path": self.text}
        if self.match != "prefix":
            keys["match"] = self.match
        if self.ignore_case:
            keys["ignore_case"] = True
        return keys

    def __str__(self) -> str:
        return self.text + {"prefix": "", "exact": " (exact)", "regex": " (a regular expression)"}[self.match]

    @property
    def start(self) -> str:
        """The text with which every path that it matches begins."""
        if self.match != "regex":
            return self.text
        pieces, depth, start = _PIECE.findall(self.text), 0, ""
        for piece in pieces:
            depth += piece.startswith("(") - (piece == ")")
            if piece == "|" and not depth:
                return "/"
        for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
            if not _LITERAL.fullmatch(piece) or following.startswith(("*", "?", "{")):
                break
            start += piece[-1]
        return start or "/"

    @property
    def rank(self) -> tuple[bool, int, bool, int, str]:
        """Of the routes of a host that match a request, the one with the highest rank gets it."""
        return self.match == "exact", len(self.start), self.match == "regex", len(self.text), self.text

    @property
    def regex(self) -> str:
        """Matches from the start of a request's path."""
        if self.match == "regex":
            return f"{'(?i)' * self.ignore_case}^(?:{self.text})"
        escaped = re.escape(self.text)
        return f"^{escaped}$" if self.match == "exact" else "^/" if self.text == "/" else f"^{escaped}(?:/|$)"

    def matches(self, path: str) -> bool:
        return re.match(self.regex, path, re.ASCII) is not None

    def overlaps(self, other: "Path") -> bool:
        """False if no request matches both. Of a regular expression, it compares only the literal start."""
        if "exact" in (self.match, other.match):
            return other.matches(self.text) if self.match == "exact" else self.matches(other.text)
        starts = [each.start if each.match == "regex" else each.text.rstrip("/") + "/" for each in (self, other)]
        if self.ignore_case or other.ignore_case:
            starts = [start.lower() for start in starts]
        shorter, longer = sorted(starts, key=len)
        return longer.startswith(shorter)


def covers(pattern: str, host: str) -> bool:
    """True if `pattern` is `host`, or a wildcard for its first label."""
    return pattern in (host, "*." + host.partition(".")[2])


def regex_mistake(text: str) -> str | None:
    """Says why the engines could not all use `text` as a path, if they could not."""
    if not re.fullmatch(r"""/[!#-&(-:<-_a-~]*""", text) or len(text) > MAX_PATH_LENGTH:
        return f"start it with '/', and use up to {MAX_PATH_LENGTH} ASCII characters with no space, quote or ';'"
    position, groups, most = 0, [], 1
    while position < len(text):
        if not (piece := _PIECE.match(text, position)):
            return (
                f"not every engine reads {text[position : position + 4]!r}; use only classes, plain groups and "
                "repeats, with no look-around, named group or back-reference"
            )
        if piece[0].startswith("{"):
            count = max(map(int, re.findall(r"\d+", piece[0])))
            if text[position - 1] == ")":
                groups.append(count or 1)
            else:
                most = max(most, count)
        position = piece.end()
    if math.prod(groups) * most > _MAX_REPEATS:
        return f"it repeats something more than {_MAX_REPEATS} times; use + or *"
    try:
        re.compile(text)
    except re.error as error:
        return error.msg
    return None
