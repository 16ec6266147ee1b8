"""Python as values, and its text as `ruff format` writes it.

A `str`, number, flag, None, list, tuple or dict is always written as a literal. Only a `Name`, a `Call` and a keyword
become code, and they take nothing but identifiers, so no text of a manifest can.
"""

import keyword
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

WIDTH = 120  # the line length of a project from `gatehouse init`
INDENT = "    "
_FIRST_COMBINING = "\u0300"  # from here on, a character may be wider or narrower than one column, or turn the text
# What would make a comment an instruction to mypy, ruff or another tool.
_PRAGMA = re.compile(r"(?i)(^|#)(\s*)(?=(type|fmt|mypy|ruff|isort|yapf|pyright|flake8|pylint)\s*:|noqa|nosec)")


def _check_identifier(name: str) -> None:
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise ValueError(f"{name!r} is not an identifier")


@dataclass(frozen=True)
class Name:
    """A variable, or with dots an attribute of one. With a `module`, its first part is imported from there, or is that
    module: `Name("timedelta", "datetime")`, `Name("re.compile", "re")`."""

    text: str
    module: str = ""

    def __post_init__(self) -> None:
        for part in self.text.split("."):
            _check_identifier(part)

    def dot(self, attribute: str) -> "Name":
        return Name(f"{self.text}.{attribute}", self.module)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> "Call":
        for name in keywords:
            _check_identifier(name)
        return Call(self, arguments, tuple(keywords.items()))


@dataclass(frozen=True)
class Call:
    """Made by calling a `Name`: `library("Zone")("example.test", ttl=60)`."""

    function: Name
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Unpacked:
    """`*value` in a list, or `**value` as the key of a dict, whose value is then ignored."""

    value: Name


@dataclass(frozen=True)
class Assign:
    name: Name
    value: Any


@dataclass(frozen=True)
class Comment:
    """A statement, or a member of a list. Any text is safe in it."""

    text: str


@dataclass(frozen=True)
class Noted:
    """An argument, or a value of a list or a dict, with comments above it."""

    value: Any
    comments: Sequence[Comment]


Statement = Call | Assign | Comment


def library(name: str) -> Name:
    return Name(name, "constructs_lib")


def printable(text: str) -> str:
    """The text on one line, with an escape for each character that a terminal or an editor could misread."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(c if c.isprintable() and c < _FIRST_COMBINING else ascii(c)[1:-1] for c in text)


def names_in(value: Any) -> Iterator[Name]:
    if isinstance(value, Name):
        yield value
    elif isinstance(value, Call):
        yield from names_in((value.function, value.arguments, value.keywords))
    elif isinstance(value, Assign | Noted | Unpacked):
        yield from names_in(value.value)
    elif isinstance(value, dict | list | tuple):
        for member in value.items() if isinstance(value, dict) else value:
            if not isinstance(member, str):
                yield from names_in(member)


def lines(statement: Statement, indent: str = INDENT) -> list[str]:
    if isinstance(statement, Assign):
        head, text = f"{statement.name.text} = ", flat(statement.value)
        if text and not _parts(statement.value) and len(indent + head + text) > WIDTH >= len(indent + INDENT + text):
            return [f"{indent}{head}(", indent + INDENT + text, f"{indent})"]
        return _lines(statement.value, indent, head, "")
    return _lines(statement, indent, "", "")


def flat(value: Any) -> str:
    """The value on one line, or "" if it has a comment or a text of several lines."""
    if isinstance(value, str):
        return "" if _is_long_text(value) else _string(value)
    if isinstance(value, Name):
        return value.text
    if isinstance(value, Unpacked):
        return f"*{value.value.text}"
    if isinstance(value, Noted):
        return "" if value.comments else flat(value.value)
    if isinstance(value, Comment):
        return ""
    if parts := _parts(value):
        opening, members, closing = parts
        inner = _joined(members)
        comma = "," if isinstance(value, tuple) and len(value) == 1 else ""
        return opening + inner + comma + closing if inner or not members else ""
    if value is None or isinstance(value, bool | int | float):
        return repr(value).replace("e+", "e")
    raise TypeError(f"{type(value).__name__} cannot be written as Python")


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    """The opening bracket, each member with the text before it, and the closing bracket."""
    if isinstance(value, Call):
        members = [("", each) for each in value.arguments] + [(f"{name}=", each) for name, each in value.keywords]
        return f"{value.function.text}(", members, ")"
    if isinstance(value, dict):
        return "{", [("*", k) if isinstance(k, Unpacked) else (f"{_key(k)}: ", v) for k, v in value.items()], "}"
    if isinstance(value, list | tuple):
        opening, closing = "[]" if isinstance(value, list) else ("(", ")")
        return opening, [("", each) for each in value], closing
    return None


def _key(key: Any) -> str:
    return _string(key) if isinstance(key, str) else flat(key)


def _joined(members: list[tuple[str, Any]]) -> str:
    texts = [(head, flat(member)) for head, member in members]
    return ", ".join(head + text for head, text in texts) if all(text for _, text in texts) else ""


def _lines(value: Any, indent: str, head: str, tail: str) -> list[str]:
    if isinstance(value, Comment):
        wrapped = textwrap.wrap(printable(value.text), WIDTH - len(indent) - 3, break_on_hyphens=False)
        return [f"{indent}# " + _PRAGMA.sub(r"\1\2'", line) for line in wrapped]
    if isinstance(value, Noted):
        above = [line for comment in value.comments for line in _lines(comment, indent, "", "")]
        return above + _lines(value.value, indent, head, tail)
    if isinstance(value, str) and _is_long_text(value):
        pieces = [_string(piece) for piece in re.findall(r"[^\n]*\n|[^\n]+", value)]
        return [f"{indent}{head}(", *(indent + INDENT + piece for piece in pieces), f"{indent}){tail}"]
    text, parts = flat(value), _parts(value)
    if not parts or not parts[1] or (text and len(indent + head + text + tail) <= WIDTH):
        return [indent + head + text + tail]
    opening, members, closing = parts
    inner, together = indent + INDENT, _joined(members)
    if isinstance(value, Call) and together and len(inner + together) <= WIDTH:
        body = [inner + together]
    else:
        body = [line for before, member in members for line in _lines(member, inner, before, ",")]
    return [indent + head + opening, *body, indent + closing + tail]


def _is_long_text(text: str) -> bool:
    """True for a text that is written as one literal for each of its lines. ruff would join those of a shorter one."""
    return len(text) > WIDTH and "\n" in text[:-1]


def _string(text: str) -> str:
    quote = "'" if text.count('"') > text.count("'") else '"'
    if "\\" in text and quote not in text and not text.endswith("\\") and printable(text) == text:
        return f"r{quote}{text}{quote}"
    return quote + printable(text.replace("\\", "\\\\").replace(quote, f"\\{quote}")) + quote
